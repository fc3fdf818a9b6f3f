responses <- list(
  gaussian = c(-2, 0.3),
  poisson = c(0, 7),
  Gamma = c(0.2, 5),
  binomial = c(0, 0.3, 1)
)

test_that("rows agree with R's family objects", {
  on_every_kernel(function() {
    for (family in core_families) {
      d <- expand.grid(y = responses[[family$family]], eta = seq(-4.5, 2, by = 0.37), a = c(1, 2.5))
      rows <- pirls_rows(family, d$y, d$eta, d$a)
      mu <- family$linkinv(d$eta)
      slope <- family$mu.eta(d$eta)
      expect_equal(rows$mu, mu, tolerance = 1e-13)
      expect_equal(rows$deviance, family$dev.resids(d$y, mu, d$a), tolerance = 1e-12)
      expect_equal(rows$grad_eta, d$a * (d$y - mu) * slope / family$variance(mu), tolerance = 1e-12)
      expect_equal(rows$w_fisher, d$a * slope^2 / family$variance(mu), tolerance = 1e-12)
      expect_equal(rows$z_fisher, d$eta + (d$y - mu) / slope, tolerance = 1e-12)
      expect_equal(rows$z_hessian, d$eta + rows$grad_eta / rows$w_hessian, tolerance = 1e-12)
      expect_identical(rows$status, integer(nrow(d)))
    }
  })
})

test_that("each derivative is the slope of the one before, into the tails", {
  on_every_kernel(function() {
    for (family in core_families) {
      d <- expand.grid(
        y = responses[[family$family]],
        eta = c(-30, -9, -4.1, -3.9, -2.3, -0.4, 0.6, 3, 4.2, 12)
      )
      at <- row_derivatives(family, d$y, d$eta)
      slopes <- (row_derivatives(family, d$y, d$eta + 1e-4) -
        row_derivatives(family, d$y, d$eta - 1e-4)) /
        2e-4
      # Differencing loses about 1e-11 of the value, and truncation 1e-8 of the slope.
      allowed <- 1e-6 * abs(at[, -1]) + 1e-8 * abs(at[, -5]) + 1e-9
      expect_lte(max(abs(slopes[, -5] - at[, -1]) / allowed), 1, label = family_label(family))
    }
  })
})

test_that("the tails are right to full relative precision", {
  eta <- c(-700, -300, -38, -10, -1e-9, 0, 5, 20, 37)
  relative <- function(actual, expected) max(abs(actual / expected - 1))
  on_every_kernel(function() {
    ones <- rep(1, length(eta))
    probit <- pirls_rows(binomial("probit"), ones, eta)
    expect_lt(relative(probit$deviance, -2 * pnorm(eta, log.p = TRUE)), 1e-12)
    expect_lt(
      relative(probit$grad_eta, exp(dnorm(eta, log = TRUE) - pnorm(eta, log.p = TRUE))),
      1e-10
    )
    logit <- pirls_rows(binomial(), ones, eta)
    expect_lt(relative(logit$deviance, -2 * plogis(eta, log.p = TRUE)), 1e-14)
    expect_lt(relative(logit$grad_eta, plogis(-eta)), 1e-14)
    cloglog <- pirls_rows(binomial("cloglog"), ones[1:7], eta[1:7])
    expect_lt(relative(cloglog$deviance, -2 * pexp(exp(eta[1:7]), log.p = TRUE)), 1e-12)
    expect_lt(relative(pirls_rows(poisson(), ones, eta)$mu, exp(eta)), 1e-15)
  })
})

test_that("every value is finite and no weight negative while eta is within 700", {
  withr::local_seed(3)
  eta <- c(-700, 700, runif(300, -700, 700), rnorm(300, 0, 10))
  on_every_kernel(function() {
    for (family in core_families) {
      rows <- pirls_rows(
        family,
        rep_len(responses[[family$family]], length(eta)),
        eta,
        curvature = "observed"
      )
      expect_true(all(is.finite(as.matrix(rows))))
      expect_gte(min(rows$w_fisher, rows$w_hessian), 0)
      expect_identical(rows$w_solver, pmax(rows$w_hessian, 1e-12))
    }
  })
})

test_on_devices("the scale divides the score and the weights alike", {
  unit <- pirls_rows(Gamma("log"), c(0.5, 3), c(0, 0.4))
  scaled <- pirls_rows(Gamma("log"), c(0.5, 3), c(0, 0.4), scale = 1 / 4)
  divided <- c("grad_eta", "w_fisher", "w_hessian", "w_solver")
  expect_equal(scaled[divided], 4 * unit[divided])
  expect_equal(scaled[setdiff(names(unit), divided)], unit[setdiff(names(unit), divided)])
  expect_identical(unit$w_solver, unit$w_fisher)
})

test_on_devices("the status names what is wrong with a row", {
  rows <- pirls_rows(binomial(), c(1, 1, 1, 2, NA, 0), c(0, 40, -800, 0, 0, 0), c(1, 1, 1, 1, 1, 0))
  expect_identical(rows$status, c(0L, 2L, 1L + 2L + 4L, 8L, 8L, 16L))
  expect_true(all(rows[4:6, c("grad_eta", "w_fisher", "w_hessian", "w_solver", "deviance")] == 0))
  expect_identical(rows$z_fisher[3], -800)
  expect_identical(dim(pirls_rows(poisson(), numeric(), numeric())), c(0L, 9L))
})

test_that("bad arguments are refused", {
  expect_error(
    pirls_rows(poisson(), 1:3, 1:2),
    "`eta` has length 2",
    class = "fastgam_error_argument"
  )
  expect_error(
    pirls_rows(poisson(), 1, NA),
    "`eta` must be finite",
    class = "fastgam_error_argument"
  )
  expect_error(pirls_rows(poisson(), 1, 0, -1), "negative", class = "fastgam_error_argument")
  expect_error(
    pirls_rows(poisson(), "1", 0),
    "`y` must be numeric",
    class = "fastgam_error_argument"
  )
  expect_error(pirls_rows(poisson(), 1, 0, scale = 0), "`scale`", class = "fastgam_error_argument")
})
