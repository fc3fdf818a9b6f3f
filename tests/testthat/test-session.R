fit_example <- function(...) {
  d <- simulate_data(64000, binomial())
  fit <- fastgam(y ~ f + s(v) + te(x, z) + s(u, o, xt = list(max.knots = 300)), binomial(), d, ...)
  fit[c("coefficients", "Vc", "fitted.values", "hat", "gcv.ubre")]
}

test_on_devices("a fit repeats bit for bit at any number of threads", {
  expect_identical(fit_example(threads = 2), fit_example(threads = 1))
})

test_that("every instruction set and device gives the same fit at fixed sp", {
  for (family in core_families) {
    d <- simulate_data(3000, family)
    fit <- function() {
      fitted(fastgam(
        y ~ f + s(v) + te(x, z) + s(u, o, xt = list(max.knots = 300)),
        family,
        d,
        sp = c(0.1, 1, 2, 0.5)
      ))
    }
    expected <- withr::with_options(list(fastgam.device = "cpu"), fit())
    on_every_kernel(function() expect_lt(max(abs(fit() - expected)), 1e-9))
  }
})

test_that("a forked child can fit after its parent has used threads", {
  skip_on_cran()
  expected <- fit_example(device = "cpu")
  job <- parallel::mcparallel(list(fit_example(device = "auto", threads = 2), gpu_info()))
  found <- parallel::mccollect(job, wait = FALSE, timeout = 120)[[1]]
  if (is.null(found)) {
    tools::pskill(job$pid, tools::SIGKILL)
  }
  expect_identical(found[[1]], expected)
  expect_match(found[[2]]$reason, "forked")
})

test_on_devices("an interrupt or an error at any stage stops the fit and frees the device", {
  d <- simulate_data(2000, poisson())
  fit <- function() fastgam(y ~ s(x) + s(z, bs = "cr"), poisson(), d)
  expected <- coef(fit())
  press <- function() tools::pskill(Sys.getpid(), tools::SIGINT)
  for (count in c(1, 4, 10, 20)) {
    outcome <- tryCatch(with_event_at_poll(count, press, fit()), interrupt = function(e) "stopped")
    expect_identical(outcome, "stopped")
    expect_error(with_event_at_poll(count, function() stop("from the callback"), fit()), "callback")
    expect_identical(.Call(ffi_gpu_counters)[["allocations"]], 0L)
  }
  expect_identical(coef(fit()), expected)
})

test_on_devices("a long fit shows progress only when asked to", {
  d <- simulate_data(200)
  withr::local_options(cli.progress_show_after = 0, cli.dynamic = FALSE)
  shown <- function(progress) {
    capture_messages(fastgam(y ~ s(x), data = d, control = fastgam_control(progress = progress)))
  }
  expect_match(shown(TRUE), "Building the bases", all = FALSE)
  expect_length(shown(FALSE), 0)
})

test_that("the BLAS gets its threads back", {
  before <- .Call(ffi_blas_threads, 2L)
  skip_if(before == 0, "not OpenBLAS")
  set <- .Call(ffi_blas_threads, 2L)
  fastgam(y ~ s(x), data = simulate_data(100))
  expect_identical(.Call(ffi_blas_threads, before), set)
})
