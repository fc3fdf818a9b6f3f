collect_after_file()

relative_error <- function(x, expected) max(abs(x - expected)) / max(abs(expected))
relative_residual <- function(a, x, b) sqrt(sum((b - a %*% x)^2) / sum(b^2))

test_that("44 coefficients match a dense solve, though every row's block is indefinite", {
  rows <- random_rows(3001, c(14, 12), 20, shift = 0.1)
  penalty <- 100 * crossprod(diff(diag(44), differences = 2))
  system <- do.call(hessian_by_rows, rows) + penalty
  b <- sin(1:44)
  on_every_kernel(function() {
    found <- pcg_solve(do.call(row_hessian, rows), b, penalty, tol = 1e-10)
    expect_named(found, c("x", "status", "iterations", "residual"))
    expect_identical(found$status, "converged")
    expect_lte(found$iterations, 44)
    expect_lt(relative_error(found$x, solve(system, b)), 1e-7)
    expect_lte(found$residual, 1e-10)
    # Both have a rounding error of about 1e-16.
    expect_lt(abs(found$residual - relative_residual(system, found$x, b)), 1e-14)
  })
})

test_that("5,000 coefficients match a dense solve", {
  skip_on_cran()
  withr::local_seed(1)
  n <- 300
  designs <- list(matrix(rnorm(n * 3000), n), matrix(rnorm(n * 1998), n))
  roots <- matrix(rnorm(4 * n), n)
  blocks <- array(apply(roots, 1, tcrossprod), c(4, 4, n))
  ridge <- runif(5000, 2000, 4000)
  b <- rnorm(5000)
  # H = Z'Z, so Woodbury's identity gives the direct solution from an n x n system.
  z <- cbind(designs[[1]] * roots[, 1], designs[[2]] * roots[, 2], roots[, 3:4])
  scaled <- t(z) / ridge
  expected <- b / ridge - drop(scaled %*% solve(diag(n) + z %*% scaled, z %*% (b / ridge)))
  for (device in devices) {
    found <- pcg_solve(row_hessian(designs, blocks, device = device), b, ridge, tol = 1e-10)
    expect_identical(found$status, "converged")
    expect_lt(relative_error(found$x, expected), 1e-7)
  }
})

test_on_devices("every form of a penalty means the same", {
  hessian <- do.call(row_hessian, random_rows(40, 300, 2))
  b <- cos(1:301)
  expected <- solve(as.matrix(hessian) + diag(300, 301), b)
  sparse <- Matrix::sparseMatrix(1:301, 1:301, x = 300)
  dense <- Matrix::Matrix(diag(300, 301), sparse = FALSE, doDiag = FALSE)
  for (penalty in list(300L, rep(300, 301), diag(300, 301), sparse, dense)) {
    expect_lt(relative_error(pcg_solve(hessian, b, penalty)$x, expected), 1e-7)
  }
})

constant_hessian <- function(matrix) row_hessian(list(), array(matrix, c(dim(matrix), 1)))

test_on_devices("an indefinite operator is reported", {
  # The diagonal is positive, and the second direction, (4, -2), has curvature -12.
  found <- pcg_solve(constant_hessian(matrix(c(1, 2, 2, 1), 2)), c(1, 0))
  expect_identical(found, list(x = c(1, 0), status = "indefinite", iterations = 1L, residual = 2))
  at_once <- list(x = c(0, 0), status = "indefinite", iterations = 0L, residual = 1)
  expect_identical(pcg_solve(constant_hessian(diag(c(5, -1))), c(1, 1)), at_once)
  expect_identical(pcg_solve(constant_hessian(diag(0, 2)), c(1, 1)), at_once)
  hessian <- do.call(row_hessian, random_rows(500, c(14, 12), 20, shift = 0.9))
  expect_identical(pcg_solve(hessian, rep(1, 44))$status, "indefinite")
})

