# Usage: Rscript transitions.R covariates|trait DATA.csv STARTS.csv
# Fits a model of three waves and three indicators from each row of STARTS: the means by class, then
# the variances, then any loadings. The classes start with even chances.
# Prints the seconds and the log-likelihood of each.
arguments <- commandArgs(trailingOnly = TRUE)
long <- read.csv(arguments[2])
starts <- unname(as.matrix(read.csv(arguments[3], header = FALSE)))

covariates <- function(start, k = 3) {
  model <- depmix(
    list(a ~ 1, b ~ 1, c ~ 1), long, k, transition = ~ treated + stress,
    family = rep(list(gaussian()), 3), prior = ~ treated + age, initdata = long[long$wave == 1, ],
    ntimes = rep(3, nrow(long) / 3), respstart = c(rbind(start[1:9], sqrt(start[10:18])))
  )
  control <- em.control(maxit = 5000, tol = 1e-4, crit = "absolute", random.start = FALSE)
  capture.output(seconds <- system.time(fit <- fit(model, emcontrol = control, verbose = FALSE)))
  c(seconds[["user.self"]], logLik(fit))
}

# Each path of classes is one multivariate normal, so the integral over the trait is exact.
trait <- function(start, k = 2) {
  y <- as.data.frame(matrix(t(long[c("a", "b", "c")]), ncol = 9, byrow = TRUE))
  paths <- as.matrix(expand.grid(1:k, 1:k, 1:k))
  parts <- lapply(seq_len(nrow(paths)), function(p) {
    slots <- c(outer(1:3, 3 * (paths[p, ] - 1), "+"))
    mxModel(
      paste0("path", p),
      mxMatrix("Full", 1, 9, TRUE, start[slots], paste0("m", slots), name = "mu"),
      mxExpectationNormal("mixture.sigma", "mu", names(y)),
      mxFitFunctionML(vector = TRUE)
    )
  })
  second <- paths == 2
  cells <- cbind(1, 1 + paths[, 1], 3 + paths[, 2])
  model <- mxModel(
    "mixture", parts, mxData(y, "raw"),
    mxMatrix("Diag", 9, 9, TRUE, rep(start[7:9], 3), rep(paste0("v", 1:3), 3), lbound = 1e-4, name = "R"),
    mxMatrix("Full", 9, 1, TRUE, rep(start[10:12], 3), rep(paste0("l", 1:3), 3), name = "L"),
    mxAlgebra(L %*% t(L) + R, name = "sigma"),
    mxMatrix("Full", 5, 1, TRUE, 0, name = "logits"),
    mxMatrix("Full", 8, 5, values = t(sapply(1:8, function(p) tabulate(cells[p, second[p, ]], 5))), name = "taken"),
    mxMatrix("Full", 8, 5, values = t(apply(cells, 1, tabulate, 5)), name = "met"),
    mxAlgebra(t(exp(taken %*% logits - met %*% log(1 + exp(logits)))), name = "chances"),
    mxExpectationMixture(paste0("path", 1:8), "chances", scale = "sum"),
    mxFitFunctionML()
  )
  seconds <- system.time(fit <- mxRun(model, silent = TRUE, suppressWarnings = TRUE))
  c(seconds[["user.self"]], -fit$output$fit / 2)
}

if (arguments[1] == "trait") {
  suppressMessages(library(OpenMx))
  mxOption(NULL, "Number of Threads", 1)
  mxOption(NULL, "Calculate Hessian", "No")
  mxOption(NULL, "Standard Errors", "No")
} else {
  suppressMessages(library(depmixS4))
}
for (row in seq_len(nrow(starts))) cat(sprintf("%.6f", get(arguments[1])(starts[row, ])), "\n")
