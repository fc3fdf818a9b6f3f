collect_after_file()

test_that("the kernels of a row Hessian compile", {
  skip_without_nvrtc()
  expect_null(compile_module("row_hessian.cu"))
})

test_that("products, the diagonal and the matrix follow the definition, in any shape", {
  shapes <- list(
    list(n = 5000, widths = c(14, 12), r = 20),
    list(n = 1, widths = 1, r = 1),
    list(n = 0, widths = 3, r = 2),
    list(n = 33, widths = integer(), r = 40),
    list(n = 16, widths = c(2, 0, 300), r = 3)
  )
  withr::local_seed(1)
  for (i in 1:12) {
    m <- sample(5, 1)
    shapes <- c(shapes, list(list(n = sample(600, 1), widths = sample(20, m), r = m + rpois(1, 2))))
  }
  for (shape in shapes) {
    rows <- do.call(random_rows, c(shape, shift = 1))
    expected <- do.call(hessian_by_rows, rows)
    v <- matrix(rnorm(2 * nrow(expected)), ncol = 2)
    hessian <- do.call(row_hessian, rows)
    expect_identical(dim(hessian), dim(expected))
    expect_equal(as.matrix(hessian), expected, tolerance = 1e-12)
    expect_equal(diag(hessian), diag(expected), tolerance = 1e-12)
    on_every_kernel(function() {
      expect_equal(do.call(row_hessian, rows) %*% v, expected %*% v, tolerance = 1e-12)
    })
  }
})

test_on_devices("a row Hessian multiplies as a matrix does", {
  hessian <- do.call(row_hessian, random_rows(50, c(2, 3), 3))
  dense <- as.matrix(hessian)
  named <- cbind(a = 1:6, b = 6:1)
  expect_equal(hessian %*% 1:6, dense %*% 1:6)
  expect_equal(1:6 %*% hessian, 1:6 %*% dense)
  expect_equal(hessian %*% named, dense %*% named)
  expect_equal(t(named) %*% hessian, t(named) %*% dense)
  expect_equal(hessian %*% Matrix::Diagonal(6), dense)
  expect_equal(Matrix::Diagonal(6) %*% hessian, dense)
  expect_equal(hessian %*% hessian, dense %*% dense)
  expect_output(print(hessian), "6 x 6 row Hessian on the .PU: 50 rows of 3 coordinates, 2 with")
})

test_on_devices("a row Hessian is the same at any number of threads", {
  rows <- random_rows(9001, c(14, 12), 8)
  results <- lapply(1:3, function(threads) {
    hessian <- row_hessian(rows$designs, rows$blocks, threads = threads)
    list(diag(hessian), hessian %*% sin(1:32), pcg_solve(hessian, sin(1:32)))
  })
  expect_identical(results[[2]], results[[1]])
  expect_identical(results[[3]], results[[1]])
})

test_that("designs may come in any numeric form", {
  blocks <- array(1:4, c(4, 4, 5))
  blocks <- blocks + aperm(blocks, c(2, 1, 3))
  designs <- list(1:5, data.frame(a = 5:1, b = 0.5), Matrix::Diagonal(5), matrix(TRUE, 5))
  clean <- lapply(designs, function(x) as.matrix(x) + 0)
  expect_equal(as.matrix(row_hessian(designs, blocks)), hessian_by_rows(clean, blocks))
})

test_on_devices("a saved row Hessian works, and can be moved to the CPU", {
  hessian <- do.call(row_hessian, random_rows(50, c(2, 3), 3))
  file <- withr::local_tempfile()
  saveRDS(hessian, file)
  expect_identical(readRDS(file) %*% 1:6, hessian %*% 1:6)
  expect_identical(pcg_solve(readRDS(file), 1:6), pcg_solve(hessian, 1:6))
  moved <- row_hessian(readRDS(file), device = "cpu")
  expect_identical(moved@device, "cpu")
  expect_equal(moved %*% 1:6, hessian %*% 1:6)
})

test_that("a GPU's row Hessian says what it needs where there is none", {
  skip_if("cuda" %in% devices, "there is a GPU")
  hessian <- do.call(row_hessian, random_rows(50, 2, 2))
  hessian@device <- "cuda"
  expect_error(hessian %*% 1:3, "needs a GPU", class = "fastgam_error_device")
  expect_identical(pcg_solve(hessian, 1:3, device = "cpu")$status, "converged")
})

test_that("the device holds one copy of a row Hessian, until that is collected", {
  skip_without_gpu()
  held <- function() {
    gc()
    .Call(ffi_gpu_counters)[["allocations"]]
  }
  before <- held()
  hessian <- do.call(row_hessian, c(random_rows(50, 2, 2), device = "cuda"))
  pcg_solve(hessian, hessian %*% 1:3, diag(3))
  expect_identical(held(), before + 1L)
  rm(hessian)
  expect_identical(held(), before)
})

test_that("bad rows are refused, with the place named", {
  rows <- random_rows(9000, c(2, 3), 4)
  refused <- function(message, designs = rows$designs, blocks = rows$blocks) {
    expect_error(row_hessian(designs, blocks), message, fixed = TRUE, class = "fastgam_error")
  }
  spoil <- function(at, value) replace(rows$blocks, matrix(at, ncol = 3, byrow = TRUE), value)
  refused("list of matrices, not matrix", designs = rows$designs[[1]])
  refused("`designs[[1]]` must be a numeric", designs = list(factor(1:9000)))
  refused("`designs[[1]]` has 3 rows, but `blocks` has 9000", designs = list(1:3))
  refused("5 designs", designs = rep(rows$designs[1], 5))
  refused("r x r x n", blocks = aperm(rows$blocks))
  refused("no coefficients", designs = list(), blocks = array(0, c(0, 0, 2)))
  refused("`blocks[, , 70]` is not symmetric", blocks = spoil(c(1, 2, 8000, 3, 4, 70), 9))
  refused("`blocks[, , 9000]` has a missing", blocks = spoil(c(3, 4, 9000), NA))
  refused("`blocks[, , 1]` has a missing", blocks = spoil(c(2, 2, 1), Inf))
  refused("Row 17 of `designs[[2]]`", designs = list(1:9000, replace(rows$designs[[2]], 9017, NaN)))
  refused("overflows", designs = list(rep(1e200, 9000)))
  expect_error(row_hessian(rows$designs), "`blocks` must", class = "fastgam_error_argument")
  hessian <- do.call(row_hessian, rows)
  expect_error(hessian %*% 1:3, "3 rows, but", class = "fastgam_error_argument")
  expect_error(hessian %*% c(1:6, NA), "missing", class = "fastgam_error_argument")
})
