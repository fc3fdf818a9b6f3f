compiled_so_far <- function() compiled$libraries + compilations()

full_poisson <- custom_family(
  "full Poisson",
  ~ dpois(y, mu, log = TRUE),
  ~ exp(eta),
  saturated = ~ dpois(y, y, log = TRUE),
  valid = ~ y == round(y),
  start = ~ log(y + 0.1)
)

test_on_devices("with the optional parts, every result is the built-in family's", {
  d <- simulate_data(500, poisson())
  for (method in c("REML", "ML")) {
    fit <- fastgam(y ~ s(x) + s(z) + offset(o), full_poisson, d, weights = w, method = method)
    reference <- update(fit, family = poisson())
    expect_like_gam(fit, reference, 1e-5)
    expect_close(AIC(fit), AIC(reference), 1e-7)
    expect_close(fitted(fit), fitted(reference), 1e-5)
    for (type in c("deviance", "pearson", "working", "response")) {
      expect_close(residuals(fit, type), residuals(reference, type), 1e-5)
    }
  }
  fit <- fastgam(y ~ s(x) + s(z), full_poisson, d, method = "GCV.Cp")
  expect_like_gam(fit, update(fit, family = poisson()), 1e-5)
  expect_close(
    vcov(fit, sandwich = TRUE),
    vcov(update(fit, family = poisson()), sandwich = TRUE),
    1e-5
  )
  expect_false(any(grepl("-2 log", capture.output(summary(fit)))))
})

test_on_devices("without them the deviance is -2 loglik, and summary() says so", {
  d <- simulate_data(300, poisson())
  fit <- fastgam(y ~ s(x), written_families$poisson, d)
  eta <- fit$linear.predictors
  expect_close(deviance(fit), -2 * sum(d$y * eta - exp(eta)), 1e-12)
  expect_output(print(summary(fit)), "deviance is -2 log-likelihood")
  expect_identical(residuals(keep_fitted_rows(fit, 5:9)), residuals(fit)[5:9])
})

test_that("every function has R's value, and derivatives that are its slopes", {
  family <- every_function_family()
  d <- expand.grid(y = c(1, 2, 3, 4, 6), eta = c(0.3, 1.1, 2.6))
  expected <- unlist(.mapply(function(y, eta) eval(every_function), d, NULL))
  in_r <- do.call(cbind, eval(family$derivatives, d, asNamespace("stats")))
  on_every_kernel(function() {
    at <- function(step) -row_derivatives(family, d$y, d$eta + step)
    expect_close(at(0)[, 1], expected, 1e-13)
    expect_lt(max(abs(at(0) / in_r - 1)), 1e-9)
    expect_lt(max(abs((at(1e-5) - at(-1e-5))[, -5] / 2e-5 / at(0)[, -1] - 1)), 1e-6)
  })
})

test_on_devices("a family with negative weights and a response in any units is fitted", {
  d <- simulate_data(400, other_families$scat())
  spread <- 4e5
  student <- custom_family("t", ~ -3 * log1p(((y - eta) / spread)^2 / 5), ~eta)
  fit <- fastgam(I(1e6 * (y + 50)) ~ s(x) + s(z), student, d)
  reference <- fastgam(y ~ s(x) + s(z), scat(theta = c(5, 0.4)), d)
  expect_close(fitted(fit) / 1e6 - 50, fitted(reference), 1e-4)
})

test_on_devices("a second use compiles nothing", {
  withr::local_options(fastgam.cache_dir = withr::local_tempfile())
  d <- simulate_data(200, poisson())
  shift <- if (getOption("fastgam.device") == "cpu") 0.25 else 0.5
  count <- function(name) {
    before <- compiled_so_far()
    fastgam(y ~ s(x), custom_family(name, ~ y * eta - exp(eta + shift), ~ exp(eta)), d)
    compiled_so_far() - before
  }
  expect_gt(count("first"), 0)
  expect_identical(count('*/ #error "a name is only a name'), 0L)
})

