# What a model with several linear predictors (see R/joint-fit.R) needs of sharded rows.

# Gives each part's response any score, and takes away the offset, which each predictor has its own
# of. The score is checked on a sample.
prepare_joint_parts <- function(rows, family) {
  read_score(family, new_rows(spread_rows(rows, sample_size), rows$threads))
  over_parts(rows$pool, prepare_joint_part, family)
  NULL
}

prepare_joint_part <- function(part, family) {
  response <- part$response
  response$offset <- NULL
  response$trials <- score_values(family, part$frame)
  hold_response(part$store, part, response)
  NULL
}

# Responses `y` with `weights` that have the whole response's categories, or its mean and variance.
overall_response <- function(engine, response) {
  if (!has_sharded_rows(response)) {
    return(list(y = response$y, weights = response$prior %||% rep(1, engine$n)))
  }
  if (response$family$distribution == "multinom") {
    y <- 0:response$family$n_predictors
    return(list(y = y, weights = response_total(engine, response, category_weights, y)))
  }
  squares <- response_total(engine, response, squares_about, response$centre)
  list(y = response$centre + c(-1, 1) * sqrt(squares / response$weight_sum), weights = c(1, 1))
}

squares_about <- function(response, centre) sum((response$y - centre)^2 * (response$prior %||% 1))

part_offset <- function(part, offset) {
  if (!is.null(offset)) resolve_margin(list(x = list(offset)), part)$x[[1]]
}

offset_sum <- function(part, offset) sum(part_offset(part, offset))

offset_mean <- function(engine, offset) {
  if (!is.list(offset)) {
    return(mean(offset %||% 0))
  }
  over_parts(engine$pool, offset_sum, offset, combine = add_up) / engine$n
}

# `predictors` are the arguments of joint_predictors(), whose offsets are deferred.
part_predictors <- function(part, predictors) {
  offsets <- lapply(predictors$offsets, part_offset, part = part)
  blocks <- pluck(predictors$models, "blocks")
  with_part_engine(part, blocks, function(engine) {
    joint_predictors(engine, predictors$models, offsets, predictors$beta)
  })
}

part_joint_sums <- function(part, predictors, family, overall) {
  eta <- part_predictors(part, predictors)
  found <- joint_row_fields(part_response(part), eta, family, overall, part$store$session)
  unlist(found[c("deviance", "null.deviance", "loglik")])
}

part_index <- function(part, predictors, positions) {
  index <- rigid_index(part_predictors(part, predictors), part$response$trials)
  index[if (is.null(positions)) TRUE else own_positions(part, positions)]
}

# The rigid marginal-slope index, at all rows or a sample. The rows remember only its range.
sharded_index <- function(rows, predictors) {
  positions <- NULL
  if (!can_gather(rows, sorting_bytes)) {
    note_approximation(rows, "deviation")
    positions <- spread_positions(rows$n, sample_size)
  }
  index <- as_frame(list(
    "(index)" = unlist(over_parts(rows$pool, part_index, predictors, positions))
  ))
  rows$frame[["(index)"]] <- numeric()
  rows$column_summaries[["(index)"]] <- counted_summaries(new_rows(index, rows$threads), "(index)")
  index
}
