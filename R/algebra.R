# Dense algebra on the session's threads, for matrices of p by p. Results have no names.

# a b.
times <- function(a, b) block_times(list(a), b)

# a'b and ab', when they are known to be symmetric.
symmetric_cross <- function(a, b = a) .Call(ffi_symmetric_cross, a, b)
symmetric_outer <- function(a, b = a) block_on_right(a, list(b), transpose = TRUE, symmetric = TRUE)

# b R^-1, where the square matrix a is QR.
divide_by_triangle <- function(b, a) .Call(ffi_divide_by_triangle, b, a)

# A matrix whose cross-product is `gram`, with one row for each of its dimensions.
gram_root <- function(gram, tolerance = -1) {
  size <- sqrt(pmax(diag(gram), 0))
  size[size == 0] <- 1
  # The warning says only that the rank is not full.
  root <- suppressWarnings(chol(gram / outer(size, size), pivot = TRUE, tol = tolerance))
  root <- root[seq_len(attr(root, "rank")), order(attr(root, "pivot")), drop = FALSE]
  root * rep(size, each = nrow(root))
}
