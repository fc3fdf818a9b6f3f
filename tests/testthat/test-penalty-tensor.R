tensor_data <- function(n = 600) {
  withr::local_seed(1)
  d <- data.frame(x = runif(n), z = rbeta(n, 1, 3), u = runif(n), f = gl(8, 1, n))
  d$y <- sin(4 * d$x) * d$z + d$u + rnorm(n, sd = 0.3)
  d
}

last_smooth <- function(formula, ...) {
  smooths <- fastgam(formula, data = tensor_data(), ...)$smooth
  smooths[[length(smooths)]]
}

test_that("a tensor product's margins give a basis like that of the whole term", {
  smooths <- list(
    last_smooth(y ~ te(x, z, k = c(7, 9))),
    last_smooth(y ~ te(x, z, k = c(40, 4), bs = "ps", m = list(3, 2), np = FALSE)),
    last_smooth(y ~ te(x, z, k = 8), select = TRUE),
    last_smooth(y ~ te(x, z, u, k = 4, bs = c("tp", "ps", "cr"))),
    last_smooth(y ~ te(x, z, u, d = 2:1, k = c(12, 5))),
    last_smooth(y ~ te(x, z, bs = "cc", k = 9)),
    last_smooth(y ~ te(x, z, k = 8, fx = c(TRUE, FALSE))),
    last_smooth(y ~ te(x, z, k = 8, by = u)),
    last_smooth(y ~ ti(x, z, k = 9, bs = "ps"))
  )
  for (smooth in smooths) {
    basis <- diagonalise_tensor(smooth)
    expect_equal(basis$inverse %*% basis$forward, diag(smooth$df), tolerance = 1e-12)
    for (j in seq_along(smooth$S)) {
      expect_equal(
        crossprod(basis$forward, smooth$S[[j]] %*% basis$forward),
        diag(basis$diagonals[, j]),
        tolerance = 1e-10
      )
    }
    # REML needs the null space to be orthonormal, and ML the rest to be orthogonal to it.
    null <- rowSums(basis$diagonals) == 0
    whole <- diagonalise(smooth$S, smooth$rank, smooth$df)
    expect_identical(sum(null), sum(rowSums(whole$diagonals) == 0))
    expect_equal(crossprod(basis$forward)[null, ], diag(smooth$df)[null, ], tolerance = 1e-10)
  }
})

test_that("penalties and constraints that break the pattern are left to the whole term", {
  expect_null(diagonalise_tensor(last_smooth(y ~ te(x, z, k = 8, bs = "cs"))))
  expect_null(diagonalise_tensor(last_smooth(y ~ te(x, z, k = c(40, 4), bs = "ps", m = 3:2))))
  smooth <- last_smooth(y ~ te(x, z, k = 8))
  smooth$S[[1]] <- smooth$S[[1]] + 1e-6 * smooth$S[[2]]
  expect_null(diagonalise_tensor(smooth))
})

test_that("fits with large tensor products are gam()'s", {
  d <- tensor_data()
  for (formula in c(
    y ~ te(x, z, k = 8),
    y ~ s(x) + te(x, z, k = 8),
    y ~ te(x, f, bs = c("cr", "re"), k = 8)
  )) {
    for (method in c("REML", "ML")) {
      fit <- fastgam(formula, data = d, method = method)
      expected <- mgcv::gam(formula, data = d, method = method, sp = fit$sp)
      expect_equal(fit$gcv.ubre, expected$gcv.ubre, tolerance = 1e-7, ignore_attr = TRUE)
      expect_equal(fit$fitted.values, expected$fitted.values, tolerance = 1e-7, ignore_attr = TRUE)
    }
  }
})
