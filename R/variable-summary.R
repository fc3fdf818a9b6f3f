# The `var.summary` of a gam: each predictor's minimum, median and maximum, or its commonest
# level, in the data as given.
summarise_variables <- function(rows, parsed, data) {
  n <- nrow(rows$frame)
  summaries <- lapply(stats::setNames(nm = parsed$predictors), function(name) {
    x <- if (name %in% names(data)) data[[name]] else get0(name, environment(parsed$formula))
    if (is.environment(data)) {
      x <- get0(name, data)
    }
    if (!is.atomic(x) || length(x) < n) {
      return(NULL)
    }
    if (is.character(x) || is.factor(x)) {
      x <- as.factor(x)
      return(factor(levels(x)[which.max(tabulate(x))], levels = levels(x)))
    }
    if (is.matrix(x) && ncol(x) > 1 && name %in% all.vars(parsed$parametric[-2])) {
      return(rbind(apply(unname(x), 2, function(x) three_figures(x, rows$threads)[2])))
    }
    if (identical(x, rows$frame[[name]])) {
      column_figures(rows, name)
    } else {
      three_figures(x, rows$threads)
    }
  })
  Filter(Negate(is.null), summaries)
}

# The minimum, median and maximum.
column_figures <- function(rows, name) {
  append(column_range(rows, name), column_median(rows, name), 1)
}

three_figures <- function(x, threads) {
  x <- as.double(unclass(x))
  x <- x[is.finite(x)]
  if (length(x) == 0) rep(NA_real_, 3) else column_figures(new_rows(list(x = x), threads), "x")
}
