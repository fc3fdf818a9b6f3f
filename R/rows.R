# A model frame with a memory of what has been worked out about its columns. Set-up reads rows only
# through these functions, so that it also serves rows that are sharded (see R/shard-rows.R).

new_rows <- function(frame, threads) {
  rows <- new.env(parent = emptyenv())
  rows$frame <- frame
  rows$threads <- threads
  rows$values <- rows$summaries <- rows$column_summaries <- rows$medians <- list()
  rows
}

is_sharded <- function(rows) !is.null(rows$pool)

row_count <- function(rows) rows$n %||% nrow(rows$frame)

# `fun(rows, ...)`, which is a column for a margin. Sharded rows leave each part to work it out.
margin_column <- function(rows, fun, ...) {
  if (is_sharded(rows)) deferred_column(fun, list(...)) else fun(rows, ...)
}

# The same for a list of `count` columns.
margin_columns <- function(rows, count, fun, ...) {
  if (!is_sharded(rows)) {
    return(fun(rows, ...))
  }
  lapply(seq_len(count), deferred_column, fun = fun, arguments = list(...))
}

frame_column <- function(rows, name) .subset2(rows$frame, name)

# The frame at `count` rows that are spread evenly through it.
spread_rows <- function(rows, count, names = colnames(rows$frame)) {
  if (is_sharded(rows)) {
    return(gather_columns(rows, names, count))
  }
  rows$frame[spread_positions(nrow(rows$frame), count), names, drop = FALSE]
}

# Only those after the `first` rows and up to the `last`.
spread_positions <- function(n, count, first = 0, last = n) {
  count <- min(count, n)
  step <- max(n - 1, 1) / max(count - 1, 1)
  near <- max(floor(first / step) - 1, 0):max(min(ceiling(last / step), count - 1), 0)
  positions <- round(1 + near * step)
  positions[positions > first & positions <= last]
}

# What a row costs when one column is sorted.
sorting_bytes <- 24

# Rows from which to construct a basis in the named columns, at `row_bytes` for each. They are in
# memory, unless the basis only sorts a column. The term's `label` is recorded if they only
# approximate the real ones.
basis_rows <- function(rows, names, label, row_bytes) {
  if (is_sharded(rows)) gather_basis_rows(rows, unique(names), label, row_bytes) else rows
}

level_counts <- function(rows, name) {
  if (is_sharded(rows)) {
    return(over_parts(rows$pool, level_counts, name, combine = add_up))
  }
  count_levels(frame_column(rows, name), rows$threads)
}

count_levels <- function(x, threads) .Call(ffi_tabulate, x, length(attr(x, "levels")), threads)

as_doubles <- function(x, threads) {
  if (typeof(x) %in% c("integer", "logical")) {
    .Call(ffi_as_double, x, threads)
  } else {
    as.double(unclass(x))
  }
}

column_values <- function(rows, name) {
  if (is_sharded(rows)) {
    return(deferred_column(column_values, list(name)))
  }
  rows$values[[name]] <- rows$values[[name]] %||% as_doubles(frame_column(rows, name), rows$threads)
}

# `low`, `high` and `mean` of the values that are present, and how many are `missing`.
column_summary <- function(rows, name) {
  rows$summaries[[name]] <- rows$summaries[[name]] %||%
    if (is_sharded(rows)) {
      pooled_summary(summarise_columns(rows, name))
    } else {
      .Call(ffi_summarise, column_values(rows, name), rows$threads)
    }
}

# A matrix of such summaries, with one for each of a variable's own columns.
summarise_columns <- function(rows, name) {
  if (is_sharded(rows)) {
    rows$column_summaries[[name]] <- rows$column_summaries[[name]] %||%
      over_parts(rows$pool, counted_summaries, name, combine = combine_summaries)
    return(rows$column_summaries[[name]])
  }
  if (!is.matrix(rows$frame[[name]])) {
    return(cbind(column_summary(rows, name), deparse.level = 0))
  }
  summarise <- function(x) .Call(ffi_summarise, x, rows$threads)
  vapply(matrix_columns(rows$frame[[name]]), summarise, numeric(4))
}

# To the last bit, which a sharded summary's is not.
column_mean <- function(rows, name) {
  if (is_sharded(rows)) sharded_mean(rows, name) else column_summary(rows, name)[["mean"]]
}

column_range <- function(rows, name) as.double(column_summary(rows, name)[c("low", "high")])

count_missing <- function(rows, name) {
  x <- frame_column(rows, name)
  if (is.double(x) || (is.integer(x) && !is.matrix(x))) {
    return(column_summary(rows, name)[["missing"]])
  }
  # On a factor, anyNA() would build all of is.na().
  if (is.factor(x)) length(x) - sum(count_levels(x, rows$threads)) else as.double(anyNA(x))
}

has_missing <- function(rows) {
  any(vapply(names(rows$frame), function(name) count_missing(rows, name) > 0, NA))
}

has_infinite <- function(rows, name) {
  range <- column_range(rows, name)
  range[1] == -Inf || range[2] == Inf
}

# While `code` runs, all the columns that are sorted use the same memory.
with_sorting_room <- function(rows, code) {
  if (is.null(rows$room)) {
    rows$room <- .Call(ffi_room_open)
    on.exit({
      .Call(ffi_room_close, rows$room)
      rows$room <- NULL
    })
  }
  code
}

# The `count` of distinct values of a column less `shift`, and the `values` at the ranks that
# `choose(count)` returns. `extra` values join the column for this purpose.
distinct_values <- function(rows, name, choose = function(count) NULL, shift = 0, extra = NULL) {
  if (is_sharded(rows)) {
    return(sharded_distinct_values(rows, name, choose, shift, extra))
  }
  x <- if (is.null(extra)) column_values(rows, name) else c(extra, column_values(rows, name))
  ranks <- function(count) as.double(choose(count))
  found <- with_sorting_room(
    rows,
    .Call(ffi_order_statistics, x, shift, ranks, rows$threads, rows$room)
  )
  if (is.null(extra)) {
    rows$medians[[name]] <- found$median
  }
  found
}

# The number of distinct values, or any number from `enough` up if there are so many.
count_distinct <- function(rows, name, enough) {
  count <- length(unique(spread_rows(rows, 8 * enough, name)[[1]]))
  if (count >= enough) count else distinct_values(rows, name)$count
}

# As quantile(type = 3) has it.
column_median <- function(rows, name) {
  x <- column_values(rows, name)
  rows$medians[[name]] %||%
    .Call(ffi_median, x, length(x) - column_summary(rows, name)[["missing"]], rows$threads)
}
