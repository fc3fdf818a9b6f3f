# The `var.summary` of a gam: each predictor's minimum, median and maximum, or its commonest
# level, in the data as given.
summarise_variables <- function(rows, parsed, data) {
  n <- nrow(rows$frame)
  summaries <- for_names(parsed$predictors, function(name) {
    x <- if (name %in% names(data)) data[[name]] else get0(name, environment(parsed$formula))
    if (is.environment(data)) {
      x <- get0(name, data)
    }
    if (!is.atomic(x) || length(x) < n) {
      return(NULL)
    }
    if (is.character(x) || is.factor(x)) {
      x <- if (is.factor(x)) x else as_factor(x)
      commonest <- which.max(count_levels(x, rows$threads))
      return(structure(commonest, levels = levels(x), class = "factor"))
    }
    if (is.matrix(x) && ncol(x) > 1 && name %in% all.vars(parsed$parametric[-2])) {
      return(rbind(apply(unname(x), 2, function(x) three_figures(x, rows$threads)[2])))
    }
    if (identical(x, frame_column(rows, name))) {
      column_figures(rows, name)
    } else {
      three_figures(x, rows$threads)
    }
  })
  compact(summaries)
}

# The minimum, median and maximum.
column_figures <- function(rows, name) {
  append(column_range(rows, name), column_median(rows, name), 1)
}

three_figures <- function(x, threads) {
  rows <- new_rows(list(x = x), threads)
  if (column_summary(rows, "x")[["missing"]] == length(x)) {
    return(rep(NA_real_, 3))
  }
  if (has_infinite(rows, "x")) {
    three_figures(x[is.finite(x)], threads)
  } else {
    column_figures(rows, "x")
  }
}
