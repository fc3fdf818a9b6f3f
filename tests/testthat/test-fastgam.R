for (name in names(core_families)) {
  test_on_devices(paste("the", name, "fit is gam()'s, field by field"), {
    family <- core_families[[name]]
    d <- simulate_data(900, family)
    fit <- fastgam(
      y ~ f + s(x) + s(z, bs = "cr") + s(u, bs = "ps") + s(v, bs = "cc") + offset(o),
      family,
      d,
      weights = w
    )
    reference <- reference_fit(fit)
    expect_s3_class(fit, c("fastgam", "gam", "glm", "lm"), exact = TRUE)
    expect_identical(fit$device, getOption("fastgam.device"))
    expect_true(fit$converged)
    expect_like_gam(fit, reference)
    fields <- c(
      "coefficients",
      "sp",
      "Vp",
      "Ve",
      "Vc",
      "edf",
      "edf1",
      "edf2",
      "F",
      "cmX",
      "fitted.values",
      "weights",
      "prior.weights",
      "y",
      "offset",
      "reml.scale",
      "df.residual",
      "df.null",
      "min.edf",
      "rank",
      "nsdf",
      "db.drho"
    )
    for (field in fields) {
      expect_close(fit[[field]], reference[[field]], 2e-4, field)
    }
    expect_close(crossprod(fit$R), crossprod(reference$R), 2e-4)
    expect_close(fit$outer.info$hess, reference$outer.info$hess, 2e-4)
    expect_equal(fit$var.summary, reference$var.summary)
    expect_identical(
      fit[c("assign", "contrasts", "xlevels")],
      reference[c("assign", "contrasts", "xlevels")]
    )

    expect_lt(abs(AIC(fit) - AIC(reference)), 1e-3)
    expect_close(vcov(fit, unconditional = TRUE), vcov(reference, unconditional = TRUE), 2e-4)
    for (type in c("deviance", "pearson", "scaled.pearson", "working", "response")) {
      expect_close(residuals(fit, type), residuals(reference, type), 2e-4, type)
    }
    for (field in c("p.table", "s.table", "pTerms.table", "r.sq", "dev.expl", "n")) {
      expect_close(summary(fit)[[field]], summary(reference)[[field]], 2e-4, field)
    }
  })
}

test_on_devices("print() and plot() show what they show for gam()", {
  d <- simulate_data(500)
  fit <- fastgam(y ~ f + s(u) + te(x, z), data = d)
  reference <- reference_fit(fit)
  expect_identical(capture.output(print(fit)), capture.output(print(reference)))
  withr::local_pdf(NULL)
  ours <- plot(fit, residuals = TRUE, seWithMean = TRUE)
  theirs <- plot(reference, residuals = TRUE, seWithMean = TRUE)
  for (i in 1:2) {
    expect_close(ours[[i]]$fit, theirs[[i]]$fit, 2e-4)
    expect_close(ours[[i]]$se, theirs[[i]]$se, 2e-4)
  }
  expect_close(ours[[1]]$p.resid, theirs[[1]]$p.resid, 2e-4)
})

test_on_devices("every form of a binomial response is understood", {
  d <- simulate_data(500, binomial())
  plain <- fastgam(y ~ s(x), binomial(), d)
  expect_identical(coef(fastgam(y == 1 ~ s(x), binomial(), d)), coef(plain))
  expect_identical(
    coef(fastgam(factor(y, labels = c("no", "yes")) ~ s(x), "binomial", d)),
    coef(plain)
  )

  d$trials <- withr::with_seed(1, sample(0:12, 500, replace = TRUE))
  d$hits <- withr::with_seed(2, rbinom(500, d$trials, fitted(plain)))
  counts <- fastgam(cbind(hits, trials - hits) ~ s(x), binomial, d, weights = 1 + v)
  expect_like_gam(counts)
  expect_lt(abs(AIC(counts) - AIC(reference_fit(counts))), 1e-3)
  expect_like_gam(fastgam(hits / trials ~ s(x), binomial(), d, weights = trials))
})

test_on_devices("subsets, offsets and missing values work as in gam()", {
  d <- simulate_data(700, poisson())
  d$x[c(3, 40)] <- NA
  d$f[7] <- NA
  d$y[11] <- NA
  fit <- fastgam(
    y ~ f + s(x),
    poisson(),
    d,
    subset = f != "a" | is.na(f),
    offset = o,
    na.action = na.exclude
  )
  reference <- reference_fit(fit)
  expect_like_gam(fit, reference)
  expect_identical(fit$na.action, reference$na.action)
  expect_equal(fit$model, reference$model)
  expect_identical(is.na(residuals(fit)), unname(is.na(residuals(reference))))
})

test_on_devices("smoothing parameters can be fixed, wholly or in part", {
  d <- simulate_data(500, Gamma("log"))
  partly <- fastgam(y ~ s(x) + s(z, sp = 0.1) + te(u, v), Gamma("log"), d, sp = c(-1, -1, 3, -1))
  expect_like_gam(partly)
  expect_equal(partly$full.sp, reference_fit(partly)$full.sp, tolerance = 1e-3)
  expect_close(partly$Vc, reference_fit(partly)$Vc, 2e-4)
  wholly <- fastgam(y ~ s(x) + s(z), Gamma("log"), d, sp = c(0.1, 2))
  expect_like_gam(wholly, tolerance = 1e-7)
  expect_lt(abs(AIC(wholly) - AIC(reference_fit(wholly))), 1e-5)
  unpenalised <- fastgam(y ~ s(x, k = 6), Gamma("log"), d, sp = 0)
  expect_close(
    fitted(unpenalised),
    fitted(fastgam(y ~ s(x, k = 6, fx = TRUE), Gamma("log"), d)),
    1e-7
  )
})

