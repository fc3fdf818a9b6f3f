expect_same_optimum <- function(fit, label) {
  quick <- fit()
  plain <- with_replaced("subsample_stride", function(...) 1, fit())
  testthat::expect_true(quick$converged, label)
  expect_close(quick$gcv.ubre, plain$gcv.ubre, 1e-7, label)
  testthat::expect_lt(
    sqrt(mean((quick$linear.predictors - plain$linear.predictors)^2)),
    1e-4,
    label
  )
  expect_close(AIC(quick) - AIC(plain) + 1, 1, 0.05, label)
}

test_on_devices("fits that coast on an old Gram matrix reach the same optimum", {
  for (family in list(binomial(), binomial("probit"), poisson(), Gamma("log"))) {
    d <- simulate_data(61000, family)
    for (method in c("REML", "GCV.Cp")) {
      fit <- function() fastgam(y ~ f + s(x) + s(z, bs = "cr"), family, d, method = method)
      expect_same_optimum(fit, paste(family$link, method))
    }
  }
})

test_on_devices("a row far outside the subsample's range does not break the fit", {
  d <- with_seed(1, data.frame(x = runif(15200)))
  d$y <- with_seed(2, rpois(nrow(d), exp(2 * d$x)))
  outlier <- setdiff(seq_len(24), .Call(ffi_sample_rows, 24, 3))[1]
  d[outlier, ] <- c(30, 4)
  for (family in list(poisson(), negbin(50))) {
    expect_same_optimum(function() fastgam(y ~ s(x, bs = "cr"), family, d), family$family)
  }
})

test_on_devices("levels that the subsample lacks are kept, and true aliasing is still found", {
  d <- simulate_data(15200, poisson())
  unseen <- setdiff(seq_len(240), .Call(ffi_sample_rows, 240, 3))
  d$g <- factor(replace(as.character(d$f), unseen[1:60], c("rare", "rarer")))
  for (formula in list(y ~ g + s(x), y ~ g + x + s(x), y ~ g + I(g == "rare") + s(x))) {
    expect_same_optimum(function() fastgam(formula, poisson(), d), deparse(formula))
  }
})

test_on_devices("the Hessian is right when only some parameters need all the rows", {
  n <- 61000
  d <- with_seed(4, {
    d <- data.frame(x = runif(n), z = runif(n), g = factor(sample(60, n, TRUE, prob = (1:60)^-2)))
    transform(d, y = rbinom(n, 1, plogis(2 * sin(5 * x) + 3 * z^3 + rnorm(60)[g] - 6)))
  })
  hessian <- function() fastgam(y ~ s(x) + s(g, bs = "re") + s(z), binomial(), d)$outer.info$hess
  plain <- with_replaced("subsample_stride", function(...) 1, hessian())
  expect_lt(max(abs(hessian() - plain) / tcrossprod(sqrt(diag(plain)))), 0.02)
})

test_on_devices("the Hessian is right when the subsample lacks the rows of most leverage", {
  for (seed in c(23, 25)) {
    d <- with_seed(seed, {
      x <- rlnorm(20000)
      data.frame(x, y = rbinom(20000, 1, pnorm(0.1 * sin(5 * plnorm(x)))))
    })
    hessian <- function() fastgam(y ~ s(x), binomial("probit"), d)$outer.info$hess
    expect_close(hessian() / with_replaced("subsample_stride", function(...) 1, hessian()), 1, 0.02)
  }
})

test_that("cells, patches and coasting give the same bits on any number of threads", {
  d <- simulate_data(140000, binomial())
  d$tied <- round(d$v, 2)
  formula <- y ~ f + s(u) + s(tied) + s(x, z, xt = list(max.knots = 500))
  fits <- lapply(1:3, function(threads) {
    fit <- fastgam(formula, binomial(), d, device = "cpu", threads = threads)
    fit[c("coefficients", "Vc", "hat")]
  })
  expect_identical(fits[[2]], fits[[1]])
  expect_identical(fits[[3]], fits[[1]])
})
