# Some trees of a growth-curve forest by partykit's cforest with lavaan, for forests.py.
# Usage: Rscript forests.R DATA.csv TREES. Prints CPU seconds for growing and for importance, the
# mean number of leaves, and each covariate's importance.
suppressMessages({library(partykit); library(lavaan)})
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
for (name in c("x1", "x3", "x5")) data[[name]] <- factor(data[[name]])
waves <- paste0("y", 1:5)
covariates <- setdiff(names(data), waves)
model <- paste(collapse = "\n", c(
  sprintf("f%d =~ %s", 0:1, sapply(0:1, function(p) paste0((0:4)^p, "*", waves, collapse = " + "))),
  sprintf("%s ~~ residual*%s", waves, waves)
))
fit_curve <- function(rows) {
  suppressWarnings(growth(model, data[rows, waves], se = "none", test = "none"))
}

scores <- function(data, weights, control, ...) {
  function(subset, weights, info = NULL, estfun = TRUE, object = FALSE, ...) {
    own <- lavScores(fit_curve(subset))
    all <- matrix(0, nrow(model.frame(data)), ncol(own))
    all[subset, ] <- own
    list(estfun = all, converged = TRUE)
  }
}

log_densities <- function(moments, y) {
  -0.5 * (mahalanobis(y, moments$mean, moments$cov) + determinant(moments$cov)$modulus)
}

importance <- function(forest, i) {
  tree <- forest$nodes[[i]]
  inside <- which(forest$weights[[i]] > 0)
  leaf_of <- function(table) as.character(fitted_node(tree, table))
  moments <- lapply(split(inside, leaf_of(forest$data[inside, ])), function(rows) fitted(fit_curve(rows)))
  outside <- forest$data[-inside, ]
  y <- data[-inside, waves]
  loglik <- function(table) {
    parts <- split(y, leaf_of(table))
    sum(unlist(Map(log_densities, moments[names(parts)], parts)))
  }
  before <- loglik(outside)
  sapply(covariates, function(name) {
    outside[[name]] <- sample(outside[[name]])
    (before - loglik(outside)) / nrow(y)
  })
}

cpu <- function(time) time[["user.self"]] + time[["sys.self"]]
set.seed(0)
invisible(fit_curve(seq_len(nrow(data))))
control <- ctree_control(
  teststat = "quad", testtype = "Univ", mincriterion = 0, saveinfo = FALSE, minsplit = 60,
  minbucket = 30, update = TRUE
)
growing <- system.time(forest <- cforest(
  reformulate(covariates, quote(y1 + y2 + y3 + y4 + y5)), data,
  ytrafo = scores, ntree = as.integer(arguments[2]), mtry = 3, control = control
))
permuting <- system.time(losses <- sapply(seq_along(forest$nodes), importance, forest = forest))
cat(cpu(growing), cpu(permuting), mean(sapply(forest$nodes, width)), rowMeans(losses), "\n")
