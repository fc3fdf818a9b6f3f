# The same fit, with X b0 as an offset and the penalty centred on zero.
as_offset <- function(fit, d) {
  whole <- replace(0 * coef(fit), names(fit$prior_mean), fit$prior_mean)
  d$shift <- drop(predict(fit, type = "lpmatrix") %*% whole)
  call <- fit$call
  call$prior_mean <- NULL
  call[c("formula", "family", "data", "offset")] <- list(
    fit$formula,
    fit$family,
    d,
    quote(o + shift)
  )
  list(fit = eval(call), centre = whole)
}

test_that("`prior_mean` is an offset whose coefficients are added back", {
  formulas <- list(y ~ f + s(x) + s(g, bs = "re"), y ~ t2(x, z, k = 4), y ~ te(x, z, k = 4))
  for (family in core_families[c("gaussian", "probit")]) {
    d <- simulate_data(600, family)
    for (formula in formulas) {
      plain <- fastgam(formula, family, d, offset = o)
      centre <- withr::with_seed(1, sample(coef(plain) + rnorm(length(coef(plain)), 0, 0.2), 12))
      fit <- fastgam(formula, family, d, offset = o, prior_mean = centre, covariance = "cubature")
      shifted <- as_offset(fit, d)
      # Both stop with gradients near 1e-6.
      expect_close(coef(fit), coef(shifted$fit) + shifted$centre, 1e-4)
      for (field in c("linear.predictors", "gcv.ubre", "deviance", "edf", "Vp", "Vc")) {
        expect_close(fit[[field]], shifted$fit[[field]], 1e-4, field)
      }
      expect_close(cubature_covariance(fit), cubature_covariance(shifted$fit), 1e-4)
      expect_identical(fit[c("offset", "null.deviance")], plain[c("offset", "null.deviance")])
    }
  }
})

test_on_devices("a heavy penalty holds the coefficients at their prior mean", {
  d <- simulate_data(60001, poisson())
  centre <- c(`s(g).2` = 0.5, `s(g).7` = -1)
  fit <- fastgam(y ~ s(g, bs = "re") + s(x), poisson(), d, sp = c(1e14, -1), prior_mean = centre)
  expect_equal(unname(coef(fit)[2:10]), c(0, 0.5, 0, 0, 0, 0, -1, 0, 0), tolerance = 1e-8)
  d$known <- 0.5 * (d$g == "b") - (d$g == "g")
  expect_close(fitted(fit), fitted(fastgam(y ~ s(x) + offset(known), poisson(), d)), 1e-5)
})

test_that("every linear predictor has its prior mean", {
  d <- joint_data(600, "gaulss")
  centre <- c(`s(g).2` = 0.5, `s.1(f).3` = -0.2)
  formulas <- list(y ~ s(x) + s(g, bs = "re"), ~ s(f, bs = "re") + z)
  fit <- fastgam(formulas, mgcv::gaulss(), d, prior_mean = centre, covariance = "cubature")
  d$first <- 0.5 * (d$g == "b")
  d$second <- -0.2 * (d$f == "c")
  formulas <- list(
    y ~ s(x) + s(g, bs = "re") + offset(first),
    ~ s(f, bs = "re") + z + offset(second)
  )
  shifted <- fastgam(formulas, mgcv::gaulss(), d, covariance = "cubature")
  expect_close(fit$linear.predictors, shifted$linear.predictors, 1e-4)
  expect_close(fit$Vc, shifted$Vc, 1e-4)
  expect_close(cubature_covariance(fit), fit$Vc, 1e-4)
})

test_that("shards take a prior mean too", {
  d <- simulate_data(600, poisson())
  fit <- function(data) {
    fastgam(
      y ~ s(g, bs = "re"),
      poisson(),
      data,
      prior_mean = c(`s(g).2` = 1),
      covariance = "cubature"
    )
  }
  sharded <- fit(unname(split(d, d$f)))
  expect_close(coef(sharded), coef(fit(d)), 1e-6)
  expect_close(sharded$Vc, fit(d)$Vc, 1e-6)
  expect_error(cubature_covariance(sharded), class = "fastgam_error_no_rows")
})

test_that("a ridge penalty about a prior mean has its closed form", {
  x <- model.matrix(~ wt + hp, mtcars)
  penalty <- diag(c(0, 30, 0))
  fit <- fastgam(
    mpg ~ wt + hp,
    data = mtcars,
    paraPen = list(wt = list(diag(1), sp = 30)),
    prior_mean = c(wt = -8, hp = 5)
  )
  expected <- solve(crossprod(x) + penalty, crossprod(x, mtcars$mpg) + penalty %*% c(0, -8, 0))
  expect_close(coef(fit), expected, 1e-10)
})

test_that("a `prior_mean` that is wrong or idle is named", {
  fit <- function(centre) fastgam(mpg ~ hp + s(wt, k = 4), data = mtcars, prior_mean = centre)
  for (centre in list(1:5, c(hp = NA), c(hp = 1, hp = 2), c(hp = 1, 2), list(hp = 1))) {
    expect_error(fit(centre), "`prior_mean` must", class = "fastgam_error_argument")
  }
  expect_error(fit(c(wt = 1)), "names `wt`", class = "fastgam_error_argument")
  expect_warning(fit(c(hp = 1)), class = "fastgam_warning_prior_mean")
})
