# Data as registries have them: long-tailed and rounded covariates, and a factor with rare levels.

awkward_workload <- function(family, draw) {
  function(n = 3e5) {
    d <- data.frame(
      a = rlnorm(n),
      b = rexp(n)^2,
      age = round(rnorm(n, 55, 8)),
      income = round(rlnorm(n, 10, 0.7), -2),
      t = rt(n, 3),
      u = runif(n),
      group = factor(sample(40, n, TRUE, 1 / (1:40)^2))
    )
    eta <- 0.4 * log1p(d$a) - 0.3 * log1p(d$b) + 0.02 * (d$age - 55) + 0.2 * tanh(d$t)
    eta <- eta + 0.2 * log(d$income / 2e4 + 0.1) + sin(5 * d$u) / 2 + rnorm(40, sd = 0.2)[d$group]
    d$y <- draw(n, eta)
    formula <- y ~ group + s(a) + s(b) + s(age) + s(income) + s(t) + s(u)
    list(formula = formula, family = family, data = d)
  }
}

awkward_workloads <- list(
  skewed_gaussian = awkward_workload(gaussian(), function(n, eta) rnorm(n, eta)),
  skewed_poisson = awkward_workload(poisson(), function(n, eta) rpois(n, exp(eta))),
  skewed_gamma = awkward_workload(Gamma("log"), function(n, eta) rgamma(n, 2, 2 / exp(eta))),
  # About one row in 500 has an event, so several levels have none.
  rare_events = awkward_workload(binomial(), function(n, eta) rbinom(n, 1, plogis(eta - 6.5)))
)
