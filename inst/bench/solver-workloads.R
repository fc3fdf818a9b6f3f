# The inputs on which the stand-alone solvers are timed.

sparse_patterns <- list(
  grid = function(side = 120) {
    steps <- Matrix::diff(Matrix::Diagonal(side))
    rbind(
      Matrix::Diagonal(side^2),
      Matrix::kronecker(Matrix::Diagonal(side), steps),
      Matrix::kronecker(steps, Matrix::Diagonal(side))
    )
  },
  banded = function() splines::splineDesign(-3:500, runif(20000, 0, 497), sparse = TRUE),
  grouped = function() {
    cbind(Matrix::t(Matrix::fac2sparse(gl(5000, 10))), matrix(rnorm(150000), 50000))
  },
  random = function() rbind(Matrix::Diagonal(1000), Matrix::rsparsematrix(4000, 1000, 0.003)),
  KNex = function() get(utils::data("KNex", package = "Matrix", envir = environment()))$mm
)

# Columns are correlated, as a spline's are, so that a solve takes a realistic number of steps.
simulate_rows <- function(n, widths, r) {
  set.seed(1)
  walk <- function(width) {
    x <- matrix(rnorm(n * width), n)
    for (j in seq_len(width)[-1]) {
      x[, j] <- 0.8 * x[, j - 1] + x[, j]
    }
    x
  }
  blocks <- rep_len(replicate(997, tcrossprod(cumsum(rnorm(r)))), r * r * n)
  dim(blocks) <- c(r, r, n)
  list(designs = lapply(widths, walk), blocks = blocks)
}
