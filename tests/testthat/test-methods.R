# What comes after a fit, beside the same on gam()'s fit. Tolerances of 1e-3 compare two fits, and
# allow for where each search stopped. Tighter ones compare two routes from one fit.

as_plain_gam <- function(fit) structure(fit, class = class(fit)[-1])

# The plots go nowhere. Returns the printed lines.
printed_by <- function(code) {
  withr::local_pdf(NULL)
  withr::with_seed(1, utils::capture.output(invisible(code)))
}

test_on_devices("the sandwich covariance is gam()'s for every family", {
  for (family in core_families) {
    d <- simulate_data(600, family)
    fit <- fastgam(y ~ f + s(x) + s(z, bs = "cr") + offset(o), family, d)
    expect_close(vcov(fit, sandwich = TRUE), vcov(reference_fit(fit), sandwich = TRUE), 1e-3)
  }
})

test_on_devices("every option of vcov() acts as it does on a gam", {
  d <- simulate_data(500, Gamma("log"))
  d$x[3] <- NA
  d$w[5] <- 0
  fit <- fastgam(
    y ~ f * v + s(u, bs = "ps") + te(x, z, k = 4),
    Gamma("log"),
    d,
    weights = w,
    na.action = na.exclude
  )
  # mgcv's sandwich cannot take the padded model matrix that na.exclude gives.
  plain <- as_plain_gam(fit)
  plain$na.action <- attr(plain$model, "na.action") <- NULL # nolint: object_name_linter.
  flags <- expand.grid(sandwich = 0:1 > 0, freq = 0:1 > 0, unconditional = 0:1 > 0)
  for (i in seq_len(nrow(flags))) {
    for (dispersion in list(NULL, 2)) {
      options <- c(flags[i, ], list(dispersion = dispersion))
      expect_equal(do.call(vcov, c(list(fit), options)), do.call(vcov, c(list(plain), options)))
    }
  }
})

test_on_devices("the sandwich of a linear model is the HC1 estimate", {
  d <- simulate_data(200)
  x <- model.matrix(~ x + f, d)
  half <- solve(crossprod(x), t(x * residuals(lm(y ~ x + f, d))))
  expect_equal(vcov(fastgam(y ~ x + f, data = d), sandwich = TRUE), tcrossprod(half) * 200 / 196)
})

test_on_devices("fastgam_concurvity() gives concurvity()'s values", {
  d <- simulate_data(500, poisson())
  d$z <- (d$z + d$x^2) / 2
  d$x[7] <- NA
  formulas <- list(
    y ~ f + s(x) + s(z, bs = "ps") + te(u, v, k = 4),
    y ~ 0 + s(x, bs = "cc") + s(z, bs = "cr"),
    y ~ s(x, z, k = 15) + s(u)
  )
  for (formula in formulas) {
    fit <- fastgam(formula, poisson(), d, weights = w, na.action = na.exclude)
    reference <- reference_fit(fit)
    for (full in c(TRUE, FALSE)) {
      found <- fastgam_concurvity(fit, full)
      expect_equal(found, concurvity(as_plain_gam(fit), full), tolerance = 1e-7)
      expect_equal(concurvity(fit, full), found, tolerance = 1e-7)
      expect_close(unlist(found), unlist(concurvity(reference, full)), 1e-3)
    }
  }
})

test_on_devices("a term on its own has no concurvity", {
  fit <- fastgam(y ~ 0 + s(x), data = simulate_data(100))
  expect_equal(fastgam_concurvity(fit)[, "s(x)"], c(worst = 0, observed = 0, estimate = 0))
  expect_equal(fastgam_concurvity(fit, full = FALSE), concurvity(fit, full = FALSE))
})

test_on_devices("a term that the others reproduce has a concurvity of one", {
  d <- simulate_data(300)
  d$twice <- 2 * d$x
  found <- fastgam_concurvity(fastgam(y ~ twice + s(x) + s(z), data = d))
  expect_equal(found["worst", "s(x)"], 1)
  # The redundant column adds nothing to what could stand in for the other smooth.
  without <- concurvity(fastgam(y ~ s(x) + s(z), data = d))
  expect_equal(found[, "s(z)"], without[, "s(z)"], tolerance = 1e-3)
})

test_that("anova(), logLik() and update() agree with gam()", {
  for (family in core_families[c("gaussian", "poisson", "gamma", "logit")]) {
    d <- simulate_data(600, family)
    small <- fastgam(y ~ f + s(x), family, d)
    large <- update(small, . ~ . + s(z))
    expect_identical(coef(large), coef(fastgam(y ~ f + s(x) + s(z), family, d)))
    references <- list(reference_fit(small), reference_fit(large))

    expect_equal(logLik(large), logLik(references[[2]]), tolerance = 1e-3)
    expect_lt(abs(AIC(large) - AIC(references[[2]])), 0.01)
    expect_lt(abs(BIC(large) - BIC(references[[2]])), 0.01)
    for (table in c("pTerms.table", "s.table")) {
      expect_equal(anova(large)[[table]], anova(references[[2]])[[table]], tolerance = 1e-3)
    }
    expect_equal(
      anova(small, large, test = "Chisq"),
      anova(references[[1]], references[[2]], test = "Chisq"),
      tolerance = 1e-3
    )
  }
})

