test_on_devices("the rigid model without smooths is optim()'s", {
  d <- joint_data(1500, "slope")
  fit <- fastgam(list(y ~ x, ~z), marginal_slope(~prs), d)
  loss <- function(beta) {
    b <- beta[3] + beta[4] * d$z
    -sum(pnorm(
      (2 * d$y - 1) * ((beta[1] + beta[2] * d$x) * sqrt(1 + b^2) + b * d$prs),
      log.p = TRUE
    ))
  }
  found <- optim(numeric(4), loss, method = "BFGS", control = list(reltol = 1e-15), hessian = TRUE)
  expect_close(coef(fit), found$par, 1e-5)
  expect_close(vcov(fit), solve(found$hessian), 1e-4)
  expect_close(AIC(fit), 2 * found$value + 8, 1e-9)
})

test_that("the flexible risk is that of independent quadrature, and averages to pnorm(q)", {
  grid <- expand.grid(q = c(-3, -0.7, 0, 2), b = c(-0.8, 0, 0.3, 1), z = c(-6, -1.2, 0.4, 2.5))
  nodes <- seq(-9, 9, by = 0.01)
  for (family in list(flex_family(), flex_family(6, 0), flex_family(0, 4))) {
    curves <- lapply(c(warp = "warp", deviation = "deviation"), deviation_curve, family = family)
    expected <- unlist(.mapply(independent_probit, grid, curves))
    on_every_kernel(function() {
      risk <- function(q, b, z) {
        in_session(function(session) conditional_risk(family, cbind(q, b), z, FALSE, session)$risk)
      }
      # The 57 nodes leave an error of up to 1e-5 in the intercept.
      expect_lt(max(abs(qnorm(risk(grid$q, grid$b, grid$z)) - expected)[abs(expected) < 6]), 2e-5)
      for (q in c(-6, -1, 2)) {
        averaged <- sum(risk(rep(q, length(nodes)), 0.7, nodes) * dnorm(nodes)) * 0.01
        expect_close(averaged, pnorm(q), if (q == -6) 1e-3 else 1e-5)
      }
    })
  }
})

simulate_slope <- function(n, family, seed) {
  withr::local_seed(seed)
  d <- data.frame(x = runif(n), prs = rnorm(n))
  d$q <- -0.4 + 0.7 * sin(2 * pi * d$x)
  d$b <- 0.3 + d$x^2
  d$risk <- with_session("cpu", 2, fastgam_control(), function(session) {
    conditional_risk(family, cbind(d$q, d$b), d$prs, FALSE, session)$risk
  })
  cbind(d, y = rbinom(n, 1, d$risk))
}

test_that("simulated truths are recovered with near-nominal coverage", {
  for (truth in list(marginal_slope(~prs), flex_family())) {
    family <- marginal_slope(~prs, truth$sizes[[1]], truth$sizes[[2]])
    covered <- vapply(
      1:12,
      function(seed) {
        d <- simulate_slope(6000, truth, seed)
        fit <- fastgam(
          list(y ~ s(x, bs = "cr"), ~ s(x, bs = "cr", k = 6)),
          family,
          d,
          device = "cpu"
        )
        share <- function(type, truth) {
          found <- predict(fit, d[1:300, ], type, TRUE, unconditional = TRUE)
          colMeans(as.matrix(abs(found$fit - truth) < 1.96 * found$se.fit))
        }
        with(
          d[1:300, ],
          c(share("link", cbind(q, b)), share("response", risk), share("marginal", pnorm(q)))
        )
      },
      numeric(4)
    )
    # The mean of 12 data sets has a standard error of about 0.025.
    expect_gt(min(rowMeans(covered)), 0.87)
    expect_lt(max(rowMeans(covered)), 1)
  }
})

test_on_devices("the flexible fit minimises its criterion, and shows its deviations", {
  d <- simulate_slope(if (getOption("fastgam.device") == "cpu") 20000 else 3000, flex_family(), 1)
  formulas <- list(y ~ s(x, bs = "cr"), ~x)
  family <- marginal_slope(~prs, 5, 5)
  fit <- fastgam(formulas, family, d)
  expect_true(fit$converged)
  expect_identical(rownames(summary(fit)$s.table), c("s(x)", "warp(prs)", "deviation(index)"))
  for (j in 1:3) {
    at <- function(step) fastgam(formulas, family, d, sp = fit$sp * exp(step * (1:3 == j)))$gcv.ubre
    expect_lt(abs(at(0.02) - at(-0.02)) / 0.04, 2e-3)
  }

  grid <- seq(-5, 5, by = 0.01)
  for (name in c("warp", "deviation")) {
    expect_gt(min(diff(grid + deviation_curve(fit$family, name)(grid))), 0)
  }
  warp <- deviation_curve(fit$family, "warp")(grid)
  expect_lt(max(abs(crossprod(cbind(1, grid), warp * dnorm(grid) * 0.01))), 1e-3)
  withr::local_pdf(NULL)
  panels <- plot(fit)
  expect_close(panels[[2]]$fit, deviation_curve(fit$family, "warp")(panels[[2]]$x), 1e-12)
  expect_close(panels[[3]]$fit, deviation_curve(fit$family, "deviation")(panels[[3]]$x), 1e-12)
})