test_on_devices("a new process opens a saved fit and refits it, compiling nothing", {
  d <- simulate_data(200, poisson())
  fit <- fastgam(y ~ s(x), coded_families$poisson, d)
  file <- withr::local_tempfile()
  saveRDS(
    list(
      fit = fit,
      options = options()[c("fastgam.cache_dir", "fastgam.device", "fastgam.threads")]
    ),
    file
  )
  command <- r_process_command(bquote({
    saved <- readRDS(.(file))
    fit <- saved$fit
    options(fastgam.cache_dir = tempfile(), fastgam.device = "cpu")
    found <- list(predict(fit, type = "response"), summary(fit)$edf, residuals(fit))
    options(saved$options)
    found$refit <- coef(fastgam(y ~ s(x), fit$family, fit$model))
    inside <- asNamespace("fastgam")
    found$count <- inside$compiled$libraries + .Call(inside$ffi_gpu_counters)[["compilations"]]
    saveRDS(found, .(file))
  }))
  expect_identical(system(command), 0L)
  found <- readRDS(file)
  expect_close(found[[1]], fitted(fit), 1e-12)
  expect_identical(found[2:3], stats::setNames(list(summary(fit)$edf, residuals(fit)), c("", "")))
  expect_close(found$refit, coef(fit), 1e-12)
  expect_identical(found$count, 0L)
})

test_that("without a compiler an expression is evaluated in R, and code is refused", {
  withr::local_options(fastgam.device = "cpu")
  d <- simulate_data(300, poisson())
  expected <- fastgam(y ~ s(x) + s(z), full_poisson, d, weights = w)
  withr::local_options(fastgam.cache_dir = withr::local_tempfile())
  withr::local_envvar(R_MAKEVARS_USER = withr::local_tempfile(lines = "CC = no-such-compiler"))
  before <- compiled_so_far()
  expect_like_gam(update(expected), expected, 1e-8)
  expect_identical(compiled_so_far(), before)
  expect_error(
    update(expected, family = coded_families$poisson),
    "needs a C compiler",
    class = "fastgam_error_compile"
  )
})

test_on_devices("faults in a family are named", {
  d <- simulate_data(200, poisson())
  coded <- function(code) {
    fastgam(y ~ s(x), custom_family("c", code = code, linkinv = ~ exp(eta)), d)
  }
  expect_error(coded("loglik = missing_name;"), "code.*missing_name", class = "fastgam_error")
  expect_error(
    coded("loglik = y * eta - exp(eta); d1 = y - exp(eta); d2 = d4 = -exp(eta); d3 = exp(eta);"),
    "`d3` in `code`",
    class = "fastgam_error_family"
  )
  expect_error(
    fastgam(I(y + 0.5) ~ s(x), full_poisson, d),
    "does not allow",
    class = "fastgam_error_response"
  )
  d$y[133] <- -2
  expect_error(
    fastgam(y ~ s(x), custom_family("p", ~ dpois(y, mu, log = TRUE), ~ exp(eta)), d),
    "not finite where the response `y` is -2",
    class = "fastgam_error_response"
  )
})

test_that("faults in a definition are named", {
  refused <- function(class, message, loglik = ~ y * eta, ...) {
    expect_error(
      custom_family("f", loglik, ~eta, ...),
      message,
      class = paste0("fastgam_error_", class)
    )
  }
  several <- 1:2
  refused("family", "`besselI\\(eta, 1\\)` cannot be differentiated", ~ besselI(eta, 1))
  refused("family", "`log\\(eta, 2\\)` cannot", ~ log(eta, 2))
  refused("family", "`several` in `loglik`", ~ several * eta)
  refused("family", "`nowhere` in `loglik`", ~ nowhere * eta)
  refused("family", "single number", quote(eta * "1); abort("))
  refused("family", "does not depend on `eta`", ~ y^2)
  refused("family", "unused argument", ~ pnorm(eta, rate = 2))
  refused("argument", "quoted expression", function(y, eta) y * eta)
  refused("argument", "either", code = "loglik = 0;")
  expect_error(custom_family("f", ~ y * eta), "`linkinv`", class = "fastgam_error_argument")
})
