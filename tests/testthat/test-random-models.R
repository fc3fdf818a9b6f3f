# Terms, families and awkward data, drawn from a seed. FASTGAM_RANDOM_MODELS sets how many.

term_choices <- list(
  c(
    "s(x)",
    "s(x, bs = 'cr', k = 14)",
    "s(x, m = 3)",
    "splines::ns(x, 4)",
    "s(x, bs = 'bs')",
    "s(x, bs = 'ts')",
    "s(x, bs = 'gp')",
    "s(x, bs = 'ds')",
    "f + s(x, by = f, k = 6)",
    "f + s(x, by = f, id = 1)",
    "s(x, pc = 0.5)",
    "s(x) + s(x, by = w)"
  ),
  c(
    "s(z, bs = 'ps') + s(u, k = 6)",
    "te(z, u, k = 4)",
    "s(z, u, k = 20)",
    "te(z, u, bs = c('tp', 'ps'))",
    "s(z) + s(u) + ti(z, u, k = 3)",
    "t2(z, u, k = 4)",
    "s(z, id = 2) + s(u, id = 2)",
    "s(z) + te(z, u, k = 4)"
  ),
  c(
    "s(v, bs = 'cc')",
    "s(v, bs = 'cp')",
    "f * v",
    "s(g, bs = 're')",
    "g + offset(o)",
    "s(v, f, bs = 'sz', k = 5)",
    "1"
  )
)

spoilers <- list(
  identity,
  function(d) transform(d, x = round(x, 2), z = round(30 * z) / 30),
  function(d) transform(d, z = 1e6 + 1e3 * z, u = 1e6 + 1e3 * u, v = 1e-4 * v),
  function(d) transform(d, u = exp(6 * u)),
  function(d) transform(d, x = replace(x, 1:9, NA), f = replace(f, 20, NA)),
  function(d) transform(d, f = factor(f, c("none", "c", "a", "b"))),
  function(d) d[order(d$x), ]
)

# On evenly spaced knots, rounding decides which of a few thin-plate bases gam() builds. They differ
# in the units of `sp`, and for "ts" in the penalty. This changes the last bits of x until gam()
# builds the one that the fit has.
rounded_alike <- function(d, fit) {
  own <- fit$smooth[1][[1]]
  if (!inherits(own, c("tprs.smooth", "ts.smooth")) || own$term[1] != "x" || nrow(own$Xu) > 101) {
    return(d)
  }
  scaled <- function(data, factor) replace(data, "x", list(factor * data$x))
  builds_it <- function(factor) {
    setup <- mgcv::gam(fit$formula, data = scaled(d[rownames(fit$model), ], factor), fit = FALSE)
    abs(setup$smooth[[1]]$S.scale / own$S.scale - 1) < 1e-5
  }
  scaled(d, Find(builds_it, 1 + 0:100 * .Machine$double.eps))
}

check_random_model <- function(seed) {
  withr::local_seed(seed)
  family <- core_families[[1 + seed %% 6]]
  formula <- reformulate(vapply(term_choices, sample, "", size = 1), "y")
  skip_if_mgcv_lacks(formula)
  d <- sample(spoilers, 1)[[1]](simulate_data(sample(500:900, 1), family, seed))
  fit <- fastgam(formula, family, d, weights = w) # nolint: object_usage_linter.
  testthat::expect_true(fit$converged)
  d <- rounded_alike(d, fit)
  # Flat directions of the criterion let two converged fits differ by more than usual.
  expect_like_gam(fit, tolerance = 1e-3)
}

check_random_family <- function(seed) {
  withr::local_seed(seed)
  make <- sample(other_families, 1)[[1]]
  method <- sample(c("REML", "ML", "GCV.Cp"), 1)
  formula <- reformulate(vapply(term_choices, sample, "", size = 1)[c(1, sample(2:3, 1))], "y")
  skip_if_mgcv_lacks(formula)
  d <- sample(spoilers, 1)[[1]](simulate_data(sample(500:900, 1), make(), seed))
  d$o <- d$o / 10
  fit <- suppressWarnings(
    fastgam(formula, make(), d, method = method),
    classes = "fastgam_warning_convergence"
  )
  if (fit$boundary) {
    # The criterion leads to a probability of 1, where it is not defined. gam() finds no optimum.
    testthat::expect_false(fit$converged)
    testthat::expect_gt(max(fitted(fit)), 0.99)
    testthat::expect_error(reference_fit(fit))
    return()
  }
  testthat::expect_true(fit$converged)
  if (method == "ML" && length(fit$smooth) == 0) {
    # gam()'s ML breaks without a penalty, so it gets a term that is penalised to nothing.
    bare <- fit
    formula <- update(formula, ~ . + s(g, bs = "re", sp = 1e12))
    fit <- fastgam(formula, make(), d, method = method)
    expect_close(bare$linear.predictors, fit$linear.predictors, 1e-4)
    testthat::expect_lt(abs(criterion_excess(bare, fit)), 1e-4)
  }
  d <- rounded_alike(d, fit)
  reference <- reference_fit(fit)
  if (startsWith(fit$family$family, "Scaled t") && fit$family$getTheta(TRUE)[1] > 1e6) {
    # With so many degrees of freedom, rounding takes gam()'s criterion below its Gaussian limit.
    limit <- fastgam(formula, gaussian(fit$family$link), d, method = fit$method)
    reference$gcv.ubre <- reference_fit(limit)$gcv.ubre
  }
  expect_like_gam(fit, reference, tolerance = 1e-3)
}

first_seeds <- function(count) seq_len(as.integer(Sys.getenv("FASTGAM_RANDOM_MODELS", count)))

hard_models <- c(
  "gam() drops one of two columns that all but tie" = 671,
  "a margin has a shallow optimum short of a straight line" = 763,
  "either of two nested terms can do the work" = 478,
  "the penalties of sz have several optima" = 474,
  "gam() stops at a slightly worse optimum" = 282,
  "rounding decides the penalty of ts" = 902,
  "one row is far out, but the data are not separated" = 729,
  "only one margin of an interaction is curved" = 1124,
  "the frozen model hides a second optimum" = 1311
)

for (seed in union(first_seeds(18), hard_models)) {
  test_on_devices(paste("random model", seed, "agrees with gam()"), check_random_model(seed))
}

hard_families <- c(
  "the adjoint's share of the gradient passes through zero" = 371,
  "GCV has a shallow optimum on the way to a better one" = 875,
  "gam() strays from a better optimum" = 174,
  "ML has no penalty, and the t distribution is normal" = 154,
  "there is no optimum within the link's range" = 346,
  "the t distribution's two parameters must move together" = 1556
)

for (seed in union(first_seeds(12), hard_families)) {
  test_on_devices(
    paste("random family and method", seed, "agree with gam()"),
    check_random_family(seed)
  )
}
