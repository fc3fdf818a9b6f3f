# The response of sharded rows. Each part reads and keeps its own. The fit's `response` has no rows,
# but says by vectors of no length whether there are weights and an offset, and has a `sample`.

sharded_response <- function(rows, family) {
  totals <- over_parts(rows$pool, read_part_response, family, combine = combine_response_totals)
  check_some_weight(totals$sums[["used"]])
  summary <- totals$summary[1:4, 1]

  # Whatever the family takes from the response as a whole only decides where the fit starts.
  sample <- response_rows(new_rows(spread_response(rows), rows$threads), family)
  if (length(sample$y) < rows$n) {
    sample$y[1:2] <- summary[c("low", "high")]
  }
  sample <- prepare_response(sample, summary)
  mean <- totals$sums[["weighted"]] / totals$sums[["weight"]]
  response <- list(
    name = sample$name,
    family = sample$family,
    prior = sample$prior[0],
    offset = sample$offset[0],
    n_used = totals$sums[["used"]],
    weight_sum = totals$sums[["weight"]],
    centre = mean,
    sample = sample
  )
  response$level <- if (!is.null(sample$level)) suppressWarnings(family$object$linkfun(mean))
  response
}

spread_response <- function(rows) {
  terms <- attr(rows$frame, "terms")
  names <- names(rows$frame)
  read <- c(names[c(1, attr(terms, "offset"))], intersect(c("(weights)", "(offset)"), names))
  frame <- spread_rows(rows, sample_size, read)
  # model.offset() finds its columns by their places.
  frame[setdiff(names, read)] <- list(frame[[1]])
  structure(frame[names], terms = terms)
}

read_part_response <- function(part, family) {
  response <- response_rows(part, family)
  summary <- .Call(ffi_summarise, response$y, part$threads)
  check_response_range(response$y, summary, response$name, family)
  response$y <- preinitialise(response)[["y"]] %||% response$y
  if (family$variant == "tabulated") {
    response <- c(response, initialise_tabulated(family$object, response))
  }
  hold_response(part$store, part, response)
  weight <- sum(response$prior %||% response$n_used)
  list(
    summary = cbind(c(summary, n = length(response$y))),
    sums = c(
      used = as.double(response$n_used),
      weight = weight,
      weighted = if (is.null(response$prior)) {
        summary[["mean"]] * weight
      } else {
        drop(crossprod(response$prior, response$y))
      }
    )
  )
}

combine_response_totals <- function(totals) {
  list(
    summary = combine_summaries(lapply(totals, function(own) own$summary)),
    sums = add_up(lapply(totals, function(own) own$sums))
  )
}

set_custom_guess <- function(part, level) {
  guess <- custom_guess(part_response(part), level)
  hold_response(part$store, part, c(part$response, list(guess = guess)))
  NULL
}

has_sharded_rows <- function(response) !is.null(response$sample)

# `fun(response, ...)`, which is a sum over the rows.
response_total <- function(engine, response, fun, ...) {
  if (!has_sharded_rows(response)) {
    return(fun(response, ...))
  }
  over_parts(engine$pool, on_response, fun, list(...), combine = add_up)
}

on_response <- function(part, fun, arguments) {
  do.call(fun, c(list(part_response(part)), arguments), quote = TRUE)
}

# `fun(response, found, ...)` for each part, where `found` is the result of a `pass` on it, given as
# the arguments of run_pass().
over_fitted <- function(engine, pass, fun, ..., combine = add_up) {
  over_parts(engine$pool, on_fitted, pass, fun, list(...), combine = combine)
}

on_fitted <- function(part, pass, fun, arguments) {
  found <- with_part_engine(part, pass$blocks, function(engine) {
    do.call(run_pass, c(list(engine), pass))
  })
  do.call(fun, c(list(part_response(part), found), arguments), quote = TRUE)
}

# As fitted_rows(), with `residual_sums` in place of the rows, and the `pass` that gives those.
sharded_fitted_rows <- function(engine, pass, response) {
  pass$keep <- pass$keep[c("linear.predictors", "fitted.values")]
  sums <- over_fitted(engine, pass, fitted_totals, response$centre)
  pass$form <- NULL
  residual <- length(sums) - 3:0
  list(
    sums = sums[-residual],
    outputs = list(residual_sums = matrix(sums[residual], 2)),
    pass = pass
  )
}

fitted_totals <- function(response, found, centre) {
  mu <- if (response$family$variant == "custom") {
    response$family$object$linkinv(found$outputs$linear.predictors)
  } else {
    found$outputs$fitted.values
  }
  c(found$sums, residual_sums(response, mu, centre))
}

fitted_skew <- function(response, found) {
  tabulated_skew(response$family$object, response, found$outputs$fitted.values)
}

# As tabulated_summary(). A family's own null deviance is no sum, so that is left to the engine; it
# differs from the engine's by as much as the `deviance` does.
sharded_tabulated_summary <- function(engine, design, fit, rows, family, response, scale) {
  weight <- response$weight_sum / engine$n
  parts <- over_fitted(
    engine,
    rows$pass,
    part_summary,
    family,
    scale,
    design$intercept,
    weight,
    combine = NULL
  )
  total <- function(name) add_up(lapply(parts, `[[`, name))
  deviance <- if (is.null(parts[[1]][["deviance"]])) rows$sums[["deviance"]] else total("deviance")
  null <- null_deviance(engine, design, response, family, fit$theta)
  list(
    family = parts[[1]][["family"]],
    deviance = deviance,
    null.deviance = null + deviance - rows$sums[["deviance"]],
    aic = total("aic") - total("constant") + parts[[1]]$constant
  )
}

part_summary <- function(response, found, family, scale, intercept, mean_weight) {
  if (family$family[1] == "gaussian") {
    # Its AIC alone divides the deviance by the number of rows, not by their weight.
    scale <- scale * mean_weight / mean(response$prior %||% 1)
  }
  own <- tabulated_summary(family, response, found$outputs, scale, intercept)
  own$constant <- 0
  if (!is_extended(family)) {
    # What the AIC charges for the scale is the part that does not double with the rows.
    twice <- function(columns) lapply(Filter(is.numeric, columns), rep, 2)
    doubled <- tabulated_summary(family, twice(response), twice(found$outputs), scale, intercept)
    own$constant <- 2 * own$aic - doubled$aic
  }
  own
}

total_ceiling <- function(response) {
  sum(custom_ceiling(response$family$object, response$y, response$prior))
}
