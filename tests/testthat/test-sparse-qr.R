sparse_patterns <- withr::with_seed(
  1,
  list(
    grid = rbind(Matrix::Diagonal(144), grid_differences(12)),
    banded = band_matrix(300, 40),
    grouped = cbind(Matrix::t(Matrix::fac2sparse(gl(60, 5))), matrix(rnorm(900), 300)),
    random = rbind(Matrix::Diagonal(60), Matrix::rsparsematrix(200, 60, 0.03)),
    knex = get(utils::data("KNex", package = "Matrix", envir = environment()))$mm
  )
)
sparse_tolerances <- c(double = 1e-10, single = 1e-4)
normal_columns <- function(a, k) matrix(rnorm(nrow(a) * k), nrow(a))

expect_as_matrix <- function(a, b, label = "the error") {
  peer <- Matrix::qr(a)
  expected <- Matrix::qr.coef(peer, b)
  for (precision in names(sparse_tolerances)) {
    error <- column_error(solve(sparse_qr(peer, precision), b), expected)
    testthat::expect_lt(
      error,
      sparse_tolerances[[precision]],
      label = paste(label, "in", precision)
    )
  }
}

test_that("solutions match Matrix's on every pattern, kernel and precision", {
  withr::local_seed(1)
  on_every_kernel(function() {
    for (name in names(sparse_patterns)) {
      a <- sparse_patterns[[name]]
      expect_as_matrix(a, normal_columns(a, 2), name)
    }
  })
})

test_that("every shape of tile, whole or partial, gives the same solutions", {
  withr::local_seed(2)
  a <- rbind(Matrix::Diagonal(36), grid_differences(6))
  on_every_kernel(function() {
    for (k in c(1, 3, 8, 13, 33)) {
      expect_as_matrix(a, normal_columns(a, k))
    }
  })
})

test_on_devices("random matrices of any shape give the dense solution", {
  withr::local_seed(3)
  for (trial in 1:25) {
    n <- sample(c(1:4, 9, 40), 1)
    extra <- sample(c(0, 1, 5, 70), 1)
    a <- Matrix::rsparsematrix(n + extra, n, runif(1)^2) / n
    Matrix::diag(a) <- 4
    a <- a[sample(n + extra), sample(n), drop = FALSE]
    b <- normal_columns(a, sample(3, 1))
    expect_lt(column_error(solve(sparse_qr(a), b), qr.solve(as.matrix(a), b)), 1e-10)
  }
})

test_that("threads share tiles, levels and tall panels without changing a bit", {
  withr::local_seed(4)
  # Large enough for one full tile to be shared by levels.
  groups <- Matrix::t(Matrix::fac2sparse(gl(35000, 10)))
  a <- cbind(groups, normal_columns(groups, 11))
  peer <- Matrix::qr(a)
  b <- normal_columns(a, 18)
  expected <- as.matrix(Matrix::qr.coef(peer, b))
  for (precision in names(sparse_tolerances)) {
    f <- sparse_qr(peer, precision, "cpu")
    for (columns in list(1, 1:16, 1:18)) {
      x <- solve(f, b[, columns], threads = 2)
      expect_identical(x, solve(f, b[, columns], threads = 1))
      expect_lt(column_error(x, expected[, columns]), sparse_tolerances[[precision]])
    }
  }
})

test_that("independent reflectors and rows share a level", {
  arrays <- .Call(ffi_sparse_arrays, sparse_qr(sparse_patterns$grouped)$handle)
  expect_lte(length(arrays$panels$level_start) - 1, 4)
  expect_lte(length(arrays$rows$level_start) - 1, 4)
})

test_on_devices("no scale of the columns or of the right-hand sides loses accuracy", {
  withr::local_seed(5)
  a <- sparse_patterns$banded
  b <- normal_columns(a, 3)
  expected <- qr.solve(as.matrix(a), b)
  columns <- 10^seq(-200, 200, length.out = ncol(a))
  sides <- c(1e-90, 1, 1e90)
  for (precision in names(sparse_tolerances)) {
    f <- sparse_qr(a %*% Matrix::Diagonal(x = columns), precision)
    x <- solve(f, sweep(b, 2, sides, "*"))
    expect_lt(column_error(x * outer(columns, 1 / sides), expected), sparse_tolerances[[precision]])
    expect_identical(solve(f, numeric(nrow(a))), numeric(ncol(a)))
  }
})

