one <- y ~ s(x, k = 8)
two <- y ~ s(x, k = 8) + s(z, k = 8)
three <- y ~ s(x, k = 6) + s(z, k = 6) + s(u, k = 6)
line <- quote(x - 0.5)
wave <- quote(sin(6 * x))
waves <- quote(sin(6 * x) + 3 * (z - 0.5)^2)

expect_covariance <- function(covariance) {
  values <- eigen(covariance, symmetric = TRUE, only.values = TRUE)$values
  testthat::expect_identical(c(covariance), c(t(covariance)))
  testthat::expect_gte(min(values), -1e-12 * max(values))
}

expect_same_errors <- function(fit, actual, expected, tolerance) {
  ratios <- fitted_errors(fit, actual) / fitted_errors(fit, expected)
  testthat::expect_lt(max(abs(ratios - 1)), tolerance)
}

frozen_fit <- function(fit, work) in_session(function(session) work(freeze_saved_fit(fit, session)))

test_that("standard errors match brute-force integration", {
  cases <- list(
    list(one, gaussian(), wave),
    list(one, gaussian(), line),
    list(one, gaussian(), line, select = TRUE),
    list(y ~ te(x, z, k = 4), gaussian(), quote(sin(5 * x) * z)),
    list(three, gaussian(), quote(x - z + u)),
    list(one, binomial(), line),
    list(one, poisson(), wave),
    list(two, Gamma("log"), wave),
    list(two, binomial("probit"), waves),
    list(three, binomial(), waves)
  )
  for (case in cases) {
    d <- cubature_data(case[[3]], case[[2]])
    fit <- fastgam(case[[1]], case[[2]], d, select = isTRUE(case$select))
    covariance <- cubature_covariance(fit)
    expected <- brute_force_errors(fit, attr(covariance, "nodes"), c(61, 21, 15)[length(fit$sp)])
    limit <- if (fit$family$family == "gaussian") 0.01 else 0.03
    expect_lt(max(abs(fitted_errors(fit, covariance) / expected - 1)), limit)
    expect_covariance(covariance)
  }
})

test_that("penalties that cannot be diagonal together are integrated too", {
  d <- cubature_data(waves, gaussian())
  penalties <- withr::with_seed(1, replicate(3, crossprod(matrix(rnorm(24), 4)), simplify = FALSE))
  d$basis <- cbind(poly(d$x, 4), poly(d$z, 2))
  fit <- fastgam(y ~ basis, data = d, paraPen = list(basis = penalties))
  frozen_fit(fit, function(frozen) {
    expect_length(frozen$model$coupled, 6)
    # The profile along an axis is the criterion itself.
    rho <- pmin(frozen$rho, 0)
    grid <- rho[2] + c(-3, 0, 4)
    profile <- axis_posterior(frozen, rho, 2, penalty_axis(2, frozen$model), -9)(grid)
    direct <- log_prior(grid, -9) - frozen_criteria(frozen, cbind(rho[1], grid, rho[3]))
    expect_equal(diff(profile), diff(direct), tolerance = 1e-8)
  })
  expect_same_errors(fit, cubature_covariance(fit), cubature_covariance(fit, 2003), 0.01)
})

# gam() at each of the sigma points, mixed in plain R: the covariance of the linear predictors.
mix_of_gams <- function(fit, log_sp, weights, envir = parent.frame()) {
  withr::local_package("mgcv")
  call <- fit$call
  call[[1]] <- quote(mgcv::gam)
  call$method <- "REML"
  call$control <- list(epsilon = 1e-13, maxit = 200)
  fits <- apply(log_sp, 1, simplify = FALSE, function(rho) {
    given <- eval(call$sp, envir) %||% rep(-1, length(rho))
    call$sp <- replace(given, given < 0, exp(rho))
    eval(call, envir)
  })
  weights <- prop.table(weights)
  total <- Reduce(`+`, Map(function(gam, w) w * fit$sig2 / gam$sig2 * gam$Vp, fits, weights)) +
    cov.wt(t(sapply(fits, coef)), weights, method = "ML")$cov
  of_predictors(fits[[1]], total)
}

