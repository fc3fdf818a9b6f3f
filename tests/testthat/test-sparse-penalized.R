solve_sparse <- function(x, y, s, weights = NULL) {
  penalized_solve_sparse(x, y, s, weights, getOption("fastgam.device", "cpu"), 2)
}

# Dense QR with the penalty's own root, which the solver is never shown.
expect_as_dense <- function(x, y, root, weights = rep(1, nrow(x)), tolerance = 1e-10) {
  fit <- solve_sparse(x, y, Matrix::crossprod(root), weights)
  stacked <- qr(rbind(as.matrix(root), sqrt(weights) * as.matrix(x)), LAPACK = TRUE)
  b <- qr.coef(stacked, rbind(matrix(0, nrow(root), NCOL(y)), sqrt(weights) * as.matrix(y)))
  testthat::expect_lt(column_error(fit$coefficients, b), tolerance)
  testthat::expect_equal(
    fit$rss,
    colSums(weights * (y - as.matrix(x %*% b))^2),
    tolerance = tolerance
  )
  testthat::expect_equal(fit$log_det, 2 * sum(log(abs(diag(qr.R(stacked))))), tolerance = tolerance)
  testthat::expect_identical(is.matrix(fit$coefficients), is.matrix(y))
}

test_on_devices("sparse penalised least squares matches dense QR", {
  withr::local_seed(1)
  x <- band_matrix(200, 30)
  y <- matrix(rnorm(600), 200)
  expect_as_dense(x, y, 1.7 * differences(30, 2), rexp(200) * rbinom(200, 1, 0.8))
  expect_as_dense(x, y[, 1], Matrix::Diagonal(x = rep(c(0, 3), 15)))
  expect_as_dense(x, y[, 1], Matrix::Matrix(0, 1, 30, sparse = TRUE))
  expect_as_dense(x, y, Matrix::rsparsematrix(12, 30, 0.3))
  expect_as_dense(x[seq(1, 200, 20), ], rnorm(10), differences(30, 2))
  expect_as_dense(Matrix::Diagonal(100), rnorm(100), grid_differences(10), rbinom(100, 1, 0.5))
  expect_as_dense(x[, 1, drop = FALSE], y, Matrix::Matrix(2, 1, 1, sparse = TRUE))
})

test_on_devices("no multiple of a singular penalty reaches its null space", {
  withr::local_seed(2)
  x <- band_matrix(200, 30)
  y <- seq(1, 3, length.out = 200) + rnorm(200)
  for (lambda in pi * 10^c(-12, -4, 4, 8, 12, 16)) {
    # The stacked matrix has a condition number of up to 1e8.
    expect_as_dense(x, y, sqrt(lambda) * differences(30, 2), tolerance = 1e-7)
    expect_as_dense(x[, 1:25], y, sqrt(lambda) * grid_differences(5), tolerance = 1e-7)
  }
})

test_on_devices("a heavy, ill-conditioned penalty is solved as it was given", {
  withr::local_seed(3)
  # Powers of two keep the penalty exact. Its shifted root alone is out by 2e-8.
  expect_as_dense(
    Matrix::Diagonal(300),
    2 + rnorm(300),
    2^11 * differences(300, 2),
    tolerance = 2e-9
  )
})

test_that("rounding in the rows of unpenalised coefficients is not taken for indefiniteness", {
  x <- band_matrix(50, 10)
  s <- Matrix::bdiag(Matrix::crossprod(differences(9)), 0)
  for (corner in c(0, 1e-40, -1e-17)) {
    specks <- Matrix::sparseMatrix(c(1, 10, 10), c(10, 1, 10), x = c(1e-16, 1e-16, corner))
    expect_equal(solve_sparse(x, sin(1:50), s + specks), solve_sparse(x, sin(1:50), s))
  }
})

test_that("a sparse penalised problem without one answer is refused", {
  x <- band_matrix(50, 10)
  y <- sin(1:50)
  s <- Matrix::crossprod(differences(10, 2)) / 3
  expect_error(solve_sparse(x[7, , drop = FALSE], 1, s), class = "fastgam_error_rank")
  expect_error(solve_sparse(x[rep(7, 50), ], y, s), class = "fastgam_error_rank")
  expect_error(solve_sparse(x, y, s, numeric(50)), class = "fastgam_error_rank")
  expect_error(solve_sparse(cbind(x, 0), y, Matrix::bdiag(s, 0)), "coefficient 11")
  expect_error(solve_sparse(cbind(x, 1), y, Matrix::bdiag(s, 0)), class = "fastgam_error_rank")
  expect_error(solve_sparse(x, y, -s), "semidefinite")
  expect_error(solve_sparse(x, y, s - 0.01 * Matrix::Diagonal(10)), "semidefinite")
  expect_error(solve_sparse(x, y, Matrix::triu(s)), "symmetric")
  expect_error(solve_sparse(x, y, s[-1, -1]), "9 by 9")
  expect_error(solve_sparse(x, y[-1], s), "49 values")
  expect_error(solve_sparse(x, replace(y, 3, NA), s), "missing or infinite")
  expect_error(solve_sparse(x, y, s, -y), "`weights`")
})
