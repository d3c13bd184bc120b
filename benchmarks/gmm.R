# Usage: Rscript gmm.R DATA.csv STARTS.csv
# Fits a quadratic growth mixture with class-specific means from each row of STARTS (the means of
# each class, then the lower triangle of the factor covariance, then the residual variance).
# Prints the seconds and the log-likelihood of each.
suppressMessages(library(OpenMx))
mxOption(NULL, "Number of Threads", 1)
mxOption(NULL, "Calculate Hessian", "No")
mxOption(NULL, "Standard Errors", "No")
files <- commandArgs(trailingOnly = TRUE)
y <- read.csv(files[1])
starts <- as.matrix(read.csv(files[2], header = FALSE))
k <- (ncol(starts) - 7) / 3
waves <- ncol(y)

for (row in seq_len(nrow(starts))) {
  start <- unname(starts[row, ])
  classes <- lapply(seq_len(k), function(j) {
    mxModel(
      paste0("class", j),
      mxMatrix("Full", waves, 3, FALSE, outer(seq_len(waves) - 1, 0:2, "^"), name = "L"),
      mxMatrix("Full", 1, 3, TRUE, start[3 * j - 2:0], name = "a"),
      mxMatrix("Symm", 3, 3, TRUE, start[3 * k + 1:6], paste0("p", 1:6), name = "P"),
      mxMatrix("Diag", waves, waves, TRUE, start[3 * k + 7], "r", name = "R"),
      mxAlgebra(a %*% t(L), name = "mu"),
      mxAlgebra(L %&% P + R, name = "sigma"),
      mxExpectationNormal("sigma", "mu", names(y)),
      mxFitFunctionML(vector = TRUE)
    )
  })
  model <- mxModel(
    "mixture", classes, mxData(y, "raw"),
    mxMatrix("Full", 1, k, c(FALSE, rep(TRUE, k - 1)), 0, name = "logits"),
    mxExpectationMixture(paste0("class", seq_len(k)), "logits", scale = "softmax"),
    mxFitFunctionML()
  )
  seconds <- system.time(fit <- mxRun(model, silent = TRUE, suppressWarnings = TRUE))[["elapsed"]]
  cat(seconds, sprintf("%.6f", -fit$output$fit / 2), "\n")
}
