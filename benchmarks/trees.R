# One growth-curve tree by partykit with lavaan, for trees.py.
# Usage: Rscript trees.R DATA.csv equal|wave. Prints CPU seconds, then the leaves' sizes.
suppressMessages({library(partykit); library(lavaan)})
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
for (name in grep("ordinal", names(data))) data[[name]] <- ordered(data[[name]])
for (name in grep("category", names(data))) data[[name]] <- factor(data[[name]])

waves <- paste0("y", 1:4)
model <- c(
  sprintf("f%d =~ %s", 0:2, sapply(0:2, function(p) paste0((0:3)^p, "*", waves, collapse = " + "))),
  if (arguments[2] == "equal") sprintf("%s ~~ residual*%s", waves, waves)
)
incomplete <- if (anyNA(data)) "ml" else "listwise"

fit_curve <- function(y, x, start, weights, offset, ..., estfun = FALSE, object = FALSE) {
  curve <- suppressWarnings(growth(paste(model, collapse = "\n"), y, missing = incomplete))
  list(
    coefficients = coef(curve), objfun = -as.numeric(logLik(curve)),
    estfun = if (estfun) lavScores(curve)
  )
}
formula <- reformulate(setdiff(names(data), waves), quote(y1 + y2 + y3 + y4))
control <- mob_control(ytype = "data.frame", ordinal = "chisq")
invisible(fit_curve(data[waves]))
time <- system.time(tree <- mob(formula, data, na.action = na.pass, fit = fit_curve, control = control))
cat(time[["user.self"]] + time[["sys.self"]], table(predict(tree, type = "node")), "\n")
