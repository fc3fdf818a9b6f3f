row_definitions <- function(variant = 1, mode = 2, custom = "") {
  sprintf("#define FG_VARIANT %d\n#define FG_MODE %d\n%s", variant, mode, custom)
}

test_that("every kernel compiles", {
  skip_on_cran()
  skip_without_nvrtc()
  listed <- function(list) {
    definition <- regmatches(
      types,
      regexpr(sprintf("#define %s\\(X\\)(.*\\\\\n)*.*", list), types, perl = TRUE)
    )
    gsub("\"", "", regmatches(definition, gregexpr("\"[^\"]+\"", definition))[[1]])
  }
  types <- kernel_sources()[["pass.h"]]
  variants <- listed("FG_VARIANTS")
  expect_identical(variants, c(tuned_variants, "composed", "joint", "tabulated"))
  expect_setequal(
    listed("FG_DISTRIBUTIONS"),
    c(names(distributions), names(joint_families), "other")
  )
  expect_true(all(c("newton", "fisher", "ladder", "fitted", "detail") %in% listed("FG_MODES")))
  expect_null(compile_module("tiles.cu"))
  for (mode in seq_along(listed("FG_MODES")) - 1) {
    for (variant in seq_along(variants) - 1) {
      expect_null(compile_module("rows.cu", row_definitions(variant, mode)))
    }
    for (custom in list(every_function_family(), coded_families$probit)) {
      expect_null(compile_module("rows.cu", row_definitions(length(variants), mode, custom$source)))
    }
  }
})

test_that("without a GPU, asking for one is an error with the reason", {
  skip_if("cuda" %in% devices, "there is a GPU")
  reason <- gpu_info()$reason
  expect_output(print(gpu_info()), reason, fixed = TRUE)
  expect_error(
    fastgam(y ~ s(x), data = simulate_data(50), device = "cuda"),
    reason,
    fixed = TRUE,
    class = "fastgam_error_device"
  )
})

test_that("the GPU is described, and a second fit compiles nothing", {
  skip_without_gpu()
  expect_output(print(gpu_info()), "GiB, sm_[0-9]+")
  d <- simulate_data(300, poisson())
  fastgam(y ~ s(x), poisson(), d, device = "cuda")
  withr::local_options(fastgam.cache_dir = withr::local_tempfile())
  before <- compilations()
  fastgam(y ~ s(x), poisson(), d, device = "cuda")
  expect_identical(compilations(), before)
})

test_that("a GPU fit of several tiles is the CPU's", {
  skip_without_gpu()
  d <- simulate_data(1100001, binomial())
  fit <- function(device) {
    fastgam(y ~ f + s(u) + te(x, z, k = 8), binomial(), d, sp = c(1, 5, 5), device = device)
  }
  expect_lt(max(abs(fitted(fit("cuda")) - fitted(fit("cpu")))), 1e-9)
})

test_that("a GPU that is too small for the rows streams them, to the same answer", {
  skip_without_gpu()
  d <- simulate_data(70001, poisson())
  d$id <- factor(seq_len(nrow(d)) %% 300)
  formulas <- list(
    y ~ f + s(v) + te(x, z) + s(u, o, k = 8, xt = list(max.knots = 50)) + offset(o),
    y ~ s(x, bs = "cr") + s(id, bs = "re")
  )
  for (formula in formulas) {
    results <- function() {
      fit <- fastgam(formula, poisson(), d, weights = w, device = "cuda")
      c(fit[c("fitted.values", "hat")], predict(fit, d, se.fit = TRUE, device = "cuda"))
    }
    streamed <- withr::with_options(list(fastgam.gpu_mb = 1), results())
    expect_equal(streamed, results(), tolerance = 1e-8)
  }
})