test_on_devices("any kind of matrix or right-hand side is taken, and names are kept", {
  a <- Matrix::sparseMatrix(c(1:4, 1:2, 4), rep(1:3, c(4, 2, 1)), x = 1)
  colnames(a) <- c("all", "first two", "last")
  x <- c(all = 3, `first two` = -1.5, last = 2)
  b <- c(1L, 2L, 3L, 5L)
  kinds <- list(Matrix::qr(a), as.matrix(a), a > 0, methods::as(a, "TsparseMatrix"))
  for (kind in kinds) {
    expect_equal(solve(sparse_qr(kind), b), x)
  }
  f <- sparse_qr(a)
  expect_identical(dim(f), 4:3)
  expect_output(print(f), "4 by 3 matrix")
  expect_equal(qr.coef(f, b), x)
  for (kind in list(cbind(y = b), data.frame(y = b), Matrix::Matrix(cbind(y = b), sparse = TRUE))) {
    expect_equal(solve(f, kind), cbind(y = x))
    expect_equal(Matrix::solve(f, kind), cbind(y = x))
    expect_equal(qr.coef(f, kind), cbind(y = x))
  }
  expect_identical(dim(solve(f, matrix(0, 4, 0))), c(3L, 0L))
  expect_equal(solve(sparse_qr(Matrix::Diagonal(4)), b), b)
  expect_equal(solve(sparse_qr(Matrix::crossprod(a)), Matrix::crossprod(a, b))[, 1], x)
  expect_equal(qr.coef(qr(as.matrix(a)), b), x)
})

test_that("factors without a column ordering are taken", {
  skip_if(utils::packageVersion("Matrix") < "1.6")
  a <- sparse_patterns$grid
  b <- sin(seq_len(nrow(a)))
  expect_equal(solve(sparse_qr(Matrix::qr(a, order = 0L)), b), qr.solve(as.matrix(a), b))
})

test_that("rank deficiency is an error that names a column", {
  a <- sparse_patterns$banded
  spike <- c(1, numeric(nrow(a) - 1))
  wave <- sin(seq_len(nrow(a)))
  deficient <- list(
    cbind(a, 0),
    cbind(a, spike, 2 * spike),
    cbind(a, a[, 5] / 3),
    cbind(a, 1),
    cbind(a, wave, 1e7 * cos(wave) + wave, 1e7 * cos(wave)),
    0 * a,
    # Every diagonal entry is large, but the inverse grows as 2^n.
    Matrix::bandSparse(80, k = 0:1, diagonals = list(rep(1, 80), rep(-2, 79)))
  )
  for (x in deficient) {
    expect_error(sparse_qr(x), class = "fastgam_error_rank")
    expect_error(sparse_qr(suppressWarnings(Matrix::qr(x))), class = "fastgam_error_rank")
  }
  expect_error(sparse_qr(cbind(a, empty = 0)), "column `empty`")
  expect_error(sparse_qr(cbind(a[, 1:6], 0, a[, 7:9])), "column 7")
  nearly <- cbind(a, 1 + 1e-7 * wave)
  expect_error(sparse_qr(nearly, "single"), "single precision", class = "fastgam_error_rank")
  expect_equal(solve(sparse_qr(nearly), nearly[, 41]), c(numeric(40), 1), tolerance = 1e-6)
})

