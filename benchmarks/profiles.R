# Usage: Rscript profiles.R DATA.csv STARTS.csv CLASSES
# Runs mclust's EM for classes with variances of their own and no covariances (VVI). Each row of
# STARTS (the means by class, then the variances) gets 10 iterations, and the best quarter go on until
# under 1e-4 is gained. Prints the seconds and the best log-likelihood.
suppressMessages(library(mclust))
arguments <- commandArgs(trailingOnly = TRUE)
y <- as.matrix(read.csv(arguments[1], header = FALSE))
starts <- as.matrix(read.csv(arguments[2], header = FALSE))
k <- as.integer(arguments[3])
d <- ncol(y)

screen <- function(start) {
  variances <- matrix(start[k * d + 1:(k * d)], d)
  scale <- exp(colMeans(log(variances)))
  variance <- list(modelName = "VVI", d = d, G = k, scale = scale, shape = t(t(variances) / scale))
  parameters <- list(pro = rep(1 / k, k), mean = matrix(start[1:(k * d)], d), variance = variance)
  meVVI(y, estepVVI(y, parameters)$z, control = emControl(itmax = 9, tol = 0), warn = FALSE)
}
seconds <- system.time({
  screened <- apply(starts, 1, screen)
  logliks <- sapply(screened, function(fit) fit$loglik)
  finals <- sapply(screened[order(-logliks)[1:(nrow(starts) / 4)]], function(fit) {
    meVVI(y, fit$z, control = emControl(itmax = 2000, tol = 1e-4 / abs(fit$loglik)), warn = FALSE)$loglik
  })
})
cat(seconds[["user.self"]], sprintf("%.6f", max(finals, na.rm = TRUE)), "\n")
