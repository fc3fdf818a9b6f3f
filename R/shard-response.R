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
    summary = combine_summaries(pluck(totals, "summary")),
    sums = add_up(pluck(totals, "sums"))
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
