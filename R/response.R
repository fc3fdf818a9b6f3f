# The response, prior weights and offset, checked and in the engine's form: each is a double
# vector, or NULL where the engine's default holds. With them go the `family`, whose first theta
# may depend on the response, and the `level` of eta that matches the response's mean.

read_response <- function(rows, family) {
  if (is_sharded(rows)) {
    return(sharded_response(rows, family))
  }
  response <- response_rows(rows, family)
  check_some_weight(response$n_used)
  summary <- if (identical(response$y, rows$values[[response$name]])) {
    column_summary(rows, response$name)
  } else {
    .Call(ffi_summarise, response$y, rows$threads)
  }
  check_response_range(response$y, summary, response$name, family)
  prepare_response(response, summary)
}

# What each row gives without the others.
response_rows <- function(rows, family) {
  name <- names(rows$frame)[1]
  prior <- read_weights(rows)
  response <- if (is.matrix(rows$frame[[1]]) && ncol(rows$frame[[1]]) > 1) {
    read_counts(rows, name, prior, family)
  } else {
    list(y = read_single_response(rows, name, family), prior = prior)
  }
  response$n_used <- if (is.null(response$prior)) nrow(rows$frame) else sum(response$prior > 0)
  c(response, list(name = name, offset = read_offset(rows$frame), family = family))
}

check_some_weight <- function(n_used) {
  if (n_used == 0) {
    abort("data", "No row has any weight: the `weights`, or the numbers of trials, are all zero.")
  }
}

# The changes that an extended family makes to `y` and `Theta`, or NULL.
preinitialise <- function(response) {
  family <- response$family$object
  if (is.function(family[["preinitialize"]])) {
    explaining(
      "response",
      "The family refuses the response",
      family$preinitialize(response$y, family)
    )
  }
}

prepare_response <- function(response, summary) {
  described <- response$family
  family <- described$object
  changes <- preinitialise(response)
  if (!is.null(changes)) {
    response$y <- changes[["y"]] %||% response$y
    response$family$theta <- as.double(changes[["Theta"]] %||% described$theta)
    if (!all(is.finite(response$family$theta))) {
      abort(
        "response",
        "The response `%s` is constant, so the %s family cannot be fitted.",
        response$name,
        family$family
      )
    }
  }
  if (described$distribution %in% c("gaussian", "scaled t") && family$link != "identity") {
    response$family$guess <- 0.01 *
      max(stats::sd(response$y), 1e-6 * abs(summary[["mean"]]), 1e-100, na.rm = TRUE)
  }
  if (described$variant %in% c("custom", "joint")) {
    return(response)
  }
  if (described$variant == "tabulated") {
    response <- c(response, initialise_tabulated(family, response))
  }
  mean <- if (is.null(response$prior)) {
    summary[["mean"]]
  } else {
    drop(crossprod(response$prior, response$y)) / sum(response$prior)
  }
  c(response, list(level = suppressWarnings(family$linkfun(mean))))
}

is_binomial <- function(family) {
  family$distribution %in%
    c("binomial", "marginal slope") ||
    family$object$family[1] %in% c("binomial", "quasibinomial")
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
  if (is.factor(y) && is_binomial(family)) {
    return(as_doubles(unclass(y) != 1L, rows$threads))
  }
  if (is.factor(y) && family$distribution == "multinom") {
    return(as.double(y) - 1)
  }
  if (is.ordered(y) && family$distribution == "ordered" && nlevels(y) == length(family$theta) + 2) {
    return(as.double(y))
  }
  if (is.factor(y) || !(is.numeric(unclass(y)) || is.logical(y))) {
    abort(
      "response",
      "The response `%s` must be %s, not %s.",
      name,
      if (is_binomial(family)) {
        "numeric, logical or a factor"
      } else if (family$distribution == "ordered") {
        "numeric, or an ordered factor that has every category"
      } else {
        "numeric"
      },
      class(y)[1]
    )
  }
  column_values(rows, name)
}

# Successes and failures become a proportion, whose weight includes the number of trials.
read_counts <- function(rows, name, prior, family) {
  counts <- rows$frame[[1]]
  if (!is_binomial(family) || ncol(counts) != 2 || !is.numeric(counts)) {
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

check_response_range <- function(y, summary, name, family) {
  traits <- distributions[[family$distribution]]
  if (family$distribution == "marginal slope") {
    traits <- distributions$binomial
  }
  if (
    family$distribution == "gammals" || (family$distribution == "tweedie" && family$limits[1] == 2)
  ) {
    traits <- above_zero
  }
  if (family$distribution %in% c("ordered", "multinom")) {
    ends <- if (family$distribution == "ordered") {
      c(1, length(family$theta) + 2)
    } else {
      c(0, family$n_predictors)
    }
    traits <- list(
      valid = function(low, high) low >= ends[1] && high <= ends[2] && all(y == round(y)),
      must = sprintf("a whole number from %d to %d", ends[1], ends[2])
    )
  }
  if (!is.null(traits$valid) && !traits$valid(summary[["low"]], summary[["high"]])) {
    abort(
      "response",
      "The response `%s` ranges from %g to %g, but for the %s family it must be %s.",
      name,
      summary[["low"]],
      summary[["high"]],
      family$object$family,
      traits$must
    )
  }
  if (family$variant == "custom" && !is.null(family$object$valid)) {
    refused <- which(!explaining("family", "`valid` failed", family$object$valid(y)) %in% TRUE)
    if (length(refused) > 0) {
      abort(
        "response",
        "The response `%s` has the value %g, which the %s family does not allow.",
        name,
        y[refused[1]],
        family$object$family
      )
    }
  }
}
