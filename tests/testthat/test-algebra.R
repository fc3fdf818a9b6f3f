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
        symmetric_cross(dense),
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
      crossprod(dense),
      tcrossprod(dense)
    )
    expect_equal(found, expected, tolerance = 1e-12)
    expect_identical(found[4:7], lapply(found[4:7], t))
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
