for (name in names(other_families)) {
  test_on_devices(paste("the", name, "family gives gam()'s fit"), {
    make <- other_families[[name]]
    d <- simulate_data(500, make())
    # gam() leaves the prior weights out of scat()'s expected weights.
    d$w <- if (startsWith(name, "scat")) 1 else d$w
    fit <- fastgam(y ~ f + s(x) + s(z, bs = "cr") + offset(o / 10), make(), d, weights = w)
    reference <- reference_fit(fit)
    expect_like_gam(fit, reference)
    expect_identical(describe_family(make())$variant == "tabulated", FALSE)
    expect_identical(fit$family$family, reference$family$family)
    expect_equal(fit$df.null, reference$df.null)
    expect_close(residuals(fit), residuals(reference), 1e-4)
    expect_close(fit$outer.info$hess, reference$outer.info$hess, 1e-4)
    expect_close(summary(fit)$s.table[, 1:3], summary(reference)$s.table[, 1:3], 1e-3)
    expect_close(
      unlist(predict(fit, d[1:9, ], "response", TRUE)),
      unlist(predict(reference, d[1:9, ], "response", TRUE)),
      1e-4
    )
    skip_if_not_installed("mgcv", "1.9.0")
    spread <- function(fit, ...) sqrt(diag(vcov(fit, ...)))
    expect_close(spread(fit, unconditional = TRUE), spread(reference, unconditional = TRUE), 1e-3)
    expect_close(spread(fit, sandwich = TRUE), spread(reference, sandwich = TRUE), 1e-3)
    expect_equal(AIC(fit), AIC(reference), tolerance = 1e-5)
  })
}

# A few rows of a family's own data, with eta near but not at their fit.
sample_rows <- function(family) {
  y <- withr::with_seed(2, draw_response(family, seq(-2, 2, length.out = 13)))
  list(y = y, eta = family$linkfun(mean(y) * seq(0.7, 1.3, length.out = 13)))
}

expect_slopes <- function(exact, above, below, step, label) {
  # Differencing loses about 1e-11 of the value, and truncation 1e-7 of the slope.
  allowed <- 1e-5 * abs(exact) + 1e-11 * (1 + abs(above)) / step
  testthat::expect_lte(max(abs((above - below) / (2 * step) - exact) / allowed), 1, label = label)
}

test_that("each derivative in eta is the slope of the one before", {
  on_every_kernel(function() {
    for (make in other_families) {
      rows <- sample_rows(make())
      step <- 5e-6 * pmax(abs(rows$eta), 0.01)
      at <- function(k) row_derivatives(make(), rows$y, rows$eta + k * step)
      expect_slopes(at(0)[, -1], at(1)[, -5], at(-1)[, -5], step, family_label(make()))
      at <- function(k) {
        in_session(function(session) {
          detail_rows(session, describe_family(make()), rows$y, rows$eta + k * step)
        })
      }
      if (make()$family != "Beta regression") {
        expect_slopes(at(0)$fisher1, at(1)$w_fisher, at(-1)$w_fisher, step, family_label(make()))
      }
    }
  })
})

test_that("the derivatives in theta and in the scale are slopes too", {
  on_every_kernel(function() {
    for (name in c("nb", "nb_sqrt", "tw", "betar", "betar_cloglog", "scat", "scat_log", "ocat")) {
      family <- describe_family(other_families[[name]]())
      rows <- sample_rows(other_families[[name]]())
      count <- length(family$theta)
      in_session(function(session) {
        margins <- new_margins()
        add_margin(margins, stored_margin())
        data <- list(family = family, y = as.double(rows$y), offset = rows$eta, prior = 1:13 / 5)
        engine <- open_engine(session, 13, margins, data)
        at <- function(nudge) {
          theta <- seq(0.3, -0.2, length.out = count) + nudge[-1]
          run <- function(mode, ...) {
            run_pass(engine, mode, list(1L), cbind(0), diag(1), theta = theta, in_theta = TRUE, ...)
          }
          c(
            run("newton", gram = TRUE),
            list(
              adjoint = run("adjoint")$sums,
              ls = run("saturated", scale = 0.7 * exp(nudge[1]))$sums
            )
          )
        }
        here <- at(numeric(count + 1))
        second <- matrix(0, count, count)
        second[upper.tri(second, TRUE)] <- here$sums[-seq_len(3 + count)]
        second <- second + t(second) - diag(diag(second), count)
        for (j in 0:count) {
          exact <- if (j == 0) {
            here$ls[c(2:3, 2 + 3 * seq_len(count))]
          } else {
            c(
              here$sums[3 + j],
              second[, j],
              here$scores[1 + j],
              here$adjoint[j],
              here$ls[3 * j + c(1, 3)]
            )
          }
          values <- function(step) {
            found <- at(step * (0:count == j))
            if (j == 0) {
              return(found$ls[c(1:2, 1 + 3 * seq_len(count))])
            }
            c(
              found$sums[c(1, 3 + seq_len(count))],
              found$scores[1],
              found$gram,
              found$ls[c(1, 3 * j + 1)]
            )
          }
          expect_slopes(exact, values(1e-4), values(-1e-4), 1e-4, paste(name, j))
        }
      })
    }
  })
})

