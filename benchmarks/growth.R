# Usage: Rscript growth.R DATA.csv STARTS.csv
# Fits a linear two-class growth mixture in personal times from each row of STARTS: each class's
# means, the two variances, their covariance and the residual variance. DATA has y1.. and t1...
# Prints the CPU seconds and the log-likelihood of each.
suppressMessages(library(OpenMx))
mxOption(NULL, "Number of Threads", 1)
mxOption(NULL, "Calculate Hessian", "No")
mxOption(NULL, "Standard Errors", "No")
files <- commandArgs(trailingOnly = TRUE)
data <- read.csv(files[1])
starts <- as.matrix(read.csv(files[2], header = FALSE))
waves <- ncol(data) / 2
times <- c(rep(NA, waves), paste0("data.t", seq_len(waves)))

for (row in seq_len(nrow(starts))) {
  start <- unname(starts[row, ])
  classes <- lapply(1:2, function(j) {
    mxModel(
      paste0("class", j), mxData(data, "raw"),
      mxMatrix("Full", waves, 2, FALSE, 1, times, name = "L"),
      mxMatrix("Full", 1, 2, TRUE, start[2 * j - 1:0], name = "a"),
      mxMatrix("Symm", 2, 2, TRUE, start[c(5, 7, 6)], paste0("p", 1:3), name = "P"),
      mxMatrix("Diag", waves, waves, TRUE, start[8], "r", name = "R"),
      mxAlgebra(a %*% t(L), name = "mu"),
      mxAlgebra(L %&% P + R, name = "sigma"),
      mxExpectationNormal("sigma", "mu", paste0("y", seq_len(waves))),
      mxFitFunctionML(vector = TRUE)
    )
  })
  model <- mxModel(
    "mixture", classes, mxData(data, "raw"),
    mxMatrix("Full", 1, 2, c(FALSE, TRUE), 0, name = "logits"),
    mxExpectationMixture(c("class1", "class2"), "logits", scale = "softmax"),
    mxFitFunctionML()
  )
  seconds <- system.time(fit <- mxRun(model, silent = TRUE, suppressWarnings = TRUE))
  cat(seconds[["user.self"]], sprintf("%.6f", -fit$output$fit / 2), "\n")
}
