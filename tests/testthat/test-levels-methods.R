subjects <- simulate_subjects(1200, 20, poisson())
subject_formula <- y ~ f +
  s(id, bs = "re") +
  s(x, k = 7) +
  s(x, id, bs = "fs", k = 4) +
  s(g, bs = "re") +
  s(id, z, bs = "re") +
  s(u, bs = "cs", k = 6)
factored <- fastgam(subject_formula, poisson(), subjects, control = eliminating())
filled <- fastgam(subject_formula, poisson(), subjects, control = eliminating(dense = TRUE))

test_that("a factored covariance indexes like the matrix", {
  for (arguments in list(list(), list(freq = TRUE), list(unconditional = TRUE, dispersion = 2))) {
    x <- do.call(vcov, c(list(factored), arguments))
    whole <- do.call(vcov, c(list(filled), arguments))
    expect_s3_class(x, "fastgam_covariance")
    expect_equal(as.matrix(x), whole)
    for (i in list(
      c(40, 5, 5, 1, 41),
      c("fb", "s(id).2"),
      -(1:100),
      coef(filled) > 0.1,
      integer()
    )) {
      expect_equal(x[i, c(5, 39:45, 2)], whole[i, c(5, 39:45, 2)])
      expect_equal(x[, i], whole[, i])
    }
    expect_equal(x[4, 4], whole[4, 4])
  }
  expect_identical(dim(x), dim(whole))
  expect_output(print(x), "20 levels")
  expect_error(x[1], class = "fastgam_error_argument")
  expect_error(x["none", 1], class = "fastgam_error_argument")
  expect_error(vcov(factored, sandwich = TRUE), "dense_up_to", class = "fastgam_error_unsupported")
  expect_equal(
    vcov(filled, sandwich = TRUE),
    vcov(dense_fit(filled), sandwich = TRUE),
    tolerance = 1e-4
  )
})

test_on_devices("a few rows, which skip the other levels, are predicted as among many", {
  new <- transform(subjects, id = replace(as.character(id), 700, "unseen"))
  few <- c(700, 1200, 450)
  for (fit in list(factored, filled)) {
    at <- function(rows) {
      suppressWarnings(predict(fit, new[rows, ], "iterms", se.fit = TRUE, unconditional = TRUE))
    }
    expect_close(at(few)$fit, at(TRUE)$fit[few, ], 1e-12)
    expect_close(at(few)$se.fit, at(TRUE)$se.fit[few, ], 1e-10)
  }
})

test_on_devices("predictions are those of predict.gam()", {
  new <- subjects[1:60, ]
  plain <- structure(filled, class = class(filled)[-1])
  choices <- list(
    list(type = "link"),
    list(type = "response", unconditional = TRUE),
    list(type = "terms"),
    list(type = "iterms", unconditional = TRUE),
    list(exclude = c("s(id)", "s(x)")),
    list(terms = c("s(id,z)", "s(u)"), type = "terms")
  )
  for (choice in choices) {
    expected <- do.call(predict, c(list(plain, new, se.fit = TRUE), choice))
    for (fit in list(factored, filled)) {
      found <- do.call(predict, c(list(fit, new, se.fit = TRUE), choice))
      expect_close(found$fit, expected$fit, 1e-9)
      expect_close(found$se.fit, expected$se.fit, 1e-8)
    }
  }
  expect_close(
    predict(factored, new, type = "lpmatrix"),
    predict(plain, new, type = "lpmatrix"),
    1e-9
  )
})

test_on_devices("a new level has no effect, and an excluded factor may be left out", {
  new <- transform(subjects[1:4, ], id = c("new", "3", "newer", NA))
  expect_warning(found <- predict(factored, new, se.fit = TRUE), class = "fastgam_warning_levels")
  population <- predict(
    factored,
    new[names(new) != "id"],
    se.fit = TRUE,
    exclude = c("s(id)", "s(x,id)", "s(id,z)")
  )
  expect_equal(lapply(found, `[`, c(1, 3)), lapply(population, `[`, c(1, 3)))
  expect_equal(found$se.fit[2], predict(filled, new[2, ], se.fit = TRUE)$se.fit)
  expect_true(is.na(found$fit[4]))
})

test_that("the summary is that of summary.gam()", {
  gaussian_fit <- fastgam(
    y ~ s(x, k = 5) + s(id, bs = "re") + s(id, v, bs = "re"),
    data = subjects,
    control = eliminating(dense = TRUE)
  )
  for (fit in list(filled, gaussian_fit)) {
    for (arguments in list(
      list(),
      list(freq = TRUE),
      list(dispersion = 1.5),
      list(re.test = FALSE)
    )) {
      found <- do.call(summary, c(list(fit), arguments))
      expected <- do.call(mgcv::summary.gam, c(list(fit), arguments))
      expect_identical(names(found), names(expected))
      expect_equal(found, expected, tolerance = 1e-6)
    }
  }
  expect_equal(
    summary(factored)[c("s.table", "p.table", "se")],
    summary(filled)[c("s.table", "p.table", "se")]
  )
  expect_output(print(anova(factored)), "s\\(x,id\\)")
})

