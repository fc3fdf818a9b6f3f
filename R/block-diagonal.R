# A block-diagonal matrix is the list of its blocks. They need not be square, and may be empty.

# The indices that each of `sizes` covers when they are laid end to end.
spans <- function(sizes) {
  all <- vector("list", length(sizes))
  end <- 0
  for (i in seq_along(sizes)) {
    all[[i]] <- end + seq_len(sizes[[i]])
    end <- end + sizes[[i]]
  }
  names(all) <- names(sizes)
  all
}

row_spans <- function(blocks) spans(vapply(blocks, nrow, 0))

column_spans <- function(blocks) spans(vapply(blocks, ncol, 0))

# B x, or B' x.
block_times <- function(blocks, x, transpose = FALSE) {
  .Call(ffi_pieces_times, blocks, as.matrix(x), transpose)
}

# x B, or x B'.
block_on_right <- function(x, blocks, transpose = FALSE, symmetric = FALSE) {
  .Call(ffi_times_pieces, x, blocks, transpose, symmetric)
}

# B x C.
block_between <- function(left, x, right) block_times(left, block_on_right(x, right))

# B x B', or B' x B, for symmetric x.
block_sandwich <- function(blocks, x, transpose = FALSE) {
  block_on_right(block_times(blocks, x, transpose), blocks, !transpose, symmetric = TRUE)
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
