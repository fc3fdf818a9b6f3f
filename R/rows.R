# A model frame with a memory of what has been worked out about its columns.

new_rows <- function(frame, threads) {
  rows <- new.env(parent = emptyenv())
  rows$frame <- frame
  rows$threads <- threads
  rows$values <- rows$summaries <- rows$medians <- list()
  rows
}

column_values <- function(rows, name) {
  rows$values[[name]] <- rows$values[[name]] %||% as.double(unclass(rows$frame[[name]]))
}

# `low`, `high` and `mean` of the values that are present, and how many are `missing`.
column_summary <- function(rows, name) {
  rows$summaries[[name]] <- rows$summaries[[name]] %||%
    .Call(ffi_summarise, column_values(rows, name), rows$threads)
}

column_range <- function(rows, name) unname(column_summary(rows, name)[c("low", "high")])

count_missing <- function(rows, name) {
  x <- rows$frame[[name]]
  if (is.double(x)) {
    return(column_summary(rows, name)[["missing"]])
  }
  # On a factor, anyNA() would build all of is.na().
  if (is.factor(x)) length(x) - sum(as.double(tabulate(x, nlevels(x)))) else as.double(anyNA(x))
}

has_missing <- function(rows) {
  any(vapply(names(rows$frame), function(name) count_missing(rows, name) > 0, NA))
}

has_infinite <- function(rows, name) {
  range <- column_range(rows, name)
  range[1] == -Inf || range[2] == Inf
}

# The `count` of distinct values of a column less `shift`, and the `values` at the ranks that
# `choose(count)` returns. `extra` values join the column for this purpose.
distinct_values <- function(rows, name, choose = function(count) NULL, shift = 0, extra = NULL) {
  x <- if (is.null(extra)) column_values(rows, name) else c(extra, column_values(rows, name))
  found <- .Call(
    ffi_order_statistics,
    x,
    shift,
    function(count) as.double(choose(count)),
    rows$threads
  )
  if (is.null(extra)) {
    rows$medians[[name]] <- found$median
  }
  found
}
