random_nodes <- function(p, count) {
  list(
    matrices = array(replicate(count, crossprod(matrix(rnorm(2 * p^2), 2 * p))), c(p, p, count)),
    diagonals = matrix(rexp(p * count), p),
    vectors = matrix(rnorm(p * count), p),
    weights = prop.table(runif(count))
  )
}

node_sizes <- list(c(1, 1), c(1, 5), c(6, 1), c(7, 300), c(37, 9))

test_on_devices("total_covariance() is the law of total covariance", {
  withr::local_seed(1)
  for (size in node_sizes) {
    x <- random_nodes(size[1], size[2])
    expected <- apply(x$matrices, 1:2, weighted.mean, x$weights) +
      cov.wt(t(x$vectors), x$weights, method = "ML")$cov
    expect_close(total_covariance(x$matrices, x$vectors, 3 * x$weights), expected, 1e-13)
  }
})

test_on_devices("total_covariance() takes lists and integers, and keeps small spreads", {
  coefficients <- rbind(a = c(1L, 3L), b = c(0L, 0L))
  expected <- matrix(c(3, 0, 0, 2), 2, dimnames = list(c("a", "b"), c("a", "b")))
  expect_equal(total_covariance(list(diag(1L, 2), diag(3L, 2)), coefficients), expected)
  expect_equal(total_covariance(list(diag(2), diag(3, 2)), coefficients + 1e12), expected)
})

test_that("total_covariance() names a bad argument", {
  refuses <- function(code, text) expect_error(code, text, class = "fastgam_error_argument")
  ones <- array(1, c(2, 2, 3))
  b <- matrix(0, 2, 3)
  refuses(total_covariance(ones, t(b)), "2 matrices of 3 by 3")
  refuses(total_covariance(list(diag(2), diag(2), diag(3)), b), "3 matrices of 2 by 2")
  refuses(total_covariance(ones, b + NA), "`coefficients`")
  refuses(total_covariance(ones * Inf, b), "finite")
  refuses(total_covariance(replace(ones, 2, 0), b), "symmetric")
  for (weights in list(1:2, c(1, -1, 1), numeric(3), c(1, NA, 1), letters[1:3])) {
    refuses(total_covariance(ones, b, weights), "`weights`")
  }
})

test_on_devices("nodes are solved and inverted together", {
  withr::local_seed(2)
  settings <- in_session(node_settings)
  for (size in node_sizes) {
    x <- random_nodes(size[1], size[2])
    each <- seq_len(size[2])
    for (shared in c(FALSE, TRUE)) {
      matrices <- if (shared) asplit(x$matrices, 3)[[1]] else x$matrices
      whole <- lapply(each, function(m) {
        asplit(x$matrices, 3)[[if (shared) 1 else m]] + diag(x$diagonals[, m], size[1])
      })
      found <- .Call(ffi_solve_nodes, matrices, x$diagonals, x$vectors, settings)
      expect_close(found$log_dets, log(vapply(whole, det, 0)), 1e-12)
      expect_close(
        found$solutions,
        sapply(each, function(m) solve(whole[[m]], x$vectors[, m])),
        1e-12
      )
      expect_close(
        mix_nodes(matrices, x$diagonals, x$vectors, x$weights, 1, settings),
        total_covariance(lapply(whole, solve), x$vectors, x$weights),
        1e-12
      )
    }
  }
})

test_on_devices("an indefinite node is marked, and leaves the others alone", {
  settings <- in_session(node_settings)
  diagonals <- cbind(c(1, 1), c(1, -2), c(3, 3))
  found <- .Call(ffi_solve_nodes, diag(2), diagonals, matrix(1, 2, 3), settings)
  expect_equal(found$log_dets, c(log(4), NaN, log(16)))
  expect_equal(found$solutions[, 3], c(0.25, 0.25))
  expect_error(
    mix_nodes(diag(2), diagonals, diagonals, rep(1 / 3, 3), 1, settings),
    class = "fastgam_error_numerical"
  )
})

test_that("the nodes' kernels compile", {
  skip_without_nvrtc()
  expect_no_error(compile_module("nodes.cu"))
})
