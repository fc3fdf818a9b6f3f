# Parametric terms. Each is a product of margins in raw form, an indicator for a factor and
# centred columns for a number, and model.matrix() itself supplies the map to R's coding: it is
# linear in each variable, so one artificial row for each raw column determines it.

# The terms of the parametric formula, with what model.frame() recorded about their variables.
parametric_terms <- function(formula, frame) {
  own <- stats::terms(formula)
  all <- attr(frame, "terms")
  at <- match(variable_names(own), variable_names(all))
  attr(own, "predvars") <- attr(all, "predvars")[c(1, at + 1)]
  attr(own, "dataClasses") <- attr(all, "dataClasses")[at] # nolint: object_name_linter.
  own
}

# A variable's margin, and the value of the variable that stands for each of the margin's columns.
# In an interaction a number's margin starts with a constant, which stands for its centre.
parametric_variable <- function(rows, name) {
  x <- rows$frame[[name]]
  if (is.logical(x) && !is.matrix(x)) {
    margin <- factor_margin(margin_column(rows, logical_levels, name), 2)
    return(list(margin = margin, values = c(FALSE, TRUE)))
  }
  if (is.factor(x)) {
    if (nlevels(x) < 2) {
      abort("data", "The factor `%s` has only one level, so it has no effect to estimate.", name)
    }
    values <- seq_len(nlevels(x))
    attributes(values) <- attributes(x)[intersect(
      c("levels", "class", "contrasts"),
      names(attributes(x))
    )]
    return(list(margin = level_margin(rows, name), values = values))
  }
  if (!is.numeric(unclass(x))) {
    abort("data", "`%s` is of type %s, but must be numeric, logical or a factor.", name, typeof(x))
  }
  columns <- if (is.matrix(x)) {
    margin_columns(rows, ncol(x), own_columns, name)
  } else {
    list(column_values(rows, name))
  }
  summaries <- summarise_columns(rows, name)
  spread <- unname(summaries["high", ] / 2 - summaries["low", ] / 2)
  centre <- unname(ifelse(spread > 0, summaries["mean", ], summaries["low", ]))
  spread[!spread > 0] <- 1
  values <- rbind(centre, diag(spread, length(spread)), deparse.level = 0)
  colnames(values) <- colnames(x)
  list(
    margin = stored_margin(columns, centre, 1 / spread),
    values = if (is.matrix(x)) values else drop(values)
  )
}

logical_levels <- function(rows, name) as.integer(rows$frame[[name]]) + 1L

own_columns <- function(rows, name) matrix_columns(rows$frame[[name]])

take_rows <- function(x, i) if (is.matrix(x)) x[i, , drop = FALSE] else x[i]

# Returns the `blocks`, the first of them a column of ones, and the `map` from their columns to
# model.matrix()'s, which has that function's attributes.
parametric_design <- function(pterms, rows, margins, contrasts = NULL) {
  pterms <- stats::delete.response(pterms)
  names <- variable_names(pterms)
  members <- term_members(pterms)
  variables <- lapply(seq_along(names), function(v) {
    if (v %in% unlist(members)) parametric_variable(rows, names[v]) else list(values = 0)
  })
  sizes <- vapply(variables, function(variable) NROW(variable$values), 0)
  counts <- c(1, vapply(members, function(term) prod(sizes[term]), 0))
  check_size(counts, c("(Intercept)", attr(pterms, "term.labels")), c(1, lengths(members)))

  # Each term's rows run through its variables' values, the last fastest.
  at <- spans(counts)
  index <- matrix(1L, sum(counts), length(names))
  for (term in seq_along(members)) {
    backwards <- rev(members[[term]])
    index[at[[term + 1]], backwards] <- arrayInd(seq_len(counts[term + 1]), sizes[backwards])
  }
  frame <- structure(
    lapply(seq_along(names), function(v) take_rows(variables[[v]]$values, index[, v])),
    names = names,
    class = "data.frame",
    row.names = seq_len(nrow(index)),
    terms = pterms
  )
  map <- explaining(
    "term",
    "The parametric terms could not be coded",
    stats::model.matrix(pterms, frame, contrasts.arg = contrasts)
  )
  rownames(map) <- NULL
  map[rep(seq_along(counts) - 1, counts) != rep(attr(map, "assign"), each = nrow(map))] <- 0
  parametric_blocks(map, at, members, variables, margins)
}

# A number on its own needs no constant of its own, since the first block is one.
parametric_blocks <- function(map, at, members, variables, margins) {
  blocks <- list(add_margin(margins, stored_margin()))
  shared <- rep(TRUE, nrow(map))
  for (term in seq_along(members)) {
    parts <- lapply(variables[members[[term]]], function(variable) variable$margin)
    if (length(parts) == 1 && parts[[1]]$kind == "stored") {
      constant <- at[[term + 1]][1]
      map[1, ] <- map[1, ] + map[constant, ]
      shared[constant] <- FALSE
    } else {
      parts <- lapply(parts, function(part) {
        if (part$kind == "stored") stored_margin(part$x, part$shift, part$scale, TRUE) else part
      })
    }
    blocks[[term + 1]] <- vapply(parts, function(part) add_margin(margins, part), 0L)
  }
  list(
    blocks = blocks,
    map = map[shared, , drop = FALSE],
    assign = attr(map, "assign"),
    contrasts = attr(map, "contrasts")
  )
}
