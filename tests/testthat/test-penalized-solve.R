random_problem <- function(n, p, seed = 1) {
  withr::local_seed(seed)
  list(
    x = matrix(stats::rnorm(n * p), n),
    y = stats::rnorm(n),
    s = crossprod(matrix(stats::rnorm(p * ceiling(p / 2)), ncol = p)),
    w = stats::rexp(n) * (seq_len(n) %% 7 > 0)
  )
}

test_on_devices("it agrees with the normal equations where they are sound", {
  for (shape in list(c(1, 1), c(50, 1), c(9, 12), c(300, 17), c(5000, 70))) {
    with(random_problem(shape[1], shape[2]), {
      gram <- crossprod(x, w * x) + s
      expected <- drop(solve(gram, crossprod(x, w * y)))
      fit <- penalized_solve(x, y, s, w)
      expect_named(fit, c("coefficients", "rss", "log_det"))
      expect_equal(fit$coefficients, expected, tolerance = 1e-10)
      expect_equal(fit$rss, sum(w * (y - x %*% expected)^2), tolerance = 1e-10)
      expect_equal(fit$log_det, determinant(gram)$modulus[1], tolerance = 1e-10)
    })
  }
})

test_on_devices("it solves what the normal equations cannot", {
  x <- outer(seq(0, 1, length.out = 2000), 0:13, `^`)
  expect_error(solve(crossprod(x)), "singular")
  expect_close(penalized_solve(x, rowSums(x))$coefficients, rep(1, 14), 1e-5)

  with(random_problem(100, 10), {
    expected <- penalized_solve(x, y, s)$coefficients
    units <- 10^seq(-90, 90, 20)
    fit <- penalized_solve(x * rep(units, each = 100), y, s * outer(units, units))
    expect_close(fit$coefficients * units, expected, 1e-10)

    # An overwhelming penalty on second differences leaves a straight line.
    line <- cbind(1, 1:10)
    fit <- penalized_solve(x, y, 1e20 * crossprod(diff(diag(10), differences = 2)))
    expect_close(fit$coefficients, line %*% qr.solve(x %*% line, y), 1e-10)

    fit <- penalized_solve(x, y, as_dense(list(diag(1e30, 5), s[1:5, 1:5])))
    expect_close(fit$coefficients[6:10], penalized_solve(x[, 6:10], y, s[1:5, 1:5])[[1]], 1e-10)
  })
})

test_on_devices("it takes other forms of its arguments", {
  with(random_problem(60, 4), {
    x <- matrix(as.integer(10 * x), 60, dimnames = list(NULL, letters[1:4]))
    expected <- penalized_solve(x + 0, y, s, w)
    expect_named(expected$coefficients, letters[1:4])
    expect_identical(penalized_solve(as.data.frame(x), y, Matrix::Matrix(s), w), expected)
    expect_equal(penalized_solve(Matrix::Matrix(x, sparse = TRUE), y, s, w), expected)
    expect_equal(penalized_solve(Matrix::Matrix(x, sparse = TRUE), y), penalized_solve(x, y, 0 * s))
    both <- penalized_solve(x, cbind(y, twice = 2 * y), s, w)
    expect_equal(both$coefficients[, "twice"], 2 * expected$coefficients)
    expect_equal(both$rss, c(y = 1, twice = 4) * expected$rss)
    specks <- diag(c(1, 1, 1e-40, -1e-19)) + 1e-17 * (1 - diag(4))
    expect_equal(penalized_solve(x, y, specks), penalized_solve(x, y, diag(c(1, 1, 0, 0))))
  })
})

test_on_devices("a singular system and bad input are errors that name the cause", {
  with(random_problem(20000, 3), {
    refuses <- function(code, message) expect_error(code, message, class = "fastgam_error")
    dummies <- cbind(1, y > 0, y <= 0)
    expect_error(penalized_solve(dummies, y), "singular", class = "fastgam_error_rank")
    expect_length(penalized_solve(dummies, y, diag(c(0, 1, 1)))$coefficients, 3)
    refuses(penalized_solve(cbind(x, empty = 0), y), "singular.*empty")
    refuses(penalized_solve(x[1:2, ], y[1:2]), "singular")
    refuses(penalized_solve(x, y, weights = 0), "singular")
    refuses(penalized_solve(replace(x, 5, NA), y), "`X` has missing")
    refuses(penalized_solve(x, replace(y, 5, Inf)), "`y` has missing")
    refuses(penalized_solve(x, y[-1]), "19999 values")
    refuses(penalized_solve(x[, 0], y), "no columns")
    refuses(penalized_solve(letters, y), "numeric")
    refuses(penalized_solve(x, y, diag(2)), "2 by 2")
    refuses(penalized_solve(x, y, matrix(1:9, 3)), "symmetric")
    refuses(penalized_solve(x, y, diag(c(1, 1, -1))), "semidefinite")
    refuses(penalized_solve(x, y, s, -w), "none negative")
  })
})

test_that("the GPU's triangle is the CPU's, in tiles too", {
  skip_without_gpu()
  allocations <- .Call(ffi_gpu_counters)[["allocations"]]
  with(random_problem(1000, 7), {
    on <- function(settings) .Call(ffi_triangle, x, y, w, settings)
    tiled <- on(replace(device_settings(2, "cuda"), "tile_bytes", 2e4))
    expect_close(abs(tiled), abs(on(device_settings(2))), 1e-12)
  })
  expect_identical(.Call(ffi_gpu_counters)[["allocations"]], allocations)
})

test_that("the solver's CUDA kernels compile", {
  skip_without_nvrtc()
  expect_null(compile_module("triangle.cu"))
})

test_that("a design of many tiles gives one answer at any number of threads", {
  with(random_problem(30011, 60), {
    solved <- function(threads) penalized_solve(x, y, weights = w, threads = threads)
    expect_identical(solved(1), solved(2))
    expect_close(solved(2)$coefficients, unname(lm.wfit(x, y, w)$coefficients), 1e-10)
  })
})
