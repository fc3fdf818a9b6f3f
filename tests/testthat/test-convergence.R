separable_data <- function(n = 400) {
  withr::local_seed(1)
  d <- simulate_data(n, binomial())
  d$id <- gl(n / 4, 4)
  d$prs <- rnorm(n)
  d
}

# Each takes the formula and the data of a binary response.
kinds_of_fit <- list(
  single = function(formula, d, ...) fastgam(formula, binomial(), d, ...),
  quasi = function(formula, d, ...) fastgam(formula, quasibinomial(), d, ...),
  custom = function(formula, d, ...) {
    family <- custom_family("logit", ~ plogis((2 * y - 1) * eta, log.p = TRUE), ~ plogis(eta))
    fastgam(formula, family, d, ...)
  },
  multinom = function(formula, d, ...) fastgam(list(formula), multinom(1), d, ...),
  slope = function(formula, d, ...) fastgam(list(formula, ~1), marginal_slope(~prs), d, ...),
  shards = function(formula, d, ...) fastgam(formula, binomial(), split(d, d$v > 0.5), ...),
  levels = function(formula, d, control = list()) {
    control[c("eliminate_from", "dense_up_to")] <- 20
    fastgam(update(formula, ~ . + s(id, bs = "re")), binomial(), d, control = control)
  }
)

expect_flagged <- function(code, class, words) {
  testthat::expect_warning(fit <- code, class = paste0("fastgam_warning_", class))
  testthat::expect_false(fit$converged)
  testthat::expect_identical(fit$separated, class == "separation")
  testthat::expect_false(identical(fit$outer.info$conv, "full convergence"))
  for (shown in suppressWarnings(list(fit, summary(fit), anova(fit), anova(fit, fit)))) {
    testthat::expect_output(print(shown), words)
  }
}

for (kind in names(kinds_of_fit)) {
  test_on_devices(paste("separation and failure to converge show in a fit:", kind), {
    fit <- kinds_of_fit[[kind]]
    d <- separable_data()
    expect_flagged(
      fit(y ~ s(x) + s(z), d, control = list(max_iterations = 1)),
      "convergence",
      "has not converged"
    )
    # In one level, by a line, and by a curve.
    for (response in list(d$y * (d$f != "a"), d$x > 0.5, abs(d$x - 0.5) < 0.2)) {
      separated <- replace(d, "y", list(as.double(response)))
      expect_flagged(fit(y ~ f + s(x), separated), "separation", "are separated")
    }

    expect_no_warning(sound <- fit(y ~ f + s(x), d))
    expect_true(sound$converged)
    expect_s3_class(summary(sound), "summary.gam", exact = TRUE)
    expect_identical(capture.output(sound), capture.output(mgcv::print.gam(sound)))
  })
}

# Three levels have no events. For an even `seed`, the reference level is one of them.
eventless_data <- function(family, seed, n = 4000) {
  withr::local_seed(seed)
  empty <- c(1 + seed %% 2, 9, 12)
  d <- data.frame(x = runif(n), z = rlnorm(n), f = factor(sample(12, n, TRUE, 1 / (1:12))))
  d$y <- rbinom(n, 1, family$linkinv(sin(4 * d$x) / 2 + 0.3 * log1p(d$z) - 3)) * !d$f %in% empty
  d$eventful <- as.double(ave(d$y, d$f) > 0)
  d$id <- gl(n / 100, 100)
  d
}

# In the limit the rows of those levels have no say.
expect_limit <- function(fit, d) {
  testthat::expect_warning(separated <- fit(d), class = "fastgam_warning_separation")
  limit <- predict(fit(d, weights = d$eventful), d, se.fit = TRUE)
  distance <- abs(predict(separated, d) - limit$fit) / limit$se.fit
  testthat::expect_lt(max(distance[d$eventful > 0]), 2e-3)
}

test_on_devices("levels without events leave the rest of the fit at its optimum", {
  for (family in list(poisson(), binomial("cloglog"), nb())) {
    for (seed in c(13, 16, 19, 21, 24)) {
      fit <- function(d, ...) do.call(fastgam, list(y ~ f + s(x) + s(z), family, d, ...))
      expect_limit(fit, eventless_data(family, seed))
    }
  }
  for (kind in kinds_of_fit[c("custom", "multinom")]) {
    fit <- function(d, ...) do.call(kind, list(y ~ f + s(x) + s(z), d, ...))
    expect_limit(fit, eventless_data(binomial(), 19))
  }
  fit <- function(d, ...) {
    formula <- y ~ f + s(x) + s(z) + s(id, bs = "re")
    do.call(fastgam, list(formula, binomial(), d, control = list(eliminate_from = 20), ...))
  }
  expect_limit(fit, eventless_data(binomial(), 19))
})

test_on_devices("a level with one ordered category is separated", {
  d <- simulate_data(400, other_families$ocat())
  d$y[d$f == "a"] <- 1
  expect_flagged(fastgam(y ~ f + s(x), ocat(R = 5), d), "separation", "are separated")
})

test_on_devices("so is one without successes, in a family that R evaluates", {
  d <- separable_data()
  d$y[d$f == "a"] <- 0
  family <- replace(binomial(), "family", "binary")
  expect_flagged(fastgam(y ~ f + s(x), family, d), "separation", "are separated")
})

test_on_devices("an outlier, or a response in large units, is not separation", {
  d <- separable_data()
  d[1, c("x", "y")] <- c(1e4, 0)
  expect_no_warning(fit <- fastgam(y ~ x + s(z), binomial(), d))
  expect_like_gam(fit)

  d <- simulate_data(400)
  d$y <- 1e4 * d$y
  levels(d$f)[4] <- "alone"
  d$f[1] <- "alone"
  wide <- custom_family("wide", ~ dnorm(y, eta, 5000, log = TRUE), ~eta)
  expect_no_warning(fastgam(y ~ f + s(x), wide, d))
})

test_on_devices("nor is an outlier in a model with several linear predictors", {
  d <- separable_data()
  d[1, c("x", "y")] <- c(1e5, 0)
  for (kind in c("multinom", "slope")) {
    expect_no_warning(fit <- kinds_of_fit[[kind]](y ~ x + s(z), d))
    expect_false(fit$separated)
  }
})

test_on_devices("the cauchit link tells a steep curve from separation", {
  d <- with_seed(1, data.frame(x = runif(1e5)))
  d$y <- with_seed(2, rbinom(1e5, 1, plogis(40 * (d$x - 0.5))))
  expect_no_warning(steep <- fastgam(y ~ s(x), binomial("cauchit"), d))
  expect_false(steep$separated)

  d <- separable_data()
  for (response in list(d$y * (d$f != "a"), d$x > 0.5, abs(d$x - 0.5) < 0.2)) {
    d$y <- as.double(response)
    expect_flagged(fastgam(y ~ f + s(x), binomial("cauchit"), d), "separation", "are separated")
  }
})

test_on_devices("a fit that an absurd outlier holds back has not converged", {
  d <- with_seed(1, data.frame(x = runif(500), z = runif(500)))
  d$y <- with_seed(2, rbinom(500, 1, plogis(4 * d$x - 2)))
  d[1, c("x", "y")] <- c(-1e9, 0)
  expect_flagged(fastgam(y ~ x + s(z), binomial(), d), "convergence", "has not converged")
})
