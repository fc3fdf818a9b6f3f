# What a fit without rows keeps of its predictors, so that emmeans can build the reference grid that
# the rows would give: each number's range and mean, and the weight of each combination of levels.

# emmeans refuses a larger grid.
most_cells <- 10000

# Those of `names` that a reference grid has, which random effects' variables are not.
grid_predictors <- function(names, parsed) {
  fixed <- Filter(function(spec) !basis_name(spec) %in% c("re", "fs"), parsed$specs)
  codes <- c(parsed$parametric, lapply(smooth_variables(fixed), str2lang))
  intersect(names, unlist(lapply(codes, all.vars)))
}

# The two values of a number that has no others, which emmeans treats as levels.
two_values <- function(x) {
  values <- if (!is.matrix(x)) unique(x[seq_len(min(length(x), 100))])
  if (length(values) %in% 1:2) {
    values <- unique(x)
  }
  if (length(values) %in% 1:2) values
}

# A row for each combination of values, with its total weight. NULL if there could be too many. The
# `n` rows may have no `weights`.
tabulate_cells <- function(columns, weights, n = length(weights)) {
  values <- lapply(columns, function(x) if (is.factor(x)) levels(x) else two_values(x))
  columns <- columns[lengths(values) > 0]
  cell <- rep(1L, n)
  size <- 1L
  for (name in names(columns)) {
    x <- columns[[name]]
    code <- if (is.factor(x)) as.integer(x) else match(x, values[[name]])
    if (size * as.double(length(values[[name]])) > .Machine$integer.max) {
      return(NULL)
    }
    cell <- cell + (code - 1L) * size
    size <- size * length(values[[name]])
  }
  if (size > n || anyNA(cell)) {
    cell <- match(cell, sort(unique(cell), na.last = TRUE))
    size <- max(cell)
  }
  counts <- tabulate(cell, size)
  if (sum(counts > 0) > most_cells) {
    return(NULL)
  }
  examples <- replace(counts, cell, seq_len(n))
  cells <- slice_frame(columns, examples[counts > 0])
  cells[["(weights)"]] <- as.double(
    if (is.null(weights)) counts[counts > 0] else rowsum(weights, cell)
  )
  cells
}

# `given` has the predictors at the rows of the model `frame`.
describe_predictors <- function(given, frame, threads) {
  if (nrow(frame) == 0) {
    return(NULL)
  }
  given <- as.list(given)
  given[["(offset)"]] <- frame[["(offset)"]]
  rows <- new_rows(as_frame(given, nrow(frame)), threads)
  weights <- frame[["(weights)"]]
  if (NCOL(frame[[1]]) == 2) {
    weights <- as.double(weights %||% 1) * rowSums(frame[[1]])
  }
  numbers <- names(given)[!vapply(given, is.factor, NA)]
  list(
    cells = tabulate_cells(given, if (!is.null(weights)) as.double(weights), nrow(frame)),
    summaries = for_names(numbers, counted_summaries, rows = rows)
  )
}

combine_predictors <- function(descriptions) {
  descriptions <- compact(descriptions)
  tables <- pluck(descriptions, "cells")
  cells <- if (!any(vapply(tables, is.null, NA))) {
    shared <- Reduce(intersect, lapply(tables, names))
    all <- bind_frames(lapply(tables, `[`, shared))
    tabulate_cells(as.list(all)[setdiff(shared, "(weights)")], all[["(weights)"]])
  }
  summaries <- for_names(names(descriptions[[1]]$summaries), function(name) {
    combine_summaries(lapply(descriptions, function(description) description$summaries[[name]]))
  })
  list(cells = cells, summaries = summaries)
}

# The same for rows that are in memory.
describe_own_predictors <- function(rows, parsed, data) {
  frame <- rows$frame
  given <- for_names(grid_predictors(parsed$predictors, parsed), function(name) {
    if (name %in% names(frame)) {
      return(frame[[name]])
    }
    x <- eval(as.name(name), data, environment(parsed$variables))
    if (is.atomic(x) && NROW(x) >= nrow(frame)) {
      labels <- if (is.data.frame(data)) attr(data, "row.names") else seq_len(NROW(x))
      storable_column(take_rows(x, match(attr(frame, "row.names"), labels)), name, "`data`")
    }
  })
  given <- compact(given)
  combine_predictors(list(describe_predictors(given, frame, rows$threads)))
}

# `count` numbers with a summary's mean and, as nearly as that allows, its range.
numbers_like <- function(summary, count) {
  reach <- summary[c("low", "high")] - summary[["mean"]]
  reach <- c(max(reach[1], -(count - 1) * reach[2]), min(reach[2], -(count - 1) * reach[1]))
  summary[["mean"]] + c(reach, rep(-sum(reach) / (count - 2), count - 2))
}

# Artificial rows with the predictors' means, ranges and `(weights)` by cell.
stand_in_rows <- function(object) {
  cells <- object$aggregates$predictors$cells
  summaries <- object$aggregates$predictors$summaries
  if (is.null(cells)) {
    abort(
      "no_rows",
      "The fit keeps no rows, and its factors have too many combinations to tabulate.\n%s",
      "Give the rows to average over as `data =`."
    )
  }
  copies <- ceiling(2000 / nrow(cells))
  frame <- slice_frame(cells, rep(seq_len(nrow(cells)), copies))
  frame[["(weights)"]] <- frame[["(weights)"]] / copies
  for (name in setdiff(names(summaries), names(cells))) {
    summary <- summaries[[name]]
    x <- if (ncol(summary) > 1) {
      matrix(summary["mean", ], nrow(frame), ncol(summary), byrow = TRUE)
    } else {
      numbers_like(summary[, 1], nrow(frame))
    }
    if (is.object(object$model[[name]]) && !is.matrix(x)) {
      attributes(x) <- attributes(object$model[[name]])
    }
    frame[[name]] <- x
  }
  frame
}

#' @exportS3Method emmeans::recover_data
recover_data.fastgam_rowless <- function(object, data = NULL, ...) {
  # nolint: object_name_linter.
  if (is.null(data)) {
    data <- stand_in_rows(object)
    object$prior.weights <- data[["(weights)"]]
  }
  emmeans::recover_data(as_ordinary(object), data = data, ...)
}
