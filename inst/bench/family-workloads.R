# One model for each family, in the form of workloads.R. Each `family` is a function,
# since mgcv changes an extended family as it fits.

family_workload <- function(family, draw) {
  family <- substitute(family)
  draw <- substitute(draw)
  function(n = 1e6) {
    d <- additive_frame(n, 5)
    d$y <- eval(draw, c(d, n = n))
    list(formula = smooths(5), family = function() eval(family), data = d)
  }
}

compound_gamma <- function(mu) rgamma(length(mu), rpois(length(mu), 2 * sqrt(mu)), 2 / sqrt(mu))

family_workloads <- list(
  cauchit = family_workload(binomial("cauchit"), rbinom(n, 1, pcauchy(eta))),
  gaussian_log = family_workload(gaussian("log"), rnorm(n, exp(2 + eta / 2))),
  poisson_sqrt = family_workload(poisson("sqrt"), rpois(n, (4 + eta)^2)),
  gamma_inverse = family_workload(Gamma(), rgamma(n, 8, 8 * (4 + eta))),
  inverse_gaussian = family_workload(inverse.gaussian("log"), rgamma(n, 9, 9 / exp(eta / 2))),
  quasipoisson = family_workload(quasipoisson(), rnbinom(n, 3, mu = exp(1 + eta))),
  negbin = family_workload(negbin(3), rnbinom(n, 3, mu = exp(1 + eta))),
  nb = family_workload(nb(), rnbinom(n, 3, mu = exp(1 + eta))),
  Tweedie = family_workload(Tweedie(1.5), compound_gamma(exp(eta))),
  tw = family_workload(tw(), compound_gamma(exp(eta))),
  betar = family_workload(betar(), rbeta(n, 12 * plogis(eta), 12 * plogis(-eta))),
  scat = family_workload(scat(), eta + 0.4 * rt(n, 4)),
  ocat = family_workload(ocat(R = 4), findInterval(1.5 * eta + rlogis(n), c(-1, 0.5, 2)) + 1)
)
