# bayesm's rDPGibbs under the benchmark prior. Usage: Rscript bayesm.R DATA.csv SWEEPS OUT.csv
# Writes the number of clusters and their entropy at each sweep, and prints the seconds of sampling.
arguments <- commandArgs(trailingOnly = TRUE)
y <- as.matrix(read.csv(arguments[1], header = FALSE))
sweeps <- as.integer(arguments[2])
set.seed(1)

# bayesm always learns its hyperparameters on grids, so each grid is collapsed to one value.
tables <- uniroot(function(k) digamma(k) - log(0.5772157 + log(nrow(y))), c(1, 100), tol = 1e-10)$root
prior <- list(
  lambda_hyper = list(alim = rep(0.1, 2), nulim = rep(log(4), 2), vlim = rep(0.5 / (ncol(y) + 3), 2)),
  Prioralpha = list(Istarmin = tables, Istarmax = tables + 0.001, power = 0)
)
settings <- list(R = sweeps, keep = 1, nprint = 0, maxuniq = 60, SCALE = FALSE, gridsize = 2)
invisible(capture.output(
  elapsed <- system.time(fit <- bayesm::rDPGibbs(prior, list(y = y), settings))[["elapsed"]]
))
entropy <- apply(fit$nmix$zdraw, 1, function(labels) {
  shares <- tabulate(labels) / length(labels)
  -sum(shares[shares > 0] * log(shares[shares > 0]))
})
write.table(cbind(fit$Istardraw, entropy), arguments[3], row.names = FALSE, col.names = FALSE)
cat(elapsed, "\n")