test_on_devices("bad input is a clear error, and leaves nothing on the device", {
  a <- rbind(sparse_patterns$banded, 0)
  f <- sparse_qr(a)
  b <- matrix(1, nrow(a), 3)
  gc()
  before <- .Call(ffi_gpu_counters)[["allocations"]]
  for (bad in c(NA, NaN, Inf, -Inf)) {
    # No reflector reads the last row.
    expect_error(
      solve(f, replace(b, 602, bad)),
      "row 301 of column 2",
      class = "fastgam_error_data"
    )
    expect_error(solve(f, replace(b, 5, bad)), "row 5 of column 1")
    expect_error(sparse_qr(replace(a, 1, bad)), class = "fastgam_error_data")
  }
  expect_error(solve(f, b[-1, ]), "300 rows", class = "fastgam_error_argument")
  expect_error(solve(f, as.vector(b)), "903 values")
  expect_error(solve(f, factor(b[, 1])), "numeric")
  expect_error(solve(f), "missing")
  expect_error(solve(f, b, tol = 1), "`tol`")
  expect_error(solve(f, b, threads = 0), "`threads`")
  expect_error(sparse_qr(Matrix::t(a)), "40 by 301")
  expect_error(sparse_qr(a[, 0]), "301 by 0")
  expect_error(sparse_qr(qr(diag(2))), "numeric matrix")
  expect_error(sparse_qr(a, "half"), "`precision`")
  expect_identical(.Call(ffi_gpu_counters)[["allocations"]], before)
  expect_error(solve(sparse_qr(a * 1e-200), b * 1e200), class = "fastgam_error_numerical")
})

test_that("a matrix whose factors would be too large is refused beforehand", {
  for (a in sparse_patterns) {
    peer <- Matrix::qr(a)
    count <- .Call(ffi_sparse_fill, compressed_columns(a[, peer@q + 1]))
    # Matrix drops the few entries that cancel exactly.
    expect_equal(count, length(peer@V@x), tolerance = 0.01)
    expect_equal(estimate_fill(a), length(peer@V@x), tolerance = 0.5)
  }
  expect_error(sparse_qr(band_matrix(2e5, 5e4)), "nonzeros", class = "fastgam_error_limit")
  expect_error(sparse_qr(rbind(Matrix::Diagonal(1e5), 1)), class = "fastgam_error_limit")
})

test_on_devices("a saved object rebuilds its state", {
  b <- sin(seq_len(nrow(sparse_patterns$grid)))
  file <- withr::local_tempfile()
  for (precision in names(sparse_tolerances)) {
    f <- sparse_qr(sparse_patterns$grid, precision)
    saveRDS(f, file)
    expect_identical(solve(readRDS(file), b), solve(f, b))
    expect_equal(solve(readRDS(file), b, device = "cpu"), solve(f, b), tolerance = 1e-4)
  }
})

test_that("a forked process can solve on the CPU", {
  f <- sparse_qr(sparse_patterns$knex, device = "cpu")
  b <- matrix(sin(seq_len(nrow(f) * 70)), nrow(f))
  x <- solve(f, b)
  expect_identical(parallel::mccollect(parallel::mcparallel(solve(f, b)))[[1]], x)
})

test_that("the factors stay on the GPU until they are collected", {
  skip_without_gpu()
  withr::local_seed(6)
  allocations <- function() .Call(ffi_gpu_counters)[["allocations"]]
  a <- band_matrix(60, 40)
  gc()
  before <- allocations()
  f <- sparse_qr(a, device = "cuda")
  expect_identical(allocations(), before + 1L)
  b <- normal_columns(a, 2)
  expect_identical(solve(f, b), solve(f, b))
  expect_identical(allocations(), before + 1L)
  rm(f)
  gc()
  expect_identical(allocations(), before)
})

test_that("blocks on the GPU take several right-hand sides each", {
  skip_without_gpu()
  withr::local_seed(7)
  withr::local_options(fastgam.device = "cuda")
  a <- Matrix::Matrix(matrix(rnorm(70 * 35), 70), sparse = TRUE)
  for (k in c(257, 1027)) {
    expect_as_matrix(a, normal_columns(a, k))
  }
})

test_that("the solver compiles for the GPU in both precisions", {
  skip_without_nvrtc()
  expect_no_error(compile_module("sparse.cu", "#define REAL double"))
  expect_no_error(compile_module("sparse.cu", "#define REAL float"))
})