# Some bases are determined only up to signs.
of_predictors <- function(fit, covariance) {
  x <- predict(fit, type = "lpmatrix")
  x %*% tcrossprod(covariance, x)
}

expect_like_gams <- function(fit, envir = parent.frame()) {
  centre <- pmin(log(fit$sp), 5)
  log_sp <- t(centre + withr::with_seed(1, matrix(rnorm(3 * length(centre), 0, 2), ncol = 3)))
  found <- cubature_covariance(fit, log_sp = log_sp, weights = 1:3)
  expect_close(
    of_predictors(fit, found),
    mix_of_gams(fit, log_sp, 1:3, envir),
    1e-6,
    deparse1(fit$formula)
  )
}

test_on_devices("sigma points match gam() for each family", {
  altered <- poisson()
  altered$family <- "another"
  for (family in c(core_families, list(poisson("sqrt")))) {
    d <- simulate_data(400, family)
    d$y <- d$y + 2 * (family$link == "sqrt")
    expect_like_gams(fastgam(y ~ f + s(x) + s(z, bs = "cr"), family, d, weights = w, offset = o))
  }
  d <- simulate_data(400, poisson())
  expect_identical(describe_family(altered)$variant, "tabulated")
  fit <- fastgam(y ~ s(x) + s(z), altered, d)
  fit$call$family <- quote(poisson())
  expect_like_gams(fit)
})

test_that("sigma points match gam() for each kind of term", {
  d <- simulate_data(400, poisson())
  d$ranked <- as.ordered(d$f)
  d$lags <- cbind(d$x, d$z, d$v)
  formulas <- list(
    y ~ te(x, z, k = 4) + s(g, bs = "re"),
    y ~ f + s(x, by = f, k = 5) + s(z, by = u, k = 5),
    y ~ f + s(x, k = 5) + s(x, by = ranked, k = 5) + s(z, by = ranked, k = 5),
    y ~ s(x, id = 1) + s(z, id = 1) + s(u, fx = TRUE, k = 4),
    y ~ s(x, k = 5) + s(x, z, k = 12),
    # Rounding decides how a null space of two dimensions is split between penalties.
    y ~ s(x, f, bs = "fs", k = 5, xt = list(bs = "cc")),
    y ~ t2(x, z, k = 4),
    y ~ f + t2(x, z, k = 3, by = f, id = 1),
    y ~ t2(x, g, bs = c("cr", "re"), k = 4) - 1,
    y ~ s(x, z, bs = "ad", k = 6, m = 3),
    y ~ s(lags, k = 6) + offset(o)
  )
  for (formula in formulas) {
    expect_like_gams(fastgam(formula, poisson(), d))
  }
  expect_like_gams(fastgam(y ~ t2(x, z, k = 4) + s(u, k = 5), poisson(), d, select = TRUE))
  expect_like_gams(fastgam(y ~ s(x) + s(z) + s(u), poisson(), d, sp = c(-1, 0.3, -1)))
  expect_like_gams(fastgam(y ~ g + s(x), poisson(), d, paraPen = list(g = list(diag(8)))))
  d$failures <- 3
  expect_like_gams(fastgam(cbind(y, failures) ~ s(x), binomial(), d))
})