test_on_devices("predictions have delta-method errors, and only the risk needs the score", {
  d <- simulate_slope(2000, flex_family(), 2)
  fit <- fastgam(list(y ~ s(x, k = 5), ~x), marginal_slope(~ scale(prs), 3, 3), d)
  found <- predict(fit, d[1:5, ], "response", TRUE)
  expect_close(found$fit, fitted(fit)[1:5], 1e-10)
  gradient <- vapply(
    seq_along(coef(fit)),
    function(j) {
      fit$coefficients[j] <- fit$coefficients[j] + 1e-6
      (predict(fit, d[1:5, ], "response") - found$fit) / 1e-6
    },
    numeric(5)
  )
  expect_close(found$se.fit, sqrt(rowSums((gradient %*% fit$Vp) * gradient)), 1e-4)

  link <- predict(fit, data.frame(x = 0.3))
  expect_identical(colnames(link), c("q", "b"))
  expect_close(predict(fit, data.frame(x = 0.3), "marginal"), pnorm(link[1]), 1e-12)
  expect_error(
    predict(fit, data.frame(x = 0.3), "response"),
    "`prs`",
    class = "fastgam_error_newdata"
  )
  expect_identical(predict(unserialize(serialize(fit, NULL)), d[1:5, ], "response", TRUE), found)
})

test_on_devices("a truth that is not monotone still gives a monotone, converged fit", {
  d <- simulate_slope(3000, marginal_slope(~prs), 3)
  d$y <- withr::with_seed(1, rbinom(3000, 1, pnorm(d$q + 0.5 * d$prs + 0.9 * sin(2 * d$prs))))
  fit <- fastgam(list(y ~ s(x, k = 6), ~1), marginal_slope(~prs, warp = 10), d)
  expect_true(fit$converged)
  expect_gt(
    min(diff(predict(fit, data.frame(x = 0.5, prs = seq(-3, 3, by = 0.05)), "response"))),
    0
  )
})

test_that("vis.gam() draws the predictors of a flexible fit", {
  withr::local_pdf(NULL)
  d <- joint_data(1000, "slope")
  fit <- fastgam(list(y ~ s(x), ~ s(z)), marginal_slope(~prs, 6, 5), d)
  # mgcv warns about its own colour matrix.
  expect_no_error(suppressWarnings(vis.gam(fit)))
  expect_error(vis.gam(fit, type = "response"), class = "fastgam_error_unsupported")
  for (new in list(d[1:20, ], d[1:20, c("x", "z", "prs")])) {
    expect_equal(
      mgcv::predict.gam(fit, new, se.fit = TRUE),
      predict(fit, new, se.fit = TRUE),
      ignore_attr = TRUE
    )
  }
})

test_that("a score that is not standard normal, and other faults, are named", {
  d <- joint_data(4000, "slope")
  refused <- function(class, message, family, formula = list(y ~ x, ~1)) {
    expect_error(fastgam(formula, family, d), message, class = paste0("fastgam_error_", class))
  }
  refused("score", "mean 3.*scale", marginal_slope(~ I(prs + 3)))
  refused("score", "scale", marginal_slope(~ I(2 * prs)))
  refused("score", "another shape.*qnorm", marginal_slope(~ scale(exp(prs))))
  refused("data", "`f` must be a numeric", marginal_slope(~f))
  refused("response", "between 0 and 1", marginal_slope(~prs), list(w ~ x, ~1))
  refused("formula", "same curve", marginal_slope(~prs, 4, 4), list(y ~ 1, ~1))
  expect_error(marginal_slope("prs"), "`score`", class = "fastgam_error_argument")
  expect_error(marginal_slope(~prs, warp = 26), "`warp`", class = "fastgam_error_argument")
})

test_on_devices("a flexible fit that reaches its optimum says so", {
  withr::local_seed(1)
  n <- 20000
  d <- data.frame(age = runif(n), pc1 = rbeta(n, 3, 3), prs = rnorm(n))
  slope <- 0.5 + 0.3 * sin(5 * d$pc1)
  index <- (0.7 * sin(2 * pi * d$age) - 1) * sqrt(1 + slope^2)
  d$y <- rbinom(n, 1, pnorm(index + slope * (d$prs + 0.15 * sin(1.5 * d$prs))))
  fit <- fastgam(list(y ~ s(age, k = 14), ~ s(pc1, k = 12)), marginal_slope(~prs, 10, 8), d)
  expect_true(fit$converged)
  expect_lt(max(abs(fit$outer.info$grad)), 1e-4)
})

test_on_devices("a flexible fit converges where its splines press on the barrier", {
  for (seed in c(10, 26)) {
    withr::local_seed(seed)
    d <- data.frame(x = runif(400), z = runif(400), prs = rnorm(400), w = rexp(400))
    score <- d$prs + (seed == 10) * sin(2 * d$prs)
    d$y <- as.numeric(sin(5 * d$x) + 1.1 * rnorm(400) + score / 2 > 0)
    family <- marginal_slope(~prs, 3 + seed %% 3, 5)
    expect_true(fastgam(list(y ~ s(x), ~1), family, d, weights = w)$converged)
  }
})
