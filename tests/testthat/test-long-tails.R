# A few rows far out in x have next to no weight, and yet pin a coefficient.

long_tailed <- function(n, family, level, seed) {
  withr::local_seed(seed)
  d <- data.frame(x = rlnorm(n, 0, 1.5), z = runif(n))
  mu <- family$linkinv(1.5 * sin(5 * rank(d$x) / n) + level)
  d$y <- if (family$family == "Gamma") rgamma(n, 0.5, 0.5 / mu) else rbinom(n, 1, mu)
  d
}

# By refits at fixed smoothing parameters, which owe nothing to the search.
expect_minimum <- function(fit, d) {
  testthat::expect_true(fit$converged)
  testthat::expect_lt(max(abs(fit$outer.info$grad)), 0.01)
  for (factor in c(0.99, 1.01)) {
    sp <- fit$sp * c(factor, 1)
    nearby <- fastgam(fit$formula, fit$family, d, method = fit$method, sp = sp)
    testthat::expect_gt(criterion_excess(nearby, fit), -1e-4)
  }
}

test_on_devices("a search does not drop a penalty to where the system is singular", {
  d <- long_tailed(3000, binomial("cloglog"), -2, 1)
  expect_minimum(fastgam(y ~ s(x) + s(z), binomial("cloglog"), d, method = "ML"), d)
  for (seed in c(13, 74)) {
    d <- long_tailed(12000, binomial(), -3, seed)
    expect_minimum(fastgam(y ~ s(x) + s(z), binomial(), d), d)
  }
})

test_on_devices("rare events do not make the rounds oscillate", {
  d <- long_tailed(16000, binomial("cloglog"), -5.5, 48)
  expect_minimum(fastgam(y ~ s(x, bs = "cr") + s(z), binomial("cloglog"), d), d)
})

test_on_devices("a subsample that leads to a singular system is set aside", {
  d <- long_tailed(40000, binomial("cloglog"), -5.5, 5)
  expect_minimum(fastgam(y ~ s(x) + s(z), binomial("cloglog"), d), d)
})

test_on_devices("ML finds an optimum that the frozen model does not show", {
  d <- long_tailed(16000, Gamma("log"), 0, 25)
  fit <- fastgam(y ~ s(x, bs = "ps") + s(z), Gamma("log"), d, method = "ML")
  expect_minimum(fit, d)
  scan <- vapply(
    seq(-24, 0, 2),
    function(rho) update(fit, sp = c(exp(rho), fit$sp[2]))$gcv.ubre,
    0
  )
  expect_lt(fit$gcv.ubre, min(scan) + 1e-4)
})

test_on_devices("where rounding swamps the criterion, a slope does not pass for a minimum", {
  d <- long_tailed(14000, binomial("probit"), -1.5, 170)
  sound <- tryCatch(
    max(abs(fastgam(y ~ s(x) + s(z), binomial("probit"), d)$outer.info$grad)) < 0.01,
    fastgam_warning_convergence = function(w) TRUE,
    fastgam_error_numerical = function(e) TRUE
  )
  expect_true(sound)
})