test_that("one sigma point at the estimate gives Vp, at the fit's theta", {
  d <- simulate_data(400, poisson())
  d$y <- withr::with_seed(1, rnbinom(400, 3, mu = 1 + d$y))
  d$grade <- pmin(d$y, 2) + 1
  d$twice <- 2 * d$x
  counts <- custom_family("counts", quote(y * eta - exp(eta) - lfactorial(y)), quote(exp(eta)))
  fits <- list(
    fastgam(y ~ s(x) + s(z), mgcv::nb(), d),
    fastgam(y ~ s(x) + s(z), mgcv::tw(), d),
    fastgam(y ~ s(x) + s(z), mgcv::scat(), d),
    fastgam(y ~ s(x), mgcv::ziP(), d),
    fastgam(grade ~ s(x), mgcv::ocat(R = 3), d),
    fastgam(y ~ s(x), counts, d),
    fastgam(y ~ twice + s(x) + s(z), quasipoisson(), d, method = "GCV.Cp", sp = c(-1, 0))
  )
  for (fit in fits) {
    # The fits themselves stop at a tolerance of 1e-6.
    expect_close(cubature_covariance(fit, log_sp = log(fit$sp)), fit$Vp, 1e-5, fit$family$family)
    within <- update(fit, formula = fit$formula, family = fit$family, covariance = "cubature")
    expect_same_errors(within, within$Vc, cubature_covariance(within), 1e-4)
  }
})

test_on_devices("the fit can hold the covariance, and a saved fit gives the same", {
  d <- cubature_data(waves, binomial())
  plain <- fastgam(two, binomial(), d)
  fit <- fastgam(two, binomial(), d, covariance = "cubature")
  path <- withr::local_tempfile()
  saveRDS(plain, path)
  covariance <- cubature_covariance(readRDS(path))
  expect_close(fit$Vc, covariance, 1e-5)
  expect_identical(dimnames(covariance), dimnames(vcov(fit)))
  expect_equal(fit$cubature, attributes(covariance)[names(fit$cubature)], tolerance = 1e-5)
  expect_identical(dimnames(fit$cubature$nodes), list(NULL, names(fit$sp)))
  expect_equal(sum(fit$cubature$weights), 1)
  expect_equal(unname(vcov(fit, unconditional = TRUE)), fit$Vc)
  expect_equal(
    unname(predict(fit, se.fit = TRUE, unconditional = TRUE)$se.fit),
    fitted_errors(fit, fit$Vc)
  )
  expect_identical(fit[c("coefficients", "Vp")], plain[c("coefficients", "Vp")])
  expect_identical(AIC(fit), AIC(plain))

  # This term is reported in another basis than it is fitted in.
  tensor <- fastgam(y ~ t2(x, z, k = 4), binomial(), d, covariance = "cubature")
  expect_same_errors(tensor, tensor$Vc, cubature_covariance(tensor), 0.01)
})

test_that("models with several linear predictors are integrated too", {
  cases <- list(
    gaulss = list(list(y ~ f + s(x, k = 6), ~ s(z, k = 6) + offset(o)), mgcv::gaulss()),
    gammals = list(list(y ~ s(x, k = 6), ~ s(z, k = 6)), mgcv::gammals()),
    multinom = list(list(y ~ s(x, k = 6), ~ s(z, k = 6), ~v), mgcv::multinom(K = 3)),
    slope = list(list(y ~ s(x, k = 6), ~z), marginal_slope(~prs, warp = 3))
  )
  for (name in names(cases)) {
    d <- joint_data(400, name)
    fit_with <- function(...) fastgam(cases[[name]][[1]], cases[[name]][[2]], d, ...)
    fit <- fit_with(covariance = "cubature")
    expect_covariance(fit$Vc)
    expect_close(cubature_covariance(fit), fit$Vc, 1e-4, name)

    log_sp <- rbind(c(-1, 2), c(3, -2))
    fits <- apply(exp(log_sp), 1, simplify = FALSE, function(sp) {
      fit_with(sp = sp, control = fastgam_control(tolerance = 1e-9))
    })
    expected <- total_covariance(lapply(fits, vcov), sapply(fits, coef))
    expect_close(cubature_covariance(fit, log_sp = log_sp), expected, 1e-6, name)
    partly <- fit_with(sp = c(-1, exp(2)))
    expect_close(cubature_covariance(partly, log_sp = -1), fits[[1]]$Vp, 1e-6, name)
  }
})