test_that("the Tweedie series is right for any power, scale and response", {
  grid <- expand.grid(
    y = c(0, 1e-6, 0.03, 1, 7.7, 300, 1e5),
    p = c(1.02, 1.3, 1.7, 1.98),
    scale = c(0.02, 1, 30)
  )
  on_every_kernel(function() {
    found <- in_session(function(session) {
      unlist(.mapply(
        function(y, p, scale) {
          rows <- list(family = describe_family(Tweedie(p)), y = y)
          run_pass(open_engine(session, 1, new_margins(), rows), "saturated", scale = scale)$sums[1]
        },
        grid,
        NULL
      ))
    })
    expected <- unlist(.mapply(
      function(y, p, scale) {
        lambda <- y^(2 - p) / (scale * (2 - p))
        j <- max(1, round(lambda - 12 * sqrt(lambda))):round(lambda + 12 * sqrt(lambda) + 30)
        terms <- dpois(j, lambda, TRUE) +
          dgamma(y, j * (2 - p) / (p - 1), scale = scale * (p - 1) * y^(p - 1), log = TRUE)
        if (y == 0) 0 else max(terms) + log(sum(exp(terms - max(terms))))
      },
      grid[grid$y > 0, ],
      NULL
    ))
    expect_lt(max(abs(found[grid$y > 0] - expected) / (1 + abs(expected))), 1e-10)
    expect_true(all(found[grid$y == 0] == 0))
  })
})

test_on_devices("large fits, which start on a subsample, reach the same optimum", {
  for (name in c("nb", "tw", "scat", "ocat", "gamma_inverse")) {
    make <- other_families[[name]]
    d <- simulate_data(61000, make())
    fit <- function() fastgam(y ~ s(x, bs = "cr") + s(z, bs = "cr", k = 6), make(), d)
    quick <- fit()
    plain <- with_replaced("subsample_stride", function(...) 1, fit())
    expect_close(quick$linear.predictors, plain$linear.predictors, 1e-5, name)
    expect_close(AIC(quick) - AIC(plain) + 1, 1, 0.05, name)
  }
})

test_on_devices("the units of the response do not matter", {
  for (name in c("scat", "gamma_inverse", "gamma_identity", "gaussian_inverse", "tw")) {
    make <- other_families[[name]]
    d <- simulate_data(400, make())
    unit <- fitted(fastgam(y ~ s(x) + s(z), make(), d))
    for (factor in c(1e-6, 1e7)) {
      scaled <- fastgam(I(y * factor) ~ s(x) + s(z), make(), d)
      # The restricted likelihood of tw() itself depends a little on the units.
      expect_close(fitted(scaled) / factor, unit, if (name == "tw") 0.02 else 1e-4, name)
    }
  }
})

test_on_devices("a theta at infinity converges", {
  d <- simulate_data(800, binomial())
  d$y <- withr::with_seed(1, rbinom(800, 8, plogis(sin(6 * d$x) - 1)))
  expect_no_warning(fit <- fastgam(y ~ s(x), nb(), d))
  expect_close(fitted(fit), fitted(fastgam(y ~ s(x), poisson(), d)), 1e-5)
  d$y <- sin(6 * d$x) + d$v
  expect_no_warning(fit <- fastgam(y ~ s(x), scat(), d))
  expect_match(fit$family$family, "Inf")
  expect_close(fitted(fit), fitted(fastgam(y ~ s(x), gaussian(), d)), 1e-4)
})

