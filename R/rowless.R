# What a fit keeps in place of its rows.

row_fields <- c(
  c("y", "prior.weights", "offset", "linear.predictors", "fitted.values", "residuals", "weights"),
  c("hat", "row.deviance", "row.score", "na.action")
)

# The sums from which summary() would compute R squared. They are about the response's `centre`.
residual_sums <- function(response, mu, centre) {
  y <- as.double(response$y)
  if (is.null(response$prior)) {
    errors <- cbind(y - mu, y - centre)
  } else {
    errors <- sqrt(response$prior) * cbind(y - mu, y - centre)
  }
  rbind(colSums(errors), diag(crossprod(errors)))
}

# The share of the response's variance that the fit leaves.
unexplained_share <- function(sums, n) {
  squares <- sums[2, ] - sums[1, ]^2 / n
  squares[1] / squares[2]
}

# `fit` is complete, but for any rows that were sharded.
without_data <- function(fit, rows, response, parsed, data) {
  n <- row_count(rows)
  sums <- fit[["residual_sums"]]
  if (is.null(sums) && !inherits(fit$family, "general.family")) {
    own <- list(y = fit$y, prior = fit$prior.weights)
    sums <- residual_sums(own, fit$fitted.values, stats::weighted.mean(own$y, own$prior))
  }
  frame <- as_frame(lapply(rows$frame, slice_column, integer()), 0)
  numbers <- names(frame)[-1][!vapply(frame[-1], is.factor, NA)]
  fit$aggregates <- list(
    n = n,
    n_used = response$n_used,
    unexplained = if (!is.null(sums)) unexplained_share(sums, n),
    ranges = for_names(numbers, function(name) {
      summarise_columns(rows, name)[c("low", "high"), , drop = FALSE]
    }),
    predictors = rows$predictors %||% describe_own_predictors(rows, parsed, data)
  )
  fit[c(row_fields, "residual_sums")] <- NULL
  fit$model <- structure(frame, terms = attr(fit$model, "terms"))
  if (is_sharded(rows)) {
    fit$approximated <- as.character(rows$pool$approximated)
  }
  fit$call <- without_values(fit$call)
  class(fit) <- c("fastgam_rowless", class(fit))
  fit
}

# A call that do.call() made has the data themselves in it, and a formula with its environment.
without_values <- function(call) {
  for (name in intersect(c("data", "weights", "subset", "offset", "cluster"), names(call))) {
    if (!is.language(call[[name]]) && !is.null(call[[name]])) call[[name]] <- as.name(name)
  }
  bare <- function(x) {
    if (is.list(x)) {
      lapply(x, bare)
    } else if (is.call(x)) {
      `attributes<-`(x, NULL)
    } else {
      x
    }
  }
  call$formula <- bare(call$formula)
  call
}

is_rowless <- function(object) inherits(object, "fastgam_rowless")

check_has_rows <- function(object, what) {
  if (is_rowless(object)) {
    abort(
      "no_rows",
      "%s needs the fitted rows, and this fit keeps none.\n%s",
      what,
      "Use `predict()` with `newdata`, or fit a data frame with `keep_data = TRUE`."
    )
  }
}
