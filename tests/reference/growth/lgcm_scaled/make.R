# Writes data.csv and expected.json: lavaan's scaled tests (MLR) of skewed, clustered scores.
suppressMessages(library(lavaan))
set.seed(1)
n <- 300
school <- rep(1:50, each = 6)
x <- round(rnorm(n), 2)
w <- round(runif(n, 0.4, 3), 2)
level <- rnorm(50)[school] + 0.5 * x + rexp(n)
slope <- rnorm(n, 1, 0.5)
y <- round(sapply(0:4, function(t) level + slope * t + 0.4 * rnorm(50)[school] + rexp(n)), 3)
y[, -1][runif(4 * n) < 0.15] <- NA
colnames(y) <- paste0("y", 1:5)
data <- data.frame(y, x, w, school)
write.csv(data, "data.csv", row.names = FALSE, na = "")
line <- "i =~ 1*y1 + 1*y2 + 1*y3 + 1*y4 + 1*y5\ns =~ 0*y1 + 1*y2 + 2*y3 + 3*y4 + 4*y5"
measures <- function(model, ...) {
  fit <- growth(model, data, estimator = "MLR", missing = "fiml", ...)
  values <- fitMeasures(fit, c(
    "chisq", "df", "cfi", "srmr", "chisq.scaled", "cfi.scaled", "tli.scaled", "rmsea.scaled"
  ))
  paste0("[", paste(sprintf("%.8g", values), collapse = ", "), "]")
}
cat(sprintf(
  '{\n"program": "lavaan %s",\n"plain": %s,\n"cluster": %s,\n"weights": %s,\n"factors_on": %s\n}\n',
  packageVersion("lavaan"), measures(line), measures(line, cluster = "school"),
  measures(line, sampling.weights = "w"), measures(paste(line, "\ni + s ~ x"))
), file = "expected.json")