test_on_devices("a zero right-hand side returns zero", {
  hessian <- do.call(row_hessian, random_rows(50, 2, 2))
  expected <- list(x = c(0, 0, 0), status = "converged", iterations = 0L, residual = 0)
  pcg_solve(hessian, 1:3)
  expect_identical(pcg_solve(hessian, c(0, 0, 0)), expected)
})

test_on_devices("the limit is exact, and the residual is that of the last iterate", {
  hessian <- do.call(row_hessian, random_rows(60, c(14, 12), 20))
  for (limit in c(1L, 7L, 8L, 9L)) {
    found <- pcg_solve(hessian, 1:44, max_iter = limit)
    expect_identical(found[c("status", "iterations")], list(status = "limit", iterations = limit))
    expect_equal(found$residual, relative_residual(as.matrix(hessian), found$x, 1:44))
  }
})

test_on_devices("a tolerance beyond rounding error is never said to be met", {
  hessian <- do.call(row_hessian, random_rows(200, 10, 2))
  found <- pcg_solve(hessian, sin(1:11), tol = 1e-300, max_iter = 200)
  expect_identical(found$status, "limit")
  expect_lt(found$residual, 1e-14)
})

test_on_devices("the units of the coefficients and of the right-hand side do not matter", {
  rows <- random_rows(200, 6, 1)
  hessian <- do.call(row_hessian, rows)
  expected <- pcg_solve(hessian, c(a = 1, b = 2, c = 3, d = 4, e = 5, f = 6))$x
  expect_named(expected, letters[1:6])
  for (size in c(1e-250, 1e250)) {
    expect_lt(relative_error(pcg_solve(hessian, size * 1:6)$x / size, expected), 1e-9)
  }
  units <- 10^seq(-10, 10, by = 4)
  rescaled <- row_hessian(list(t(t(rows$designs[[1]]) * units)), rows$blocks)
  expect_lt(relative_error(pcg_solve(rescaled, units * 1:6)$x * units, expected), 1e-7)
})

test_on_devices("a coefficient that no row touches stays at zero", {
  found <- pcg_solve(constant_hessian(diag(c(2, 0))), c(1, 0))
  expect_identical(found[c("x", "status")], list(x = c(0.5, 0), status = "converged"))
})

test_on_devices("a solve can be stopped, and leaves nothing behind", {
  hessian <- do.call(row_hessian, random_rows(200, 10, 2))
  expected <- pcg_solve(hessian, 1:11, diag(11))
  gc()
  before <- .Call(ffi_gpu_counters)[["allocations"]]
  endless <- function() {
    setTimeLimit(elapsed = 0.2, transient = TRUE)
    on.exit(setTimeLimit())
    pcg_solve(hessian, sin(1:11), diag(11), tol = 1e-300, max_iter = 1e9)
  }
  expect_error(endless(), "time limit")
  expect_identical(.Call(ffi_gpu_counters)[["allocations"]], before)
  expect_identical(pcg_solve(hessian, 1:11, diag(11)), expected)
})

test_that("bad arguments are refused", {
  hessian <- constant_hessian(diag(3))
  refused <- function(message, ...) {
    expect_error(pcg_solve(...), message, fixed = TRUE, class = "fastgam_error")
  }
  refused("must come from `row_hessian()`", diag(3), 1:3)
  refused("`b` has 2 rows", hessian, 1:2)
  refused("`b` has a missing", hessian, c(1, NA, 3))
  refused("one right-hand side", hessian, diag(3))
  refused("`penalty` has 2 rows", hessian, 1:3, 1:2)
  refused("`penalty` must be a numeric", hessian, 1:3, "none")
  refused("must be square", hessian, 1:3, matrix(0, 3, 2))
  refused("not symmetric", hessian, 1:3, matrix(1:9, 3))
  refused("`penalty` has a missing", hessian, 1:3, replace(diag(3), 7, NA))
  refused("`tol`", hessian, 1:3, tol = 0)
  refused("`max_iter`", hessian, 1:3, max_iter = 0.5)
  refused("overflowed", constant_hessian(diag(1e-300, 3)), rep(1e300, 3))
})
