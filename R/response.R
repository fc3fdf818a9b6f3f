# The response, prior weights and offset, checked and in the engine's form: each is a double
# vector, or NULL where the engine's default holds.

read_response <- function(rows, family) {
  name <- names(rows$frame)[1]
  prior <- read_weights(rows)
  response <- if (is.matrix(rows$frame[[1]]) && ncol(rows$frame[[1]]) > 1) {
    read_counts(rows, name, prior, family)
  } else {
    list(y = read_single_response(rows, name, family), prior = prior)
  }
  response$n_used <- if (is.null(response$prior)) nrow(rows$frame) else sum(response$prior > 0)
  if (response$n_used == 0) {
    abort("data", "No row has any weight: the `weights`, or the numbers of trials, are all zero.")
  }
  check_response_range(response, name, family, rows$threads)
  c(response, list(offset = read_offset(rows$frame), family = kernel_name(family)))
}

read_weights <- function(rows) {
  weights <- rows$frame[["(weights)"]]
  if (is.null(weights)) {
    return(NULL)
  }
  if (!(is.numeric(weights) || is.logical(weights)) || NCOL(weights) != 1) {
    abort("argument", "`weights` must be a numeric vector, not a %s.", class(weights)[1])
  }
  if (column_range(rows, "(weights)")[1] < 0) {
    abort("argument", "`weights` must not be negative.")
  }
  column_values(rows, "(weights)")
}

read_offset <- function(frame) {
  offset <- explaining("argument", "The `offset` must be numeric", stats::model.offset(frame))
  if (NCOL(offset) > 1) {
    abort("argument", "The `offset` must be a vector, not a matrix.")
  }
  if (!is.null(offset)) as.double(offset)
}

read_single_response <- function(rows, name, family) {
  y <- rows$frame[[1]]
  if (is.factor(y) && family$family == "binomial") {
    return(as.double(unclass(y) != 1L))
  }
  if (is.factor(y) || !(is.numeric(unclass(y)) || is.logical(y))) {
    abort(
      "response",
      "The response `%s` must be %s, not %s.",
      name,
      if (family$family == "binomial") "numeric, logical or a factor" else "numeric",
      class(y)[1]
    )
  }
  column_values(rows, name)
}

# Successes and failures become a proportion, whose weight includes the number of trials.
read_counts <- function(rows, name, prior, family) {
  counts <- rows$frame[[1]]
  if (family$family != "binomial" || ncol(counts) != 2 || !is.numeric(counts)) {
    abort(
      "response",
      "The response `%s` is a matrix, which must be two columns of counts for a binomial family.",
      name
    )
  }
  if (column_range(rows, name)[1] < 0) {
    abort("response", "The response `%s` has negative counts.", name)
  }
  trials <- as.double(counts[, 1]) + as.double(counts[, 2])
  list(
    y = as.double(counts[, 1]) / (trials + (trials == 0)),
    prior = if (is.null(prior)) trials else prior * trials,
    trials = if (!is.null(prior) && any(trials > 1)) trials
  )
}

check_response_range <- function(response, name, family, threads) {
  traits <- family_traits[[family$family]]
  range <- .Call(ffi_summarise, response$y, threads)
  if (!traits$valid(range[["low"]], range[["high"]])) {
    abort(
      "response",
      "The response `%s` ranges from %g to %g, but for the %s family it must be %s.",
      name,
      range[["low"]],
      range[["high"]],
      family$family,
      traits$must
    )
  }
}
