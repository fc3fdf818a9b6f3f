# The working model of a design with eliminated levels. It is that of the pooled design, with the
# last block of `maps` and `forward` standing for each level in turn.

level_model <- function(design, engine, response, criterion, session) {
  layout <- design$layout
  # The pooled model has its penalties in the order of its columns.
  starts <- lapply(design$penalised, function(term) rep(term$first.para, length(term$S)))
  moved <- order(unlist(starts))
  pooled <- design
  pooled$links <- design$links[moved]
  pooled$penalised <- design$penalised[order(vapply(starts, function(own) own[1], 0))]
  model <- working_model(pooled, engine, response, criterion)

  back <- order(moved)
  width <- nrow(layout$columns)
  shared <- seq_len(nrow(model$penalties) - width)
  own <- length(shared) + seq_len(width)
  repeated <- c(shared, rep(own, layout$count))
  penalties <- model$penalties[, back, drop = FALSE]
  penalties[own, ] <- penalties[own, ] / layout$count
  changes <- list(
    layout = layout,
    blocks = c(utils::head(design$blocks, -length(design$level_blocks)), design$level_blocks),
    penalties = penalties[repeated, , drop = FALSE],
    pooled_penalties = penalties,
    couplings = pick_blocks(model$couplings, back),
    fixed = model$fixed[back],
    owner = model$owner[back],
    beta = model$beta[repeated],
    safe_beta = model$safe_beta[repeated],
    stride = subsample_stride(engine$n, length(repeated)),
    recentring = design$shared_recentring,
    algebra = level_settings(width, session$threads)
  )
  replace(model, names(changes), changes)
}

# A model's maps without the last, which is one level's: as a list, and as a matrix.
shared_part <- function(blocks) blocks[-length(blocks)]

shared_matrix <- function(blocks) as_dense(shared_part(blocks))

# block_times() for `blocks` whose last repeats for each of `count` levels. The product's rows go to
# their `places`, if given.
repeated_times <- function(blocks, x, count, places = NULL) {
  last <- blocks[[length(blocks)]]
  shared <- seq_len(NROW(x) - ncol(last) * count)
  top <- if (is.matrix(x)) x[shared, , drop = FALSE] else cbind(x[shared])
  .Call(ffi_map_levels, x, block_times(shared_part(blocks), top), last, count, places)
}

# From the working basis to gam()'s, and to its order.
level_coefficients <- function(model, x) {
  layout <- model$layout
  repeated_times(model$forward, x, layout$count, c(layout$shared, layout$columns))
}

# The reverse, for a vector.
working_levels <- function(model, x) {
  layout <- model$layout
  if (!is.null(model$recentring)) {
    x[layout$shared] <- solve(model$recentring, x[layout$shared], tol = 0)
  }
  repeated_times(model$inverse, x[c(layout$shared, layout$columns)], layout$count)
}

# See R/term-t2.R.
recentre_shared <- function(model, x) if (is.null(model$recentring)) x else model$recentring %*% x

reported_coefficients <- function(model, beta) {
  if (is.null(model$layout)) {
    return(drop(block_times(model$forward, beta)))
  }
  x <- drop(level_coefficients(model, beta))
  replace(x, model$layout$shared, recentre_shared(model, x[model$layout$shared]))
}

raw_coefficients <- function(model, beta) {
  if (is.null(model$layout)) {
    block_times(model$maps, beta)
  } else {
    repeated_times(model$maps, beta, model$layout$count)
  }
}

# The posterior's covariance as a pass takes it.
raw_covariance <- function(model, post) {
  if (is.null(model$layout)) {
    return(block_sandwich(model$maps, post$covariance))
  }
  level_form(
    post$factors,
    shared_matrix(model$maps),
    model$maps[[length(model$maps)]],
    model$algebra
  )
}

# The sum of sp_j S_j: a matrix for the `shared` columns, and the diagonal for each `level`.
split_penalty <- function(model, sp) {
  model$penalties <- model$pooled_penalties
  penalty <- penalty_matrix(model, sp)
  shared <- seq_len(nrow(penalty) - model$algebra$width)
  list(
    shared = penalty[shared, shared, drop = FALSE],
    level = diag(penalty)[length(shared) + seq_len(model$algebra$width)]
  )
}
