random_matrix <- function(rows, columns = rows) matrix(rnorm(rows * columns), rows, columns)

on_threads <- function(threads, code) {
  with_session("cpu", threads, fastgam_control(), function(session) code)
}

test_that("block products are those of the dense matrices, at any number of threads", {
  withr::local_seed(1)
  for (trial in 1:12) {
    sizes <- matrix(sample(c(0, 1, 7, 40, 130, 290), 6, TRUE), 2)
    blocks <- Map(random_matrix, sizes[1, ], sizes[2, ])
    dense <- as_dense(blocks)
    right <- crossprod(random_matrix(ncol(dense)))
    left <- crossprod(random_matrix(nrow(dense)))
    products <- function() {
      list(
        block_times(blocks, right),
        block_times(blocks, left, transpose = TRUE),
        block_on_right(left, blocks),
        block_sandwich(blocks, right),
        block_sandwich(blocks, left, transpose = TRUE),
        symmetric_outer(dense)
      )
    }
    found <- on_threads(2, products())
    expected <- list(
      dense %*% right,
      crossprod(dense, left),
      left %*% dense,
      dense %*% right %*% t(dense),
      t(dense) %*% left %*% dense,
      tcrossprod(dense)
    )
    expect_equal(found, expected, tolerance = 1e-12)
    expect_identical(found[4:6], lapply(found[4:6], t))
    expect_identical(on_threads(1, products()), found)
  }
})

test_that("factors cut into tiles are LAPACK's, at any number of threads", {
  withr::local_seed(2)
  for (size in c(1, 9, 48, 49, 131, 530, 1010)) {
    a <- random_matrix(size) + diag(3 * sqrt(size), size)
    gram <- crossprod(a)
    results <- function() {
      list(
        abs(divide_by_triangle(a, a)),
        mix_nodes(gram, matrix(0, size), matrix(0, size), 1, 1, list(threads = 1))
      )
    }
    found <- on_threads(2, results())
    expect_equal(found, list(abs(qr.Q(qr(a))), chol2inv(chol(gram))), tolerance = 1e-11)
    expect_identical(on_threads(1, results()), found)
  }
})

# Runs `code` with the BLAS's products, and then with each of our own kernels.
with_each_product <- function(code) {
  withr::defer(.Call(ffi_choose_products, -1))
  for (choice in c(0, seq_along(.Call(ffi_cpu_info)$simd))) {
    .Call(ffi_choose_products, choice)
    eval(substitute(code), new.env(parent = parent.frame()))
  }
}

# The result of `code`, which must not depend on the threads.
on_any_threads <- function(code) {
  run <- function(threads, code, env) on_threads(threads, eval(code, env))
  found <- lapply(1:2, run, substitute(code), parent.frame())
  testthat::expect_identical(found[[1]], found[[2]])
  found[[1]]
}

test_that("every kernel gives R's products, of dense operands and of those with zeros", {
  withr::local_seed(3)
  with_each_product({
    for (trial in 1:10) {
      size <- sample(c(1, 3, 8, 25, 97, 203, 300), 3, TRUE)
      a <- random_matrix(size[1], size[2])
      b <- random_matrix(size[2], size[3])
      a[abs(row(a) - col(a)) > sample(c(0, 50, Inf), 1)] <- 0
      b[row(b) - col(b) > sample(c(-20, 0, Inf), 1)] <- 0
      found <- on_any_threads(list(
        times(a, b),
        block_times(list(t(a)), b, transpose = TRUE),
        block_on_right(a, list(t(b)), transpose = TRUE)
      ))
      expect_equal(found, rep(list(a %*% b), 3), tolerance = 1e-13)
    }
    gram <- crossprod(random_matrix(400, 270))
    expect_equal(cholesky(gram), chol(gram), tolerance = 1e-13)
    expect_equal(cholesky_inverse(chol(gram)), solve(gram), tolerance = 1e-12)
  })
})

test_that("work on entries is R's", {
  withr::local_seed(4)
  for (size in list(c(0, 3), c(1, 1), c(17, 5), c(270, 301))) {
    a <- random_matrix(size[1], size[2])
    b <- random_matrix(size[2], size[1])
    small <- random_matrix(2, 3)
    expect_identical(on_any_threads(transposed(a)), t(a))
    expect_equal(on_any_threads(product_diagonal(a, b)), rowSums(a * t(b)))
    expect_equal(on_any_threads(kronecker_product(list(a, small))), kronecker(a, small))
  }
})

test_that("a matrix that is not positive definite has no Cholesky factor", {
  for (corner in c(-1, NaN, Inf)) {
    expect_error(cholesky(diag(c(1, corner)), "No"), class = "fastgam_error_numerical")
  }
})

test_that("roots and QR factors find the rank", {
  withr::local_seed(5)
  for (size in list(c(1, 1), c(3, 9), c(64, 64), c(64, 100), c(130, 131), c(300, 450))) {
    scales <- 10^runif(size[2], -4, 4)
    x <- random_matrix(size[1] + 5, size[1]) %*% random_matrix(size[1], size[2])
    x[, sample(size[2], size[2] - size[1])[-1]] <- x[, 1]
    if (size[2] > size[1]) {
      x[, 2] <- 0
    }
    expected <- qr(x, tol = 1e-9)
    kept <- expected$pivot[seq_len(expected$rank)]
    scaled <- x * rep(scales, each = nrow(x))
    unscaled_gram <- function(root, at = TRUE) crossprod(root) / tcrossprod(scales[at])

    root <- on_any_threads(gram_root(crossprod(scaled), 1e-12))
    expect_identical(nrow(root), expected$rank)
    expect_equal(unscaled_gram(root), crossprod(x), tolerance = 1e-10)
    found <- on_any_threads(qr_in_order(scaled, 1e-9))
    expect_identical(which(found$kept), kept)
    expect_equal(unscaled_gram(found$triangle, kept), crossprod(x[, kept]), tolerance = 1e-12)
  }
  expect_identical(gram_root(diag(0, 3), square = TRUE), diag(0, 3))
  expect_identical(gram_root(diag(0, 0)), diag(0, 0))
})

test_that("the spread of a Cholesky factor is that of its definition", {
  withr::local_seed(6)
  for (sizes in list(1, c(4, 9), c(100, 60, 1, 170), 290)) {
    p <- sum(sizes)
    inverse <- lapply(sizes, random_matrix)
    root <- chol(crossprod(random_matrix(2 * p, p)))
    whitening <- on_any_threads(gam_whitening(inverse, root))
    expect_equal(crossprod(root %*% whitening), diag(p))
    rates <- cbind(as_dense(lapply(sizes, function(size) matrix(runif(2 * size), size))), runif(p))
    covariance <- crossprod(random_matrix(ncol(rates)))
    whole <- lapply(seq_len(ncol(rates)), function(j) diag(rates[, j], p))
    changes <- lapply(whole, function(rate) half_upper(p) * (t(whitening) %*% rate %*% whitening))
    expected <- Reduce(`+`, lapply(mix_changes(changes, covariance), tcrossprod))
    for (given in list(rates, unlist(whole))) {
      found <- on_any_threads(.Call(ffi_factor_spread, whitening, given, covariance))
      expect_equal(found, expected, tolerance = 1e-12)
    }
  }
})
