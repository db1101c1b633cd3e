# The galaxy mixture in NIMBLE, with its default samplers. Arguments: a file of numbers, the number
# of slots and the number of draws. It prints the seconds spent compiling and sampling, and then
# the number of clusters in each draw.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(nimble))
nimbleOptions(verbose = FALSE, MCMCprogressBar = FALSE)
y <- scan(arguments[1], quiet = TRUE)
slots <- as.integer(arguments[2])
draws <- as.integer(arguments[3])

code <- nimbleCode({
  z[1:n] ~ dCRP(1, size = n)
  for (k in 1:slots) {
    v[k] ~ dinvgamma(2, scale = 0.25)
    m[k] ~ dnorm(0, var = v[k] / 0.1)
  }
  for (i in 1:n) y[i] ~ dnorm(m[z[i]], var = v[z[i]])
})
set.seed(0)
compiling <- system.time(suppressMessages(capture.output({
  start <- list(z = rep(1, length(y)), v = rep(1, slots), m = rep(0, slots))
  model <- nimbleModel(code, list(n = length(y), slots = slots), list(y = y), start)
  sampler <- compileNimble(model, buildMCMC(model, monitors = "z"))[[2]]
})))
sampling <- system.time(labels <- runMCMC(sampler, niter = draws + 500, nburnin = 500))
cat(compiling[["elapsed"]], sampling[["elapsed"]], apply(labels, 1, function(z) length(unique(z))))
