# What R/result.R takes from the fitted rows, as sums over the parts.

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
  total <- function(name) add_up(pluck(parts, name))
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
