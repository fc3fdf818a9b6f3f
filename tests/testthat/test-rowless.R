small <- fastgam_control(keep_data = FALSE)

# Calls `check(fit, reference)` for a fit that dropped its rows and for one to shards.
# nolint start: object_usage_linter.
for_rowless <- function(formula, family, d, check) {
  fit <- function(data, control) {
    eval(bquote(fastgam(.(formula), .(family), .(data), weights = w, control = .(control))))
  }
  reference <- fit(d, list())
  check(fit(d, small), reference)
  check(fit(unname(split(d, seq_len(nrow(d)) %/% 170)), streaming()), reference)
}
# nolint end

test_that("summaries and criteria are those of the fit with rows", {
  for (family in core_families[c("gaussian", "gamma", "logit")]) {
    d <- simulate_data(600, family)
    for_rowless(y ~ f + u + s(x) + s(g, bs = "re"), family, d, function(fit, reference) {
      same <- function(get) expect_equal(get(fit), get(reference), tolerance = 1e-6)
      same(function(m) unclass(summary(m))[setdiff(names(summary(m)), "family")])
      same(function(m) anova(m)[c("pTerms.table", "s.table", "n", "r.sq")])
      same(function(m) c(AIC(m), BIC(m), nobs(m)))
      same(function(m) vcov(m, unconditional = TRUE))
      same(function(m) m$var.summary)
      same(function(m) predict(m, d[1:5, c("f", "u", "x")], exclude = "s(g)"))
      same(function(m) mgcv::predict.gam(m, d[1:5, ], se.fit = TRUE))
      expect_output(print(summary(fit)), "n = 600")
    })
  }
})

test_that("fits without rows can be compared", {
  d <- simulate_data(400)
  table <- function(control) {
    anova(
      fastgam(y ~ x, data = d, control = control),
      fastgam(y ~ s(x), data = d, control = control),
      test = "F"
    )
  }
  expect_equal(table(small), table(list()))
  expect_error(
    anova(fastgam(y ~ x, data = list(d)), fastgam(y ~ s(x), data = list(d, d))),
    "same number of rows"
  )
})

test_that("plots have the same curves", {
  withr::local_pdf(NULL)
  d <- simulate_data(600)
  for_rowless(
    y ~ f + o + s(x, by = f) + te(z, u) + s(v, g, bs = "fs", k = 4, xt = "cr"),
    gaussian(),
    d,
    function(fit, reference) {
      curves <- function(plots) lapply(plots, `[`, c("x", "y", "fit", "se"))
      expect_equal(
        curves(plot(fit, pages = 1)),
        curves(plot(reference, pages = 1, too.far = 0)),
        tolerance = 1e-5
      )
      expect_length(plot(fit, pages = 1, all.terms = TRUE), 5)
      expect_equal(vis.gam(fit, c("z", "u")), vis.gam(reference, c("z", "u")), tolerance = 1e-5)
    }
  )
})

test_that("emmeans gives the same means, contrasts and trends", {
  skip_if_not_installed("emmeans")
  d <- simulate_data(600, poisson())
  d$treated <- as.numeric(d$v > 0.7)
  d$site <- ifelse(d$u > 0.2, "north", "south")
  formula <- y ~ f + site + treated + log(u) + s(x) + s(g, bs = "re") + offset(o)
  for_rowless(formula, poisson(), d, function(fit, reference) {
    same <- function(make) {
      # emmeans cannot recover a transformed variable from a gam's own frame.
      expected <- as.data.frame(make(reference, data = d))
      expect_equal(as.data.frame(make(fit)), expected, tolerance = 1e-6)
    }
    same(function(m, ...) emmeans::emmeans(m, ~f, type = "response", ...))
    same(function(m, ...) emmeans::emmeans(m, ~f, weights = "cells", ...))
    same(function(m, ...) emmeans::emmeans(m, ~treated, weights = "proportional", ...))
    same(function(m, ...) emmeans::emmeans(m, ~x, cov.reduce = range, ...))
    same(function(m, ...) {
      emmeans::contrast(emmeans::emmeans(m, ~f, at = list(x = 0.2), ...), "pairwise")
    })
    same(function(m, ...) emmeans::emtrends(m, ~f, var = "x", ...))
  })
})

test_that("the fit does not grow with the rows, or hold them", {
  size <- function(n, as_data) {
    d <- simulate_data(n, poisson())
    formula <- y ~ f + s(x, k = 5) + te(z, u, k = 3) + s(g, bs = "re") + poly(v, 2)
    fit <- do.call(fastgam, list(formula, nb(), as_data(d), offset = quote(o), control = small))
    bytes <- serialize(fit, NULL, xdr = FALSE)
    expect_length(grepRaw(writeBin(d$o[7], raw()), bytes, fixed = TRUE), 0)
    length(bytes)
  }
  for (as_data in list(identity, list)) {
    expect_lt(size(12000, as_data), size(3000, as_data) + 2000)
  }
})

test_that("whatever needs the rows says so", {
  withr::local_pdf(NULL)
  fit <- fastgam(y ~ s(x), data = simulate_data(200), control = small)
  needing <- list(
    residuals,
    fitted,
    predict,
    weights,
    model.frame,
    model.matrix,
    influence,
    hatvalues,
    cooks.distance,
    gam.check,
    k.check,
    concurvity,
    fastgam_check,
    fastgam_concurvity,
    cubature_covariance,
    row_hessian,
    function(fit) vcov(fit, sandwich = TRUE),
    function(fit) plot(fit, residuals = TRUE)
  )
  for (method in needing) {
    expect_error(method(fit), "needs the fitted rows", class = "fastgam_error_no_rows")
  }
})
