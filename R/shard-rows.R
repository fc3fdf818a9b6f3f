# Rows that are held by a pool. Their `frame` has only the columns' types and levels. Set-up code
# serves both kinds of rows by way of R/rows.R, which calls these functions for this kind.

new_sharded_rows <- function(pool, templates, session) {
  rows <- new_rows(as_frame(templates, 0), session$threads)
  rows$pool <- pool
  rows$n <- count_parts(pool)
  rows$allowance <- half_budget(session$control)
  rows
}

# So many rows can be gathered whatever the budget, and a sample has this many.
sample_size <- 2^17

part_columns <- function(part, names, count) {
  frame <- part$frame[names]
  if (is.null(count)) {
    return(frame)
  }
  positions <- spread_positions(part$store$total, count, part$first, part$first + nrow(frame))
  slice_frame(frame, positions - part$first)
}

own_positions <- function(part, positions) {
  own <- positions - part$first
  own[own >= 1 & own <= nrow(part$frame)]
}

# The named columns as a frame in this process, at all rows or at `count` that are evenly spread.
gather_columns <- function(rows, names, count = NULL) {
  bind_frames(over_parts(rows$pool, part_columns, names, count))
}

can_gather <- function(rows, row_bytes) rows$n <= max(sample_size, rows$allowance / row_bytes)

note_approximation <- function(rows, label) {
  rows$pool$approximated <- union(rows$pool$approximated, label)
}

numeric_columns <- function(frame) {
  columns <- lapply(unname(frame), function(x) {
    if (is.matrix(x)) matrix_columns(x) else list(as.double(unclass(x)))
  })
  unlist(columns, recursive = FALSE)
}

# The distinct rows of a frame, or a sample of them that depends on nothing else (see
# src/basis/sketch.h).
sketch_frame <- function(frame) {
  slice_frame(frame, .Call(ffi_sketch, numeric_columns(frame), sample_size))
}

sketch_store <- function(store, names) {
  sketch <- NULL
  for (part in store$parts) {
    sketch <- sketch_frame(bind_frames(c(
      if (!is.null(sketch)) list(sketch),
      list(part$frame[names])
    )))
    put_away(part)
    store$poll()
  }
  sketch
}

# Rows in this process from which to construct a basis in the named columns. Where all of them would
# not fit, a sample of the distinct points does, with points added that span each column's range.
gather_basis_rows <- function(rows, names, label, row_bytes) {
  if (can_gather(rows, row_bytes)) {
    only_sorts <- row_bytes == sorting_bytes && !is.matrix(rows$frame[[names[1]]])
    return(if (only_sorts) rows else new_rows(gather_columns(rows, names), rows$threads))
  }
  sketches <- compact(ask_workers(rows$pool, sketch_store, names))
  points <- sketch_frame(bind_frames(sketches))
  if (nrow(points) == sample_size) {
    ends <- slice_frame(points, 1:2)
    for (name in names[!vapply(points, is.factor, NA)]) {
      ends[[name]][] <- c(summarise_columns(rows, name)[c("low", "high"), ])
    }
    points <- bind_frames(list(points, ends))
  }
  # Only a native basis of one variable asks nothing of the rows beyond their distinct values.
  if (nrow(points) > sample_size || row_bytes > sorting_bytes) {
    note_approximation(rows, label)
  }
  sketched <- new_rows(points, rows$threads)
  sketched$n <- rows$n
  for (name in names[!vapply(points, is.factor, NA)]) {
    sketched$summaries[[name]] <- column_summary(rows, name)
  }
  sketched
}

# A column that each part works out for itself, as `fun(part, ...)` or that result's `element`.
deferred_column <- function(fun, arguments, element = NULL) {
  list(call = list(fun, arguments), element = element)
}

# A margin whose deferred columns are replaced by their values in the part.
resolve_margin <- function(margin, part) {
  known <- NULL
  resolve <- function(column) {
    if (!identical(column$call, known$call)) {
      value <- do.call(column$call[[1]], c(list(part), column$call[[2]]), quote = TRUE)
      known <<- list(call = column$call, value = value)
    }
    if (is.null(column$element)) known$value else known$value[[column$element]]
  }
  map_margin_columns(margin, resolve)
}

# Applies `fun` to each of a margin's columns of rows.
map_margin_columns <- function(margin, fun) {
  if (!is.null(margin[["level"]])) {
    margin$level <- fun(margin$level)
  }
  if (!is.null(margin[["x"]])) {
    margin$x <- lapply(margin$x, fun)
  }
  margin
}

# Summaries with a column for each of a variable's, and the number of rows as a fifth row.
counted_summaries <- function(rows, name) rbind(summarise_columns(rows, name), n = row_count(rows))

combine_summaries <- function(summaries) {
  across <- function(field) do.call(cbind, lapply(summaries, function(x) x[field, ]))
  present <- across("n") - across("missing")
  rbind(
    low = apply(across("low"), 1, min),
    high = apply(across("high"), 1, max),
    mean = rowSums(ifelse(present > 0, across("mean") * (present / rowSums(present)), 0)),
    missing = rowSums(across("missing")),
    n = rowSums(across("n"))
  )
}

pooled_summary <- function(summaries) {
  columns <- lapply(seq_len(ncol(summaries)), function(j) summaries[, j, drop = FALSE])
  combine_summaries(columns)[1:4, 1]
}
