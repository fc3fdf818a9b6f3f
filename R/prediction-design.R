# A finished fit's model matrix on any rows, rebuilt from mgcv's objects alone.

is_wanted <- function(labels, terms, exclude) labels %in% setdiff(terms %||% labels, exclude)

wanted_smooths <- function(object, terms, exclude) {
  Filter(function(smooth) is_wanted(smooth$label, terms, exclude), object$smooth)
}

# The parametric terms of a later linear predictor have a `suffix`.
term_labels <- function(object) {
  c(
    paste0(c("(Intercept)", attr(object$pterms, "term.labels")), object[["suffix"]]),
    labels_of(object$smooth)
  )
}

warn_of_unknown_terms <- function(given, labels) {
  if (!all(given %in% labels)) {
    warn("terms", "The model has no term %s.", quoted(setdiff(given, labels)))
  }
}

# One part for the intercept and for each term: its `label`, `blocks`, coefficient `columns`, and
# the `map` between those two. Parts that the caller leaves out are not `wanted`. With `pooling`,
# an eliminated term's part has the columns of one level.
prediction_design <- function(object, rows, terms, exclude, session, pooling = FALSE) {
  margins <- new_margins()
  parametric <- parametric_design(object$pterms, rows, margins, object$contrasts)
  raw <- spans(vapply(parametric$blocks, block_columns, 0, margins = margins))
  labels <- term_labels(object)
  parts <- lapply(seq_along(parametric$blocks), function(i) {
    own <- unique(c(1, i))
    columns <- which(parametric$assign == i - 1)
    map <- parametric$map[unlist(raw[own]), columns, drop = FALSE]
    list(label = labels[i], blocks = parametric$blocks[own], columns = columns, map = map)
  })
  warn_of_unknown_terms(c(terms, exclude), labels)
  wanted <- is_wanted(labels, terms, exclude)

  place <- function(smooth) {
    design <- place_smooth(smooth, rows, margins, session)
    level <- by_position(smooth, rows)
    indicator <- cbind(as.double(seq_len(level[2]) == level[1]))
    list(
      label = smooth$label,
      blocks = list(design$block),
      columns = smooth$first.para:smooth$last.para,
      map = kronecker_product(list(indicator, constrain(smooth, design$map)))
    )
  }
  smooths <- lapply(wanted_smooths(object, terms, exclude), function(smooth) {
    position <- eliminated_position(object, smooth)
    if (!is.na(position) && pooling) {
      return(level_part(object, position, rows, margins, place))
    }
    if (!is.na(position)) {
      check_level_matrix(smooth)
    }
    place(smooth)
  })
  parts <- c(parts[wanted[seq_along(parts)]], smooths)
  if (!is.null(terms)) {
    parts <- parts[order(match(labels_of(parts), terms))]
  }
  ones <- list(blocks = parametric$blocks[1], columns = integer(), map = matrix(0, 1, 0))
  whole <- join_parts(c(list(ones), parts), margins)

  list(
    parts = parts,
    ones = ones,
    whole = whole,
    margins = margins,
    threads = session$threads,
    offset = formula_offset(object$pterms, rows),
    argument_offset = as.vector(rows$frame[["(offset)"]]),
    engine = open_engine(
      session,
      nrow(rows$frame),
      margins,
      no_response,
      whole$blocks
    )
  )
}

# Several parts as one, in which a block that they share appears once.
join_parts <- function(parts, margins) {
  blocks <- unique(unlist(pluck(parts, "blocks"), recursive = FALSE))
  blocks <- blocks[order(vapply(blocks, has_levels, NA))]
  raw <- spans(vapply(blocks, block_columns, 0, margins = margins))
  columns <- pluck(parts, "columns")
  at <- spans(lengths(columns))
  map <- matrix(0, sum(lengths(raw)), sum(lengths(columns)))
  for (i in seq_along(parts)) {
    map[unlist(raw[match(parts[[i]]$blocks, blocks)]), at[[i]]] <- parts[[i]]$map
  }
  levels <- Find(Negate(is.null), pluck(parts, "levels"))
  list(blocks = blocks, columns = unlist(columns), map = map, levels = levels)
}

# The matrix itself, at all the rows or at a chunk of them. It has the row `labels` and the
# attributes in `...`, which would cost a copy if they were added afterwards.
predict_matrix <- function(
  object,
  design,
  chunk = list(first = 0, count = design$engine$n),
  labels = NULL,
  ...
) {
  names <- names(object$coefficients)
  advice <- "Predict fewer rows at a time."
  check_matrix_memory(chunk$count, length(names), "The model matrix", advice)
  x <- .Call(ffi_constant, 0, as.double(chunk$count) * length(names), design$threads)
  attributes(x) <- list(dim = c(chunk$count, length(names)), dimnames = list(labels, names), ...)
  for (part in design$parts) {
    found <- run_pass(
      design$engine,
      "predict",
      part$blocks,
      part$map,
      keep = seq_along(part$columns),
      first = chunk$first,
      count = chunk$count
    )
    for (j in seq_along(part$columns)) {
      x[, part$columns[j]] <- found$outputs[[j]]
    }
  }
  x
}

# Runs of rows whose model matrix is small. Each has its `rows`, after the `first` so many.
row_chunks <- function(n, size = 8192) {
  lapply(seq(0, max(n - 1, 0), by = size), function(first) {
    count <- min(size, n - first)
    list(first = first, count = count, rows = first + seq_len(count))
  })
}
