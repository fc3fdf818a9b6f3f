# A block-diagonal matrix is the list of its blocks. They need not be square, and may be empty.

# The indices that each of `sizes` covers when they are laid end to end.
spans <- function(sizes) {
  Map(function(size, end) end - size + seq_len(size), sizes, cumsum(sizes))
}

row_spans <- function(blocks) spans(vapply(blocks, nrow, 0))

column_spans <- function(blocks) spans(vapply(blocks, ncol, 0))

transposed <- function(blocks) lapply(blocks, t)

# B x.
block_times <- function(blocks, x) {
  x <- as.matrix(x)
  parts <- Map(function(block, at) block %*% x[at, , drop = FALSE], blocks, column_spans(blocks))
  do.call(rbind, parts)
}

# B x C.
block_between <- function(left, x, right) {
  block_times(left, t(block_times(transposed(right), t(x))))
}

# B x B', for symmetric x.
block_sandwich <- function(blocks, x) {
  x <- block_times(blocks, t(block_times(blocks, x)))
  (x + t(x)) / 2
}

as_dense <- function(blocks) {
  rows <- row_spans(blocks)
  columns <- column_spans(blocks)
  dense <- matrix(0, sum(lengths(rows)), sum(lengths(columns)))
  for (i in seq_along(blocks)) {
    dense[rows[[i]], columns[[i]]] <- blocks[[i]]
  }
  dense
}

# A matrix whose cross-product is `gram`, with one row for each of its dimensions.
gram_root <- function(gram, tolerance = -1) {
  size <- sqrt(pmax(diag(gram), 0))
  size[size == 0] <- 1
  # The warning says only that the rank is not full.
  root <- suppressWarnings(chol(gram / outer(size, size), pivot = TRUE, tol = tolerance))
  root <- root[seq_len(attr(root, "rank")), order(attr(root, "pivot")), drop = FALSE]
  root * rep(size, each = nrow(root))
}
