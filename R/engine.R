# The engine holds the rows, as margins, on one device. A block is a vector of margin numbers, and
# its columns are the row-wise Kronecker product of theirs. See src/core/engine.h. A last, negative
# number is that of a factor, for each of whose levels the block repeats.

new_margins <- function() {
  margins <- new.env(parent = emptyenv())
  margins$all <- list()
  margins
}

# Returns the margin's number. Terms that have a margin in common share it.
add_margin <- function(margins, margin) {
  margin$map <- NULL
  known <- match(TRUE, vapply(margins$all, identical, NA, margin))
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

has_levels <- function(block) block[length(block)] < 0

# Of one level, if it has levels.
block_columns <- function(margins, block) {
  prod(vapply(margins$all[block[block > 0]], function(margin) margin$columns, 0))
}

# The instruction set's position among those that the processor has, with its name.
chosen_simd <- function() {
  supported <- .Call(ffi_cpu_info)$simd
  simd <- check_choice(getOption("fastgam.simd", supported), "fastgam.simd", supported)
  stats::setNames(match(simd, supported), simd)
}

# `rows` has the `family`, as describe_family() gives it, and any of y, prior, trials and offset.
# `blocks` and `passes` tell the choice of device how much work there is.
open_engine <- function(session, n, margins, rows, blocks = list(), passes = 1, device = NULL) {
  device <- device %||% engine_device(session, n, margins$all, rows$family, blocks, passes)
  simd <- chosen_simd()
  settings <- list(
    threads = session$threads,
    cache_bytes = session$control$cache_mb * 2^20,
    progress = progress_callback(session),
    simd = unname(simd),
    cuda = if (device == "cuda") cuda_options()
  )
  if (rows$family$variant == "custom" && device == "cpu") {
    settings$library <- session_library(session, rows$family$source, names(simd))
    if (is.null(settings$library)) rows$family <- tabulate_custom(rows$family)
  }
  handle <- .Call(ffi_engine_open, c(list(n = n, margins = margins$all), rows), settings)
  session$handles <- c(session$handles, handle)
  engine <- list(handle = handle, n = n, device = device, means = new.env())
  if (rows$family$variant == "tabulated") {
    engine$relay <- tabulating(handle, n, rows)
  }
  engine
}

# Frees an engine before its session ends.
close_engine <- function(engine) .Call(ffi_engine_close, engine$handle)

# Returns `sums`, `scores`, `gram` and the row `outputs` numbered in `keep`, with keep's names.
# inst/kernels/modes.h says what each mode computes, and src/core/engine.h what the arguments mean.
# An engine's `relay`, if it has one, is the R function that runs its passes.
run_pass <- function(
  engine,
  mode,
  blocks = list(),
  coef = NULL,
  form = NULL,
  gram = FALSE,
  stride = 1,
  scale = 1,
  theta = NULL,
  in_theta = FALSE,
  fisher = FALSE,
  barrier = 0,
  pair = c(0L, 0L),
  table = NULL,
  keep = integer(),
  first = 0,
  count = 0
) {
  request <- mget(pass_fields)
  result <- send_pass(engine, request)
  names(result$outputs) <- names(keep)
  result
}

pass_fields <- names(formals(run_pass))[-1]

send_pass <- function(engine, request) {
  if (is.null(engine$relay)) .Call(ffi_pass, engine$handle, request) else engine$relay(request)
}

# The result of a pass, from its results on consecutive parts of the rows.
add_passes <- function(parts) {
  each <- function(name) pluck(parts, name)
  c(
    for_names(c("sums", "scores", "gram"), function(name) {
      add_up(each(name))
    }),
    list(outputs = do.call(Map, c(list(c), each("outputs"))))
  )
}

# Set-up asks for a block's means several times, so the engine remembers them.
column_means <- function(engine, blocks) {
  keys <- vapply(blocks, block_key, "")
  for (block in blocks[!keys %in% names(engine$means)]) {
    block_moments(engine, block)
  }
  as.double(unlist(mget(keys, engine$means)))
}

block_key <- function(block) paste(block, collapse = " ")

block_moments <- function(engine, block, gram = FALSE) {
  moments <- run_pass(engine, "moments", list(block), gram = gram)
  engine$means[[block_key(block)]] <- drop(moments$scores) / engine$n
  moments
}

# The largest absolute row sum of a block whose margins are each multiplied by a map.
infinity_norm <- function(engine, block, maps) {
  if (!is.null(engine$pool)) {
    return(over_engines(engine, list(block), largest, infinity_norm, block, maps))
  }
  .Call(ffi_extent, engine$handle, list(block), lapply(maps, t))
}

# The same for any map of the whole block, a few columns at a time.
mapped_norm <- function(engine, block, map) {
  if (!is.null(engine$pool)) {
    return(over_engines(engine, list(block), largest, mapped_norm, block, map))
  }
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
