# Each call would take gigabytes if it were not refused first. They are named by the error's class.
oversized_calls <- list(
  limit = alist(
    fit(y ~ s(x, k = 1e9)),
    fit(y ~ s(x, bs = "ps", k = 1e9)),
    fit(y ~ s(x, z, bs = "ad", k = 2000)),
    fit(y ~ te(x, z, lat, k = 1000)),
    fit(y ~ t2(x, z, k = 500)),
    fit(y ~ id),
    fit(y ~ g * h),
    fit(y ~ s(x, by = id)),
    fit(y ~ te(x, id, bs = c("cr", "re"))),
    fit(y ~ s(id, g, h, bs = "re")),
    fit(y ~ s(x, id, bs = "fs"), control = list(eliminate_from = Inf)),
    fit(list(y ~ s(x, k = 6000), ~ s(z, k = 6000)), family = gaulss()),
    fit(y ~ s(x, z, xt = list(max.knots = 30000))),
    fit(y ~ s(lat, lon, bs = "sphere", k = 20000)),
    fit(y ~ s(lat, lon, bs = "sphere", xt = list(centers = points))),
    sphere_basis(points, points),
    total_covariance(list(), matrix(0, 20000, 1)),
    penalized_solve(matrix(1, 2, 20000), 1:2)
  ),
  argument = alist(
    fit(y ~ s(lat, lon, bs = "sphere", xt = list(lmax = 1e9))),
    sphere_kernel(points, points, lmax = 1e9),
    cubature_covariance(small, nodes = 1e9),
    marginal_slope(~x, warp = 1e6)
  ),
  # Within the stated limits, but not within the cap.
  memory = alist(
    fit(y ~ s(x, bs = "cr", k = 9000)),
    fit(y ~ s(lat, lon, bs = "sphere", k = 9000)),
    fit(y ~ s(x, id, bs = "fs", k = 2000)),
    fit(y ~ s(id, bs = "re"), control = list(dense_up_to = Inf)),
    sphere_kernel(points, points),
    predict(small, data.frame(x = seq(0, 1, length.out = 3e6)), type = "lpmatrix"),
    as.matrix(row_hessian(list(matrix(1, 1, 30000)), array(1, c(1, 1, 1))))
  )
)

test_that("work past a limit, or past a cap on memory, is refused before it takes any", {
  # macOS does not enforce the cap, and a sanitizer's shadow memory would exceed it.
  skip_if_not(file.exists("/proc/self/status") && !nzchar(Sys.getenv("ASAN_OPTIONS")))
  file <- withr::local_tempfile()
  saveRDS(unlist(oversized_calls), file)
  command <- r_process_command(bquote({
    options(fastgam.device = "cpu", fastgam.threads = 1)
    set.seed(1)
    n <- 30000
    d <- data.frame(y = rnorm(n), x = runif(n), z = runif(n), id = factor(1:n))
    d[c("g", "h")] <- list(gl(300, 1, n), gl(300, 100))
    points <- d[c("lat", "lon")] <- data.frame(runif(n, -80, 80), runif(n, -180, 180))
    fit <- function(formula, ...) fastgam(formula, data = d, ...)
    small <- fit(y ~ s(x, bs = "cr", k = 100))
    peak_mb <- function() {
      as.numeric(gsub("\\D", "", grep("^VmHWM", readLines("/proc/self/status"), value = TRUE))) /
        1024
    }
    before <- peak_mb()
    classes <- lapply(readRDS(.(file)), function(call) {
      class(tryCatch(eval(call, globalenv()), error = identity))[1]
    })
    saveRDS(list(classes = classes, growth = peak_mb() - before), .(file))
  }))
  expect_identical(system(paste("ulimit -v 2000000 && OPENBLAS_NUM_THREADS=1", command)), 0L)
  found <- readRDS(file)
  expected <- paste0("fastgam_error_", rep(names(oversized_calls), lengths(oversized_calls)))
  calls <- vapply(unlist(oversized_calls), deparse1, "")
  expect_identical(paste(calls, found$classes), paste(calls, expected))
  expect_lt(found$growth, 200)
})
