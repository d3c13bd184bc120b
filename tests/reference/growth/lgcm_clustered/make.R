# Writes data.csv and expected.json: pupils in 40 schools, with lavaan's cluster-robust errors.
suppressMessages(library(lavaan))
set.seed(305)
school <- rep(1:40, sample(4:14, 40, replace = TRUE))
n <- length(school)
intercept <- 3 + rnorm(40, sd = 0.5)[school] + rnorm(n, sd = 0.8)
slope <- 0.2 + rnorm(40, sd = 0.15)[school] + rnorm(n, sd = 0.25)
y <- round(intercept + outer(slope, 0:3) + rnorm(4 * n, sd = 0.5), 4)
y[, 2:4][runif(3 * n) < 0.1] <- NA
data <- setNames(data.frame(y, school), c(paste0("y", 1:4), "school"))
write.csv(data, "data.csv", row.names = FALSE, na = "", quote = FALSE)

model <- "i =~ 1*y1 + 1*y2 + 1*y3 + 1*y4; s =~ 0*y1 + 1*y2 + 2*y3 + 3*y4"
fit <- growth(model, data, cluster = "school", missing = "ml", estimator = "MLR")
names <- c("i~1", "s~1", "i~~i", "s~~s", "i~~s", paste0("y", 1:4, "~~y", 1:4))
array <- function(x) paste0("[", paste(sprintf("%.10g", x), collapse = ", "), "]")
writeLines(sprintf(
  '{\n "lavaan": "%s",\n "estimates": %s,\n "se_cluster": %s\n}',
  packageVersion("lavaan"), array(coef(fit)[names]), array(sqrt(diag(vcov(fit)))[names])
), "expected.json")
