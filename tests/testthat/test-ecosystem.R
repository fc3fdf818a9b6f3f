# Other packages' functions give on a fastgam fit what they give on gam()'s. The tolerance of 1e-3
# allows for where each search stopped.

# Calls `check(fit, reference, data)` for several families. Some packages evaluate the call's `data`
# in the formula's environment, which is the global one, so the call holds the data themselves.
# nolint start: object_usage_linter.
for_each_pair <- function(check) {
  for (family in core_families[c("gaussian", "gamma", "logit")]) {
    d <- simulate_data(600, family)
    fit <- eval(bquote(fastgam(y ~ f + s(x) + s(z, bs = "cr"), .(family), .(d))))
    check(fit, reference_fit(fit), d)
  }
}
# nolint end

# Every column of the table that `make(fit)` gives.
expect_same_table <- function(make, fit, reference) {
  tables <- lapply(list(fit, reference), function(model) {
    lapply(as.data.frame(withr::with_seed(1, make(model))), as.vector)
  })
  testthat::expect_gt(length(tables[[2]][[1]]), 0)
  testthat::expect_equal(tables[[1]], tables[[2]], tolerance = 1e-3, label = deparse1(body(make)))
}

test_on_devices("broom tidies a fit", {
  skip_if_not_installed("broom")
  for_each_pair(function(fit, reference, d) {
    same <- function(make) expect_same_table(make, fit, reference)
    same(function(m) broom::tidy(m))
    same(function(m) broom::tidy(m, parametric = TRUE, conf.int = TRUE))
    same(function(m) broom::glance(m))
    same(function(m) broom::augment(m))
    same(function(m) broom::augment(m, newdata = d[1:5, ], type.predict = "response"))
  })
})

test_on_devices("emmeans gives marginal means and contrasts", {
  skip_if_not_installed("emmeans")
  for_each_pair(function(fit, reference, d) {
    same <- function(make) expect_same_table(make, fit, reference)
    same(function(m) emmeans::emmeans(m, ~f, type = "response"))
    same(function(m) emmeans::emmeans(m, ~x, at = list(x = c(0.2, 0.7)), unconditional = TRUE))
    same(function(m) emmeans::contrast(emmeans::emmeans(m, ~f), "pairwise"))
    same(function(m) emmeans::emtrends(m, ~f, var = "x"))
  })
})

test_on_devices("marginaleffects gives predictions, comparisons and slopes", {
  skip_if_not_installed("marginaleffects")
  for_each_pair(function(fit, reference, d) {
    same <- function(make) expect_same_table(make, fit, reference)
    same(function(m) marginaleffects::predictions(m, newdata = d[1:5, ]))
    same(function(m) marginaleffects::predictions(m, d[1:5, ], type = "link"))
    same(function(m) marginaleffects::avg_predictions(m, by = "f"))
    same(function(m) marginaleffects::avg_comparisons(m, variables = "f"))
    # Its standard errors difference a difference, which at the default step is 1e-3 rounding.
    same(function(m) marginaleffects::avg_slopes(m, variables = "x", eps = 0.01))
  })
})

test_on_devices("gratia evaluates, differentiates, samples and draws the smooths", {
  skip_if_not_installed("gratia")
  for_each_pair(function(fit, reference, d) {
    same <- function(make) expect_same_table(make, fit, reference)
    same(function(m) gratia::smooth_estimates(m, n = 10))
    same(function(m) gratia::derivatives(m, n = 10))
    same(function(m) gratia::parametric_effects(m))
    same(function(m) gratia::fitted_values(m))
    same(function(m) gratia::partial_residuals(m))
    same(function(m) gratia::fitted_samples(m, n = 2, data = d[1:5, ], seed = 1))
    same(function(m) gratia::predicted_samples(m, n = 2, data = d[1:5, ], seed = 1))
    same(function(m) gratia::variance_comp(m))
    same(function(m) gratia::model_concurvity(m))
    same(function(m) gratia::overview(m, parametric = FALSE))
    same(function(m) gratia::draw(m, residuals = TRUE)[[1]]$data)
    same(function(m) gratia::appraise(m)[[2]]$data)
  })
})