test_that("simulate() draws gam()'s responses from the same seed", {
  for (family in core_families) {
    d <- simulate_data(300, family)
    fit <- fastgam(y ~ s(x) + s(z), family, d)
    expect_equal(simulate(fit, 2, 1), simulate(reference_fit(fit), 2, 1), tolerance = 1e-3)
  }
  d$hits <- withr::with_seed(1, rbinom(300, d$w, plogis(sin(6 * d$x))))
  fit <- fastgam(cbind(hits, w - hits) ~ s(x), binomial(), d)
  expect_equal(simulate(fit, 2, 1), simulate(reference_fit(fit), 2, 1))
})

test_that("k.check(), gam.vcomp() and vis.gam() agree with gam()", {
  for (family in core_families[c("gaussian", "poisson", "gamma")]) {
    d <- simulate_data(600, family)
    fit <- fastgam(y ~ f + s(u) + te(x, z), family, d)
    reference <- reference_fit(fit)
    basis_test <- function(fit) withr::with_seed(1, k.check(fit, n.rep = 20))
    expect_equal(basis_test(fit), basis_test(reference), tolerance = 1e-3)

    # From mgcv 1.9-4 the table is in a list, where gam()'s fit repeats its first column as `all`.
    printed_by(components <- lapply(list(fit, reference), gam.vcomp))
    components <- lapply(components, function(x) if (is.list(x)) x$vc else x)
    expect_equal(components[[1]], components[[2]], tolerance = 1e-3)

    # The viewing transformation is scaled by the range of the surface.
    printed_by(views <- lapply(list(fit, reference), vis.gam, view = c("x", "z"), se = 2))
    expect_equal(views[[1]], views[[2]], tolerance = 1e-3)
  }
})

test_that("gam.check() reports on a fit, and fastgam_check() is the same on a small one", {
  d <- simulate_data(400, Gamma("log"))
  fit <- fastgam(y ~ s(x) + s(z), Gamma("log"), d)
  report <- printed_by(gam.check(fit, k.rep = 20))
  expect_match(report, "full convergence", all = FALSE)
  expect_identical(tail(report, 6), tail(printed_by(gam.check(reference_fit(fit), k.rep = 20)), 6))
  expect_identical(printed_by(fastgam_check(fit, k.rep = 20)), report)
})

test_that("fastgam_check() keeps each sampled residual with its own covariates", {
  withr::local_seed(1)
  d <- simulate_data(3000)
  d$y <- d$y + 2 * sin(40 * d$x)
  d$z[1:10] <- NA
  fit <- fastgam(y ~ s(x, k = 5) + s(z), data = d, weights = w, na.action = na.exclude)
  report <- printed_by(chosen <- fastgam_check(fit, rows = 500, k.rep = 50))
  expect_match(report[1], "500 of the 2990 rows")
  expect_length(unique(chosen), 500)
  # Only the basis that is too small leaves a pattern.
  expect_match(report, "^s\\(x\\).*\\*\\*\\*", all = FALSE)
  expect_false(any(grepl("^s\\(z\\).*\\*\\*\\*", report)))
  expect_identical(residuals(keep_fitted_rows(fit, chosen)), residuals(fit)[-(1:10)][chosen])
})

test_that("nothing after a fit allocates a model matrix", {
  skip_if_not(capabilities("profmem"))
  n <- 20000
  fit <- fastgam(y ~ f + s(x, bs = "cr") + s(z, bs = "cr"), data = simulate_data(n))
  wide_allocations <- function(code) {
    log <- withr::local_tempfile()
    utils::Rprofmem(log, threshold = 8 * n * 5)
    withr::defer(utils::Rprofmem(NULL))
    printed_by(code)
    utils::Rprofmem(NULL)
    sum(grepl("^[0-9]", readLines(log)))
  }
  expect_gt(wide_allocations(concurvity(fit)), 0)
  expect_equal(wide_allocations(fastgam_concurvity(fit)), 0)
  expect_equal(wide_allocations(vcov(fit, sandwich = TRUE)), 0)
  expect_equal(wide_allocations(fastgam_check(fit, rows = 1000, k.rep = 5)), 0)
  expect_equal(wide_allocations(list(anova(fit), logLik(fit), simulate(fit), gam.vcomp(fit))), 0)
  expect_equal(wide_allocations(list(k.check(fit, n.rep = 5), vis.gam(fit))), 0)
})

test_that("bad arguments are errors that name them", {
  d <- simulate_data(100)
  fit <- fastgam(y ~ s(x), data = d)
  refuses <- function(code, text) expect_error(code, text, class = "fastgam_error_argument")
  refuses(vcov(fit, sandwich = NA), "`sandwich`")
  refuses(vcov(fit, dispersion = -1), "`dispersion`")
  refuses(vcov(fit, sandwich = TRUE, threads = 0), "`threads`")
  refuses(fastgam_concurvity(fit, full = "yes"), "`full`")
  refuses(fastgam_concurvity(fit, device = "abacus"), "`device`")
  refuses(fastgam_concurvity(fastgam(y ~ x, data = d)), "no smooth terms")
  refuses(fastgam_concurvity(lm(y ~ x, d)), "`object`")
  refuses(fastgam_check(fit, rows = 0), "`rows`")
})

test_that("the check leaves out rows of weight zero", {
  d <- simulate_data(200)
  fit <- fastgam(y ~ s(x), data = d, weights = rep(0:1, 100))
  withr::local_pdf(NULL)
  expect_output(used <- fastgam_check(fit), "s\\(x\\)")
  expect_identical(used, 2L * 1:100)
})
