# Dense algebra on the session's threads, for matrices of p by p. Results have no names.

# a b.
times <- function(a, b) block_times(list(a), b)

# ab', when it is known to be symmetric.
symmetric_outer <- function(a, b = a) block_on_right(a, list(b), transpose = TRUE, symmetric = TRUE)

# diag(a b).
product_diagonal <- function(a, b) .Call(ffi_product_diagonal, a, b)

transposed <- function(a) .Call(ffi_transpose, a)

kronecker_product <- function(matrices) Reduce(function(a, b) .Call(ffi_kronecker, a, b), matrices)

# As chol() and chol2inv(). `problem` says what it means if `a` is not positive definite.
cholesky <- function(a, problem) .Call(ffi_cholesky, a) %||% abort("numerical", "%s.", problem)
cholesky_inverse <- function(root) .Call(ffi_cholesky_inverse, root)

is_positive_definite <- function(a) !is.null(.Call(ffi_cholesky, a))

# b R^-1, where the square matrix a is QR.
divide_by_triangle <- function(b, a) .Call(ffi_divide_by_triangle, b, a)

# Which columns are `kept`, since more than a share `tolerance` of their length lies outside the
# span of those before, and the `triangle` of their QR factors.
qr_in_order <- function(x, tolerance) .Call(ffi_qr_in_order, x, tolerance)

# A matrix whose cross-product is `gram`, with one row for each of its dimensions, and rows of zeros
# beneath if it is to be `square`.
gram_root <- function(gram, tolerance = -1, square = FALSE) {
  root <- .Call(ffi_gram_root, gram, tolerance)
  rank <- attr(root, "rank")
  attr(root, "rank") <- NULL
  if (square || rank == nrow(root)) root else root[seq_len(rank), , drop = FALSE]
}
