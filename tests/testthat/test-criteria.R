for (method in c("ML", "GCV.Cp")) {
  for (name in c("gaussian", "poisson", "gamma", "probit", "quasipoisson", "tweedie", "nb")) {
    test_on_devices(paste(method, "gives gam()'s fit for the", name, "family"), {
      make <- other_families[[name]] %||% function() core_families[[name]]
      d <- simulate_data(500, make())
      fit <- fastgam(
        y ~ f + s(x) + te(z, u, k = 4),
        make(),
        d,
        weights = w,
        method = method,
        gamma = 1.2
      )
      reference <- reference_fit(fit)
      expect_like_gam(fit, reference)
      expect_identical(fit$method, reference$method)
      expect_identical(is.null(fit$Vc), is.null(reference$Vc))
      skip_if_not_installed("mgcv", "1.9.0")
      expect_equal(AIC(fit), AIC(reference), tolerance = 1e-5)
    })
  }
}

test_on_devices("the scale chooses between GCV and UBRE", {
  d <- simulate_data(400, poisson())
  fit <- fastgam(y ~ s(x) + s(z), poisson(), d, method = "GCV.Cp", scale = -1)
  expect_identical(fit$method, "GCV")
  expect_like_gam(fit)
  fit <- fastgam(y ~ s(x) + s(z), gaussian(), d, method = "GCV.Cp", scale = 1.5)
  expect_identical(fit$method, "UBRE")
  expect_like_gam(fit)
})

test_on_devices("both work with penalties that cannot be diagonal, and with fixed ones", {
  d <- simulate_data(500, poisson())
  for (method in c("ML", "GCV.Cp")) {
    expect_like_gam(fastgam(y ~ s(x, sp = 0.1) + s(z), poisson(), d, method = method))
    expect_like_gam(fastgam(y ~ f + x, poisson(), d, method = method))
    skip_if_not_installed("mgcv", "1.9.0")
    expect_like_gam(
      fastgam(y ~ s(x) + s(z, f, bs = "sz", k = 5), poisson(), d, method = method),
      tolerance = 1e-3
    )
  }
})
