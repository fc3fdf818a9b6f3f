# Matrix's sparse QR factors, in a form that is the same for every version of Matrix, and what they
# say about rank. See docs/sparse-qr.md.

as_general_sparse <- function(x, name) {
  if (!inherits(x, "Matrix") && !(is.matrix(x) && (is.numeric(x) || is.logical(x)))) {
    abort("argument", "`%s` must be a numeric matrix, not %s.", name, quoted(class(x)[1]))
  }
  if (!isS4(x)) {
    x <- unclass(x)
  }
  # General comes first, or a nearly symmetric matrix would be made symmetric.
  x <- methods::as(methods::as(methods::as(x, "generalMatrix"), "CsparseMatrix"), "dMatrix")
  check_finite_values(x@x, name, 1)
  x
}

scale_sparse_columns <- function(x, by) {
  x@x <- x@x * rep.int(by, diff(x@p))
  x@factors <- list()
  x
}

compressed_columns <- function(x) list(m = nrow(x), p = x@p, i = x@i, x = x@x)

# Roughly the nonzeros of the factors. Matrix does not disclose its column ordering beforehand, but
# orders A'A, less any dense rows, in much the same way for a Cholesky factor, which costs far less.
estimate_fill <- function(a) {
  a@x[] <- 1
  a <- a[, diff(a@p) > 0, drop = FALSE]
  if (ncol(a) == 0) {
    return(0)
  }
  lengths <- tabulate(a@i + 1L, nrow(a))
  gram <- Matrix::crossprod(a[lengths <= 10 * sqrt(ncol(a)), , drop = FALSE])
  order <- Matrix::Cholesky(gram, super = NA, Imult = 1)@perm + 1L
  .Call(ffi_sparse_fill, compressed_columns(a[, order, drop = FALSE])) + max(lengths)^2 / 2
}

# Stated in ?sparse_qr.
check_fill <- function(a, most = 1e9) {
  fill <- if (prod(dim(a)) > most) estimate_fill(a) else 0
  if (fill > most) {
    abort(
      "limit",
      "The sparse QR factors would have about %.2g nonzeros (%.0f GB), and the limit is %.0g.\n%s",
      fill,
      12e-9 * fill,
      most,
      "Use fewer rows or columns, or solve the normal equations with `Matrix::Cholesky()`."
    )
  }
}

factorise_sparse <- function(a) {
  # Matrix squares the entries, so bring them near 1. Powers of two add no rounding error.
  sizes <- Matrix::colSums(abs(a))
  scale <- 2^-pmin(pmax(round(log2(sizes)), -1000), 1000)
  a <- Matrix::drop0(scale_sparse_columns(a, scale))
  explaining("memory", "Matrix could not order the matrix", check_fill(a))
  # Matrix warns of structural deficiency, which the caller reports with every other kind.
  qr <- explaining(
    "memory",
    "Matrix could not factorise the matrix",
    suppressWarnings(Matrix::qr(a))
  )
  read_sparse_factors(qr, scale)
}

# `qr` factorises a matrix whose columns were multiplied by `scale`. Column j of the triangle `r`
# has unit length, and stands for column `order[j]` of the matrix, whose length is `norms[j]`.
read_sparse_factors <- function(qr, scale = rep(1, ncol(qr@R))) {
  n <- ncol(qr@R)
  order <- if (length(qr@q) > 0) qr@q + 1L else seq_len(n)
  # Transposing sorts the indices, which some versions of Matrix leave unsorted.
  r <- Matrix::t(Matrix::t(qr@R)[, seq_len(n), drop = FALSE])
  r@Dimnames <- list(NULL, NULL)
  norms <- sqrt(Matrix::colSums(r^2))
  if (!all(is.finite(c(norms, qr@beta, sum(qr@V@x))))) {
    abort("data", "The QR factors have missing or infinite values.")
  }
  r <- Matrix::triu(scale_sparse_columns(r, ifelse(norms > 0, 1 / norms, 0)))
  list(qr = qr, r = r, order = order, norms = norms / scale[order])
}

# The 2-norm of diag(weights) r^-1, from below, and the column that r^-1 stretches most.
inverse_norm <- function(r, weights = 1) {
  bounds <- ifelse(Matrix::diag(r) == 0, Inf, weights / abs(Matrix::diag(r)))
  found <- list(norm = max(bounds), column = which.max(bounds))
  transposed <- Matrix::t(r)
  # An irregular start, which leaves the user's random numbers alone.
  x <- 0.5 + sin(seq_len(ncol(r))^2)
  for (step in 1:3) {
    if (!is.finite(found$norm) || all(x == 0)) {
      break
    }
    image <- as.vector(Matrix::solve(transposed, weights * x / max(abs(x))))
    x <- weights * as.vector(Matrix::solve(r, image / sqrt(sum(image^2))))
    size <- sqrt(sum(x^2))
    if (all(image == 0)) {
      break
    } else if (!is.finite(size)) {
      found$norm <- Inf
    } else if (size > 2 * found$norm) {
      found <- list(norm = size, column = which.max(abs(x)))
    } else {
      found$norm <- max(found$norm, size)
    }
  }
  found
}

# How near the columns, each of unit length, come to being dependent, and one that is to blame. A
# small diagonal of R would miss a column that is the difference of two much longer ones.
weakest_column <- function(factors) {
  found <- inverse_norm(factors$r)
  list(distance = 1 / found$norm, column = factors$order[found$column])
}

rank_tolerance <- function(factors) max(nrow(factors$qr@V), 16) * .Machine$double.eps

describe_column <- function(names, column) {
  name <- names[column]
  if (length(name) == 1 && !is.na(name) && nzchar(name)) quoted(name) else as.character(column)
}
