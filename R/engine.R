# The engine holds the rows, as margins, on one device. A block is a vector of margin numbers, and
# its columns are the row-wise Kronecker product of theirs. See src/core/engine.h.

new_margins <- function() {
  margins <- new.env(parent = emptyenv())
  margins$all <- list()
  margins
}

# Returns the margin's number. Terms that have a margin in common share it.
add_margin <- function(margins, margin) {
  margin$map <- NULL
  known <- Position(function(other) identical(other, margin), margins$all)
  if (!is.na(known)) {
    return(known)
  }
  margins$all <- c(margins$all, list(margin))
  length(margins$all)
}

# A column of ones if `constant`, then the columns `x`, each less its shift and times its scale.
stored_margin <- function(
  x = list(),
  shift = numeric(length(x)),
  scale = rep(1, length(x)),
  constant = length(x) == 0
) {
  width <- length(x) + constant
  list(kind = "stored", columns = width, width = width, x = x, shift = shift, scale = scale)
}

matrix_columns <- function(x) lapply(seq_len(ncol(x)), function(j) as.double(x[, j]))

factor_margin <- function(level, count) {
  list(kind = "factor", columns = count, width = 1, level = level)
}

block_columns <- function(margins, block) {
  prod(vapply(margins$all[block], function(margin) margin$columns, 0))
}

# `rows` has the family's name and any of y, prior, trials and offset. `blocks` and `passes` tell
# the choice of device how much work there is.
open_engine <- function(session, n, margins, rows, blocks = list(), passes = 1) {
  device <- choose_device(session, n, margins$all, blocks, passes)
  simd <- .Call(ffi_cpu_info)$simd
  settings <- list(
    threads = session$threads,
    cache_bytes = session$control$cache_mb * 2^20,
    progress = progress_callback(session),
    simd = match(check_choice(getOption("fastgam.simd", simd), "fastgam.simd", simd), simd),
    cuda = if (device == "cuda") cuda_options()
  )
  handle <- .Call(ffi_engine_open, c(list(n = n, margins = margins$all), rows), settings)
  session$handles <- c(session$handles, handle)
  list(handle = handle, n = n, device = device)
}

# For passes that use only the model matrix.
no_response <- list(family = "gaussian identity")

# Frees an engine before its session ends.
close_engine <- function(engine) .Call(ffi_engine_close, engine$handle)

# Returns `sums`, `scores`, `gram` and the row `outputs` numbered in `keep`, with keep's names.
# inst/kernels/modes.h says what each mode computes.
run_pass <- function(
  engine,
  mode,
  blocks = list(),
  coef = NULL,
  form = NULL,
  gram = FALSE,
  stride = 1,
  parameters = 1,
  keep = integer()
) {
  request <- list(
    mode = mode,
    blocks = blocks,
    coef = coef,
    form = form,
    gram = gram,
    stride = stride,
    parameters = parameters,
    keep = keep
  )
  result <- .Call(ffi_pass, engine$handle, request)
  names(result$outputs) <- names(keep)
  result
}

column_means <- function(engine, blocks) {
  drop(run_pass(engine, "moments", blocks)$scores) / engine$n
}

# The largest absolute row sum of a block whose margins are each multiplied by a map.
infinity_norm <- function(engine, block, maps) {
  .Call(ffi_extent, engine$handle, list(block), lapply(maps, t))
}

# The same for any map of the whole block, a few columns at a time.
mapped_norm <- function(engine, block, map) {
  sums <- 0
  for (own in split(seq_len(ncol(map)), seq_len(ncol(map)) %/% 16)) {
    columns <- run_pass(
      engine,
      "predict",
      list(block),
      map[, own, drop = FALSE],
      keep = seq_along(own)
    )$outputs
    sums <- Reduce(function(sum, column) sum + abs(column), columns, sums)
  }
  max(sums)
}