test_on_devices("steps stay inside the range of the link", {
  d <- simulate_data(300)
  d$y <- withr::with_seed(4, rgamma(300, 0.7, 0.7 * (0.05 + 4 * d$x^2)))
  fit <- fastgam(y ~ s(x), Gamma(), d)
  expect_true(fit$converged)
  expect_like_gam(fit, tolerance = 1e-3)

  d$y <- withr::with_seed(4, rpois(300, pmax(0, 9 * d$x - 3)))
  expect_warning(
    fit <- fastgam(y ~ x, poisson("identity"), d),
    "edge",
    class = "fastgam_warning_convergence"
  )
  expect_true(fit$boundary && !fit$converged && all(fitted(fit) >= 0))
  # The best line that stays above zero passes through it at the least x.
  slope <- sum(d$y) / sum(d$x - min(d$x))
  expect_close(fitted(fit), slope * (d$x - min(d$x)), 1e-4)
})

test_on_devices("outliers, which have negative weights, do not stop scat()", {
  d <- simulate_data(200)
  d$y[1:30] <- d$y[1:30] + withr::with_seed(1, rcauchy(30, 0, 300))
  expect_like_gam(fastgam(y ~ s(x) + s(z), scat(), d), tolerance = 1e-3)
})

test_that("a fit has its own theta, and an ordered factor is an ordinal response", {
  family <- nb()
  fit <- fastgam(y ~ s(x), family, simulate_data(300, other_families$nb()))
  expect_identical(family$getTheta(), 0)
  expect_false(fit$family$getTheta() == 0)
  expect_identical(describe_family(fit$family)$variant, "composed")

  d <- simulate_data(300, other_families$ocat())
  expect_identical(
    coef(fastgam(ordered(y) ~ s(x), ocat(R = 5), d)),
    coef(fastgam(y ~ s(x), ocat(R = 5), d))
  )
  expect_identical(dim(predict(fastgam(y ~ s(x), ocat(R = 5), d), d[1:3, ], "response")), c(3L, 5L))
})

test_on_devices("any other family is evaluated by its own functions", {
  shifted <- make.link("log")
  shifted[c("linkfun", "linkinv", "mu.eta")] <- list(
    function(mu) log(expm1(mu)),
    function(eta) log1p(exp(eta)),
    plogis
  )
  softplus <- Gamma(shifted)
  softplus[c("d2link", "d3link", "d4link")] <- list(
    function(mu) -exp(mu) / expm1(mu)^2,
    function(mu) exp(mu) * (1 + exp(mu)) / expm1(mu)^3,
    function(mu) -exp(mu) * (1 + 4 * exp(mu) + exp(2 * mu)) / expm1(mu)^4
  )
  softplus$canonical <- "none"
  # It still calls its link "log".
  expect_identical(describe_family(softplus)$variant, "tabulated")
  d <- simulate_data(400, Gamma("log"))
  for (method in c("REML", "GCV.Cp")) {
    fit <- fastgam(y ~ s(x) + s(z) + offset(o), softplus, d, weights = w, method = method)
    expect_like_gam(fit)
  }

  d$y <- withr::with_seed(
    1,
    rbinom(400, 1, plogis(1 + 2 * sin(6 * d$x))) * rpois(400, exp(1 + sin(6 * d$x)))
  )
  fit <- fastgam(y ~ s(x), mgcv::ziP(), d)
  reference <- reference_fit(fit)
  expect_like_gam(fit, reference)
  expect_close(fit$family$getTheta(), reference$family$getTheta(), 1e-4)
  expect_close(predict(fit, type = "response"), predict(reference, type = "response"), 1e-4)
  expect_close(AIC(fit), AIC(reference), 1e-5)
})

test_on_devices("chunks of a tabulated family add up to the built-in fit", {
  d <- simulate_data(70001, binomial("probit"))
  renamed <- binomial("probit")
  renamed$link <- "normit"
  fit <- function(family) fastgam(y ~ f + s(x, bs = "cr"), family, d, weights = w - 1)
  expect_close(fit(renamed)$linear.predictors, fit(binomial("probit"))$linear.predictors, 1e-6)

  renamed$mu.eta <- function(eta) if (length(eta) > 1) stop("no good") else 1
  expect_error(fit(renamed), "no good", class = "fastgam_error_family")
})

test_that("a saved fit holds nothing of the workspace in which its family was made", {
  d <- simulate_data(200, other_families$nb())
  sizes <- function() {
    secret <- numeric(1e6)
    size <- function(fit) length(serialize(fit, NULL))
    c(
      size(fastgam(y ~ s(x), nb(link = sqrt), d)),
      size(fastgam(y ~ s(x), poisson(link = sqrt), d)),
      size(fastgam(y ~ s(x), quasi(log, mu), d)),
      size(fastgam(y ~ s(x), written_families$poisson, d))
    )
  }
  expect_lt(max(sizes()), 1e6)
})
