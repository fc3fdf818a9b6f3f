core_families <- list(
  gaussian = gaussian(),
  poisson = poisson(),
  gamma = Gamma("log"),
  logit = binomial(),
  probit = binomial("probit"),
  cloglog = binomial("cloglog")
)

draw_response <- function(family, eta) {
  if (is.function(attr(family, "draw"))) {
    return(attr(family, "draw")(eta))
  }
  mu <- family$linkinv(eta)
  n <- length(mu)
  switch(
    family$family,
    gaussian = stats::rnorm(n, mu, 0.5),
    poisson = stats::rpois(n, mu),
    Gamma = stats::rgamma(n, 4, 4 / mu),
    binomial = stats::rbinom(n, 1, mu)
  )
}

# Every smooth covariate has a curved effect, so that no smoothing parameter is infinite.
simulate_data <- function(n, family = gaussian(), seed = 1) {
  withr::local_seed(seed)
  d <- data.frame(
    x = stats::runif(n),
    z = stats::runif(n),
    u = stats::rbeta(n, 2, 4),
    v = stats::runif(n),
    f = factor(sample(rep_len(c("a", "b", "c"), n))),
    g = factor(sample(rep_len(letters[1:9], n))),
    w = sample(1:3, n, replace = TRUE),
    o = stats::rnorm(n, 0, 0.2)
  )
  eta <- sin(2 * pi * d$x) +
    1.5 * exp(-20 * (d$z - 0.4)^2) +
    0.6 * cos(7 * d$u) +
    0.6 * cos(2 * pi * d$v) +
    0.3 * (d$f == "b") +
    0.3 * sin(as.integer(d$g)) -
    0.8
  d$y <- draw_response(family, 0.8 * eta)
  d
}

# In units of log-likelihood.
criterion_excess <- function(fit, reference) {
  unit <- switch(
    reference$method,
    GCV = reference$gcv.ubre,
    UBRE = reference$sig2,
    length(fit$y) / 2
  )
  unname((fit$gcv.ubre - reference$gcv.ubre) / unit * length(fit$y) / 2)
}

# gam() on the same call, converged far more tightly than by default.
reference_fit <- function(fit, envir = parent.frame()) {
  # tw() needs mgcv on the search path.
  withr::local_package("mgcv")
  call <- fit$call
  call[[1]] <- quote(mgcv::gam)
  call$method <- call$method %||% "REML"
  call$control <- list(
    epsilon = 1e-11,
    maxit = 50,
    mgcv.tol = 1e-12,
    newton = list(conv.tol = 1e-10)
  )
  attempt <- function(...) {
    call[...names()] <- list(...)
    tryCatch(suppressWarnings(eval(call, envir)), error = identity)
  }
  falls_short <- function(reference) {
    length(fit$sp) > 0 && (inherits(reference, "error") || criterion_excess(fit, reference) < -2e-5)
  }
  # A criterion can have several optima. A lower one counts only if gam() confirms it: by staying
  # there, or if it fails or strays to a worse one, by its value at those smoothing parameters.
  reference <- attempt()
  if (falls_short(reference) && !fit$method %in% c("GCV", "UBRE")) {
    reference <- attempt(in.out = list(sp = fit$sp, scale = fit$reml.scale))
    if (isTRUE(reference[["rank"]] < length(coef(fit)))) {
      return(reference)
    }
  }
  if (falls_short(reference)) {
    reference <- replace(attempt(sp = fit$sp), "sp", list(fit$sp))
  }
  if (inherits(reference, "error")) stop(reference) else reference
}

# The largest difference, as a fraction of the largest expected value.
expect_close <- function(actual, expected, tolerance, label = deparse1(substitute(actual))) {
  actual <- as.numeric(actual)
  expected <- as.numeric(expected)
  comparable <- length(actual) > 0 && identical(is.na(actual), is.na(expected))
  gap <- Inf
  if (comparable) {
    gap <- max(abs(actual - expected), na.rm = TRUE)
  }
  testthat::expect_lte(gap, tolerance * max(abs(expected), 0, na.rm = TRUE), label = label)
}

# Both fits stop with gradients near 1e-6, which leaves differences of about 1e-5.
expect_like_gam <- function(fit, reference = reference_fit(fit, parent.frame()), tolerance = 2e-4) {
  force(reference)
  testthat::expect_identical(names(coef(fit)), names(coef(reference)))
  testthat::expect_identical(names(fit$sp), names(reference$sp))
  # With aliased columns the criterion has a constant that depends on which ones are dropped.
  if (reference$rank == length(coef(reference))) {
    testthat::expect_lte(abs(criterion_excess(fit, reference)), 10 * tolerance)
  }
  for (field in c("linear.predictors", "hat", "sig2", "deviance", "null.deviance")) {
    expect_close(fit[[field]], reference[[field]], tolerance, field)
  }
  expect_close(sum(fit$edf), sum(reference$edf), tolerance, "edf")
  ours <- predict(fit, se.fit = TRUE)
  theirs <- predict(reference, se.fit = TRUE)
  expect_close(ours$fit, theirs$fit, tolerance, "predictions")
  expect_close(ours$se.fit, theirs$se.fit, tolerance, "standard errors")
}

# Before 1.9, mgcv has no "sz" basis and cannot read `pc` in te().
skip_if_mgcv_lacks <- function(formula) {
  if (grepl('"sz"|pc = c', deparse1(formula))) testthat::skip_if_not_installed("mgcv", "1.9.0")
}
