# A block-diagonal matrix is the list of its blocks. They need not be square, and may be empty.

# The indices that each of `sizes` covers when they are laid end to end.
spans <- function(sizes) .Call(ffi_spans, sizes)

row_spans <- function(blocks) spans(vapply(blocks, nrow, 0))

column_spans <- function(blocks) spans(vapply(blocks, ncol, 0))

# B x, or B' x.
block_times <- function(blocks, x, transpose = FALSE) {
  .Call(ffi_pieces_times, blocks, x, transpose)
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

as_dense <- function(blocks) .Call(ffi_as_dense, blocks)
