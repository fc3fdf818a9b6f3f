# Algebra on levels. "Blocks" are an array with a small matrix for each level. A Gram matrix with
# levels is laid out as src/core/engine.h says: G has a corner for the shared columns, the levels'
# rows B beside it, and blocks D.

level_settings <- function(width, threads = getOption("fastgam.threads")) {
  list(width = width, threads = resolve_threads(threads), simd = unname(chosen_simd()))
}

# An environment, so that a saved fit holds one copy for all its covariances.
new_level_gram <- function(values, width) {
  shared <- seq_len(nrow(values) - width)
  own <- length(shared) + seq_len(ncol(values) - length(shared))
  corner <- values[shared, shared, drop = FALSE]
  blocks <- values[length(shared) + seq_len(width), own]
  dim(blocks) <- c(width, width, length(own) / width)
  parts <- list(values = values, corner = (corner + t(corner)) / 2, blocks = blocks)
  list2env(parts, parent = emptyenv())
}

# B', or its part for some `levels`.
level_rows <- function(gram, levels = seq_len(dim(gram$blocks)[3])) {
  d <- nrow(gram$corner)
  gram$values[seq_len(d), d + level_indices(levels, nrow(gram$blocks)), drop = FALSE]
}

# U' for the U of gather_levels(), or its part for some `levels`.
loaded_rows <- function(gram, loadings, levels = seq_len(dim(gram$blocks)[3])) {
  rows <- level_rows(gram, levels)
  load <- function(loading) times_blocks(rows, t_blocks(pick_blocks(loading, levels)))
  do.call(rbind, lapply(loadings, load))
}

level_indices <- function(levels, width) rep((levels - 1L) * width, each = width) + seq_len(width)

# U'V, where U has the columns P B for each P in the list `left`, and V likewise. V defaults to U.
gather_levels <- function(gram, left, settings, right = NULL) {
  .Call(ffi_level_gather, gram$values, left, right, settings)
}

# U'x for the same U, and `x` with a row for each of the levels' coefficients.
loaded_times <- function(gram, left, x, settings) {
  d <- nrow(gram$corner)
  x <- t(x)
  do.call(
    rbind,
    lapply(left, function(loading) {
      padded <- rbind(matrix(0, d, nrow(x)), t(times_blocks(x, loading)))
      gram_times(gram, padded, settings)[seq_len(d), , drop = FALSE]
    })
  )
}

# G x.
gram_times <- function(gram, x, settings) {
  shared <- seq_len(nrow(gram$corner))
  product <- .Call(ffi_level_times, gram$values, gram$blocks, x, settings)
  product[shared, ] <- product[shared, ] + gram$corner %*% x[shared, , drop = FALSE]
  product
}

# `x` is blocks, or a matrix with columns for each level in turn. Each of the others is blocks, or
# one matrix for all the levels.
times_blocks <- function(x, ...) {
  for (blocks in list(...)) {
    x <- .Call(ffi_times_blocks, x, blocks, prod(dim(x)[-1]) / nrow(blocks))
  }
  x
}

t_blocks <- function(blocks) {
  if (all(dim(blocks)[1:2] == 1)) blocks else aperm(blocks, c(2, 1, 3))
}

pick_blocks <- function(blocks, which) blocks[,, which, drop = FALSE] # nolint: commas_linter.

cross_blocks <- function(blocks) times_blocks(t_blocks(blocks), blocks)

# `map` times each block.
map_blocks <- function(map, blocks) {
  product <- map %*% `dim<-`(blocks, c(ncol(map), prod(dim(blocks)[-1])))
  dim(product) <- c(nrow(map), dim(blocks)[-1])
  product
}

# Each block times a diagonal matrix, and plus one.
scale_blocks <- function(blocks, diagonal) blocks * rep(diagonal, each = nrow(blocks))

shift_blocks <- function(blocks, diagonal) blocks + c(diag(diagonal, nrow(blocks)))

# Zeros for the rows and columns that are not `kept`.
mask_blocks <- function(blocks, kept) if (all(kept)) blocks else blocks * c(outer(kept, kept))

block_diagonals <- function(blocks) {
  if (nrow(blocks) == 1) c(blocks) else blocks[c(diag(nrow(blocks))) == 1]
}

# Triangular blocks whose cross-products are the inverses. A column that depends on those before
# it, to within `tolerance`, is left out.
inverse_roots <- function(blocks, tolerance = 0) .Call(ffi_block_roots, blocks, tolerance)

# The row and column in a whole matrix of each entry of its blocks, given the blocks' `columns`.
block_cells <- function(columns) {
  width <- nrow(columns)
  cbind(c(columns[rep(seq_len(width), width), ]), rep(c(columns), each = width))
}