test_on_devices("select, gamma and scale work as in gam()", {
  d <- simulate_data(500)
  expect_like_gam(fastgam(y ~ s(x) + s(z, bs = "cr"), data = d, select = TRUE))
  expect_like_gam(fastgam(y ~ s(x) + s(z), data = d, gamma = 1.4))
  known <- fastgam(y ~ s(x) + s(z), data = d, scale = 0.4)
  expect_like_gam(known)
  expect_lt(abs(AIC(known) - AIC(reference_fit(known))), 1e-3)
})

test_on_devices("rows of weight zero do not count towards the scale", {
  for (family in core_families[c("gaussian", "gamma")]) {
    d <- simulate_data(600, family)
    d$w <- rep(c(1, 0, 2), 200)
    d$y[d$w == 0] <- 1e6
    knots <- list(x = seq(0, 1, length.out = 10))
    weighted <- fastgam(y ~ s(x, bs = "cr"), family, d, weights = w, knots = knots)
    dropped <- fastgam(y ~ s(x, bs = "cr"), family, d[d$w > 0, ], weights = w, knots = knots)
    expect_equal(weighted$sig2, dropped$sig2, tolerance = 1e-6)
    expect_equal(weighted$df.residual, dropped$df.residual, tolerance = 1e-6)
    expect_equal(AIC(weighted), AIC(dropped), tolerance = 1e-5)
  }
})

test_on_devices("a model without smooths is glm()'s", {
  d <- simulate_data(300, poisson())
  d$stamp <- 1.7e9 + 3600 * d$x
  fit <- fastgam(y ~ f * z + stamp + poly(u, 2), poisson(), d)
  reference <- glm(y ~ f * z + I(stamp - 1.7e9) + poly(u, 2), poisson(), d, epsilon = 1e-12)
  expect_close(fitted(fit), fitted(reference), 1e-7)
  expect_close(coef(fit)[-1], coef(reference)[-1], 1e-7)
  expect_equal(AIC(fit), AIC(reference))
})

test_on_devices("aliased columns get a zero coefficient", {
  d <- simulate_data(400, poisson())
  fit <- fastgam(y ~ x + u + I(2 * u) + s(x), poisson(), d)
  expect_identical(unname(coef(fit)[c("x", "I(2 * u)")]), c(0, 0))
  expect_close(fitted(fit), fitted(fastgam(y ~ u + s(x), poisson(), d)), 1e-6)
})

test_on_devices("an exact fit converges", {
  d <- simulate_data(200)
  for (y in list(1 + 2 * d$x, rep(3, 200))) {
    d$y <- y
    expect_silent(fit <- fastgam(y ~ s(x), data = d))
    expect_close(fitted(fit), y, 1e-10)
  }
})

test_on_devices("separation and failure to converge are reported", {
  d <- simulate_data(300, binomial())
  expect_warning(
    fit <- fastgam(y ~ s(x) + s(z), binomial(), d, control = fastgam_control(max_iterations = 1)),
    class = "fastgam_warning_convergence"
  )
  expect_false(fit$converged)
  for (family in core_families[c("poisson", "logit", "probit", "cloglog")]) {
    d <- simulate_data(300, family)
    d$y[d$f == "a"] <- 0
    expect_warning(fastgam(y ~ f + s(x), family, d), class = "fastgam_warning_separation")
  }
})

test_on_devices("a fit that starts from a subsample ends at gam()'s answer", {
  skip_on_cran()
  for (family in core_families[c("gaussian", "probit", "gamma")]) {
    d <- simulate_data(61000, family)
    # The subsample is likely to miss this level.
    levels(d$f) <- c("a", "b", "c", "rare")
    d$f[which(d$y > 0)[1:3]] <- "rare"
    d$f[which(d$y <= 0.5)[1:3]] <- "rare"
    expect_gt(subsample_stride(nrow(d), 15), 1)
    fit <- fastgam(y ~ f + s(x, bs = "cr", k = 7) + s(z, bs = "ps", k = 6), family, d)
    reference <- reference_fit(fit)
    expect_like_gam(fit, reference)
    expect_lt(abs(AIC(fit) - AIC(reference)), 0.05)
  }
})

test_that("a fit leaves the random number generator as it was", {
  d <- simulate_data(2500)
  withr::defer(RNGkind("default"))
  withr::local_seed(5, .rng_kind = "L'Ecuyer-CMRG")
  before <- .Random.seed
  fastgam(y ~ s(x), data = d)
  expect_identical(.Random.seed, before)
})

test_on_devices("a saved fit holds no workspace and predicts on the CPU", {
  fit_beside <- function(ballast) {
    force(ballast)
    d <- simulate_data(200)
    fastgam(y ~ f + s(x) + te(z, u), gaussian(), d)
  }
  fit <- fit_beside(numeric(1e6))
  expect_lt(length(serialize(fit, NULL)), 2e6)
  file <- withr::local_tempfile()
  saveRDS(fit, file)
  expect_identical(readRDS(file)$format_version, 1L)
  expect_close(predict(readRDS(file), device = "cpu"), fit$linear.predictors, 1e-10)
})