test_that("an indefinite observed information does not mislead the rule", {
  skip_if_not_installed("MASS")
  formulas <- list(accel ~ s(times, k = 20, bs = "ad"), ~ s(times))
  fit <- fastgam(formulas, mgcv::gaulss(), MASS::mcycle, covariance = "cubature")
  expect_gte(fit$cubature$ess, 127 / 2)
  expect_covariance(fit$Vc)
})

test_that("eliminating a small factor's levels changes nothing", {
  d <- simulate_data(400, binomial())
  d$group <- factor(rep_len(1:25, 400))
  formula <- y ~ t2(x, z, k = 3) + s(group, bs = "re") + s(u, k = 5)
  fits <- lapply(c(20, 1000), function(from) {
    fastgam(
      formula,
      binomial(),
      d,
      prior_mean = c(`s(group).3` = 1),
      covariance = "cubature",
      control = fastgam_control(eliminate_from = from)
    )
  })
  expect_false(is.null(fits[[1]]$eliminated))
  expect_close(fits[[1]]$Vc, cubature_covariance(fits[[2]]), 1e-4)
  expect_close(fits[[1]]$Vc, cubature_covariance(fits[[1]]), 1e-10)
  at_zero <- lapply(fits, cubature_covariance, log_sp = numeric(5))
  expect_close(at_zero[[1]], at_zero[[2]], 1e-6)
})

test_that("the criterion that chose the fit does not matter", {
  d <- cubature_data(waves, poisson())
  fit <- fastgam(two, poisson(), d, covariance = "cubature")
  for (other in list(update(fit, method = "GCV.Cp"), update(fit, method = "ML", gamma = 1.4))) {
    # The prior's floor follows the estimate a little.
    expect_same_errors(fit, other$Vc, fit$Vc, 0.01)
  }
})

test_that("it does not matter how far a smoothing parameter went towards infinity", {
  fit <- fastgam(two, data = cubature_data(line, gaussian(), seed = 2))
  expect_gt(max(log(fit$sp)), 10)
  further <- replace(fit, "sp", list(fit$sp * ifelse(log(fit$sp) > 10, 1e30, 1)))
  expect_close(cubature_covariance(further), cubature_covariance(fit), 1e-8)

  fit <- fastgam(one, binomial(), cubature_data(wave, binomial()))
  straight <- glm(y ~ x, binomial(), fit$model, epsilon = 1e-14)
  expect_close(
    fitted_errors(fit, cubature_covariance(fit, log_sp = 300)),
    predict(straight, se.fit = TRUE)$se.fit,
    1e-6
  )
})

test_that("nodes are refitted on the evidence, not on the number of rows", {
  refitted <- function(truth) {
    d <- cubature_data(truth, binomial(), n = 4e4)
    fastgam(one, binomial(), d, covariance = "cubature")$cubature$refitted
  }
  expect_false(refitted(wave))
  expect_true(refitted(quote(sin(6 * x) - 7)))
})

test_that("batches and single refits agree", {
  fit <- fastgam(two, binomial("cloglog"), cubature_data(waves, binomial("cloglog")))
  frozen_fit(fit, function(frozen) {
    rule <- c(lattice_rule(profile_posterior(frozen), 149), list(weights = rep(1 / 149, 149)))
    expect_length(node_batches(frozen, 1:149), 2)
    together <- mix_rule(frozen, rule, refit = TRUE, reweigh = TRUE)
    nodes <- frozen_nodes(frozen, rule$nodes)
    alone <- Reduce(function(nodes, m) refit_alone(frozen, nodes, m), 1:149, nodes)
    log_weights <- rule$log_ratios - alone$criteria
    # Weighed nodes stop within 3e-4 of their linear predictors.
    expect_close(together$weights, normalised(log_weights), 1e-3)
    expect_close(together$covariance, node_moments(frozen, alone, log_weights)$covariance, 1e-3)
  })
})

