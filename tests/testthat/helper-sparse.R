differences <- function(n, order = 1) {
  Matrix::Matrix(diff(diag(n), differences = order), sparse = TRUE)
}

grid_differences <- function(side) {
  d <- differences(side)
  identity <- Matrix::Diagonal(side)
  rbind(Matrix::kronecker(identity, d), Matrix::kronecker(d, identity))
}

band_matrix <- function(m, n) {
  splines::splineDesign(-3:n, seq(0, n - 3, length.out = m), sparse = TRUE)
}

# The largest error in any column, relative to that column's largest entry.
column_error <- function(actual, expected) {
  largest <- function(x) apply(abs(as.matrix(x)), 2, max)
  max(largest(as.matrix(actual) - as.matrix(expected)) / largest(expected))
}