test_that("three moments give a large term's p-value", {
  d <- simulate_data(2500)
  d$id <- gl(510, 1, 2500)
  d$y <- d$y + 0.1 * sin(as.integer(d$id))
  compare <- function(formula, data, sp, large) {
    fit <- fastgam(formula, data = data, sp = sp)
    found <- summary(fit)$s.table
    expected <- mgcv::summary.gam(fit)$s.table
    expect_equal(found[, -4], expected[, -4], tolerance = 1e-6)
    expect_gt(min(expected[large, 4]), 1e-3)
    expect_lt(max(abs(found[, 4] - expected[, 4])), 1e-3)
  }
  compare(
    y ~ s(x, k = 5) + s(g, bs = "re") + s(id, bs = "re") + s(id, z, bs = "re"),
    d,
    sp = c(-1, 20, 30, 10),
    large = 3:4
  )
  # With no shared columns.
  d$y <- d$y - mean(d$y)
  compare(y ~ 0 + s(id, bs = "re") + s(id, z, bs = "re"), d, sp = c(30, 10), large = 1:2)
})

test_that("coefficients have ordinary names, whatever the label", {
  d <- stats::setNames(subjects[c("y", "x", "id")], c("y", "x", "unit\u00e9"))
  terms <- c("s(x, k = 4)", sprintf("s(`%s`, bs = 're')", names(d)[3]))
  skip_if_not(l10n_info()[["UTF-8"]])
  fit <- fastgam(reformulate(terms, "y"), data = d, control = eliminating())
  own <- paste0(fit$smooth[[2]]$label, ".", seq_len(nlevels(subjects$id)))
  expect_identical(names(coef(fit)), c("(Intercept)", paste0("s(x).", 1:3), own))
})

test_that("plots show what plot.gam() shows", {
  withr::local_pdf(NULL)
  for (arguments in list(
    list(),
    list(seWithMean = TRUE, unconditional = TRUE),
    list(residuals = TRUE)
  )) {
    found <- do.call(plot, c(list(factored), arguments))
    expected <- do.call(mgcv::plot.gam, c(list(filled), arguments))
    for (field in c("se", "main", "ylab", "x")) {
      expect_equal(lapply(found, `[[`, field), lapply(expected, `[[`, field))
    }
    for (i in seq_along(found)) {
      expect_close(found[[i]]$fit, expected[[i]]$fit, 1e-9)
    }
    expect_equal(unname(found[[2]]$p.resid), unname(expected[[2]]$p.resid))
  }
})

test_that("Vc and the AIC are gam()'s when the levels come first, and close to them otherwise", {
  first <- fastgam(
    y ~ s(id, bs = "re") + s(id, z, bs = "re") + s(x, k = 6) - 1,
    poisson(),
    subjects,
    control = eliminating()
  )
  reference <- reference_fit(first)
  expect_close(as.matrix(first$Vc), reference$Vc, 2e-4)
  expect_close(first$edf2, reference$edf2, 2e-4)

  d <- simulate_subjects(3000, 260, binomial())
  fit <- fastgam(y ~ s(x) + s(u) + s(id, bs = "re"), binomial(), d)
  dense <- dense_fit(fit)
  expect_true(is.matrix(fit$Vc) && !is.null(fit$eliminated))
  expect_lt(abs(AIC(fit) - AIC(dense)), 0.05)
  expect_close(sqrt(diag(fit$Vc) / diag(dense$Vc)), rep(1, ncol(fit$Vc)), 0.01)
  capture.output(components <- gam.vcomp(fit), expected <- gam.vcomp(dense))
  expect_equal(components, expected, tolerance = 1e-4)
})

test_that("the cubature covariance integrates over the shared terms", {
  d <- simulate_subjects(2000, 100)
  formula <- y ~ s(id, bs = "re") + s(x, k = 6) + s(v, k = 6)
  fit <- fastgam(formula, data = d, control = eliminating(), covariance = "cubature")
  dense <- dense_fit(fit)
  ratios <- function(x) sqrt(diag(as.matrix(x)) / diag(dense$Vc))
  expect_close(ratios(fit$Vc), rep(1, nrow(dense$Vc)), 0.02)
  expect_gt(max(abs(ratios(fit$Vp) - 1)), 0.1)
  expect_equal(unname(as.matrix(cubature_covariance(fit))), as.matrix(fit$Vc))
  expect_identical(colnames(fit$cubature$nodes), names(fit$sp))
  expect_error(cubature_covariance(fit, log_sp = log(fit$sp)), class = "fastgam_error_unsupported")
  alone <- fastgam(y ~ s(id, bs = "re"), data = d, control = eliminating())
  expect_equal(unname(as.matrix(cubature_covariance(alone))), as.matrix(alone$Vc))
})

test_that("a saved fit is whole", {
  file <- withr::local_tempfile()
  saveRDS(factored, file)
  expect_identical(predict(readRDS(file), se.fit = TRUE), predict(factored, se.fit = TRUE))
  expect_identical(summary(readRDS(file))$s.table, summary(factored)$s.table)
})

test_that("what needs a huge model matrix is refused", {
  d <- simulate_subjects(30000, 11000)
  fit <- fastgam(y ~ s(x) + s(id, bs = "re"), data = d)
  expect_error(
    predict(fit, d[1:2, ], type = "lpmatrix"),
    "`s\\(id\\)`",
    class = "fastgam_error_limit"
  )
  expect_error(fastgam_concurvity(fit), class = "fastgam_error_limit")
  expect_identical(dim(predict(fit, d[1:2, ], type = "lpmatrix", exclude = "s(id)")), c(2L, 11010L))
  withr::local_pdf(NULL)
  expect_output(fastgam_check(fit, rows = 500), "s\\(id\\)")
})