test_that("nodes are added while the effective sample size is poor", {
  d <- cubature_data(quote(3 * exp(-200 * (x - 0.5)^2) * (1 + z)), gaussian(), n = 1000)
  fit <- fastgam(y ~ s(x, z, bs = "ad", k = 10, m = 4), data = d)
  covariance <- cubature_covariance(fit)
  expect_gt(nrow(attr(covariance, "nodes")), 127)
  expect_gte(attr(covariance, "ess"), 127 / 2)
  expect_covariance(covariance)
})

test_that("a lattice takes each value once along each axis", {
  for (count in c(7, 12, 127, 1000)) {
    points <- fold_lattice(korobov_lattice(count, 4))
    expect_true(all(apply(points, 2, sort) == seq_len(count) - 1))
  }
})

test_that("a fit with nothing estimated keeps its covariance", {
  fit <- fastgam(one, data = cubature_data(wave, gaussian()), sp = 1, covariance = "cubature")
  expect_close(cubature_covariance(fit), fit$Vp, 0)
  expect_null(fit$cubature)
})

test_that("threads change nothing", {
  fit <- fastgam(two, binomial(), cubature_data(waves, binomial(), n = 3000))
  expect_identical(cubature_covariance(fit, threads = 1), cubature_covariance(fit, threads = 2))
})

test_that("the GPU matches the CPU", {
  skip_without_gpu()
  for (family in core_families[c("gaussian", "logit", "gamma")]) {
    fit <- fastgam(two, family, cubature_data(waves, family), device = "cpu")
    for (log_sp in list(NULL, rbind(c(-3, 2), c(0, -4), c(9, 1)))) {
      on <- function(device) cubature_covariance(fit, log_sp = log_sp, device = device)
      expect_close(on("cuda"), on("cpu"), 1e-8)
    }
  }
  fit <- fastgam(list(one, ~z), mgcv::gaulss(), cubature_data(wave, gaussian()), device = "cpu")
  on <- function(device) cubature_covariance(fit, log_sp = c(-4, 1), device = device)
  expect_close(on("cuda"), on("cpu"), 1e-8)
  expect_identical(.Call(ffi_gpu_counters)[["allocations"]], 0L)
})

test_that("a node that fails is named", {
  d <- cubature_data(wave, poisson())
  fit <- fastgam(
    one,
    poisson("identity"),
    transform(d, y = round(6 * pmax(x - 0.4, 0) + (z < 0.3)))
  )
  fit$control$max_iterations <- 1
  fit$y <- fit$model$y <- fit$y * (d$x > 0.4)
  expect_error(
    cubature_covariance(fit, log_sp = c(0, 30), weights = 0:1),
    "Node 2, at the log smoothing parameters 30, did not converge",
    class = "fastgam_error_convergence"
  )
})

test_that("bad arguments are named, and sigma points may be named or a data frame", {
  fit <- fastgam(two, data = cubature_data(waves, gaussian()))
  refuses <- function(code, text) expect_error(code, text, class = "fastgam_error_argument")
  refuses(cubature_covariance(lm(mpg ~ wt, mtcars)), "`fit`")
  refuses(cubature_covariance(fit, nodes = 1.5), "`nodes`")
  refuses(cubature_covariance(fit, weights = 1), "need `log_sp`")
  refuses(cubature_covariance(fit, log_sp = diag(3)), "3 columns")
  refuses(cubature_covariance(fit, log_sp = c(NA, 1)), "`log_sp`")
  refuses(cubature_covariance(fit, log_sp = diag(2), weights = 1:3), "`weights`")
  refuses(update(fit, covariance = "exact"), "`covariance`")
  swapped <- data.frame(`s(z)` = 1:2, `s(x)` = 3:4, check.names = FALSE)
  expect_identical(
    cubature_covariance(fit, log_sp = swapped),
    cubature_covariance(fit, log_sp = cbind(3:4, 1:2))
  )
})
