# Small cases of each way in which a fit has failed to converge.

test_on_devices("the frozen search keeps away from a singular Hessian", {
  d <- joint_data(80, "gammals", 2)
  fit <- fastgam(list(y ~ s(x) + s(o), ~ s(z) + s(o)), gammals(), d)
  expect_true(fit$converged)
  expect_lt(criterion_excess(fit, reference_fit(fit)), 1e-3)
})

test_on_devices("a criterion without an exact Hessian does not oscillate", {
  for (seed in c(1, 4)) {
    d <- joint_data(1000, "slope", seed)
    fit <- fastgam(list(y ~ s(x), ~ s(z)), marginal_slope(~prs, 6, 5), d)
    expect_true(fit$converged)
    expect_lt(fit$outer.info$iter, 20)
  }
})

test_on_devices("a stale adjoint does not pass for a rise in the criterion", {
  d <- joint_data(300, "slope")
  fit <- fastgam(u ~ s(x, bs = "cr"), Gamma(), d, method = "GCV.Cp")
  expect_true(fit$converged)
  expect_like_gam(fit)
})

test_on_devices("nor does rounding, when a penalty is all but zero", {
  for (seed in 1:3) {
    d <- simulate_data(400, poisson(), seed)
    fit <- function(formula) fastgam(formula, poisson(), d, method = "GCV.Cp")
    expect_no_warning(faint <- fit(y ~ s(x) + s(g, bs = "re", sp = 1e-8)))
    expect_close(fitted(faint), fitted(fit(y ~ s(x) + g)), 1e-3)
  }
})

flexible_fit <- function(seed, formulas, family, nudge = 0) {
  withr::local_seed(seed)
  d <- data.frame(x = runif(400), z = runif(400), prs = rnorm(400))
  d$w <- if (seed %% 3 == 0) 1 else rexp(400)
  d$y <- as.double(sin(5 * d$x) + 1.1 * rnorm(400) + (d$prs + sin(2 * d$prs)) / 2 > 0)
  d$prs <- d$prs * (1 + nudge * 1e-15 * sin(1:400))
  fastgam(formulas, family, d, weights = w, device = "cpu") # nolint: object_usage_linter.
}

# Rounding decides this fit's path, and half of the paths meet a local minimum on a kink.
test_that("a flexible fit is not stalled by a kink in its criterion", {
  fits <- lapply(0:3, function(nudge) {
    flexible_fit(40, list(y ~ s(x), ~ s(z, k = 5)), marginal_slope(~prs, 4, 3), nudge)
  })
  expect_true(all(vapply(fits, function(fit) fit$converged, NA)))
  expect_lt(diff(range(vapply(fits, function(fit) fit$gcv.ubre, 0))), 1e-3)
})

test_that("a criterion that falls to a singular Hessian is not followed there", {
  expect_warning(
    fit <- flexible_fit(30, list(y ~ s(x), ~1), marginal_slope(~prs, 3, 5)),
    class = "fastgam_warning_convergence"
  )
  expect_lt(fit$outer.info$iter, 30)
  expect_lt(max(sqrt(diag(fit$Vp))), 10)
})
