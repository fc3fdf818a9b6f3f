# The rows to predict at, with the columns and factor levels of the fit's own model frame.

# `smooths` are those that the prediction needs.
prediction_rows <- function(object, newdata, smooths, na_action, threads) {
  terms <- stats::delete.response(object$terms)
  names <- variable_names(terms)
  if (is.matrix(newdata)) {
    newdata <- as.data.frame(newdata)
  }
  if (!is.list(newdata)) {
    abort("newdata", "`newdata` must be a data frame or a list.")
  }
  frame <- if (!is.null(attr(newdata, "terms")) && all(names %in% names(newdata))) {
    structure(
      as.list(newdata)[names],
      class = "data.frame",
      row.names = .row_names_info(newdata, 0)
    )
  } else {
    evaluate_newdata(object, terms, newdata, smooths)
  }
  # Only a factor that has a coefficient for each level, or a smooth for each, must be complete.
  strict <- c(
    variable_names(object$pterms),
    vapply(smooths, function(smooth) column_name(str2lang(smooth$by)), "")
  )
  for (name in names) {
    frame[[name]] <- match_column(frame[[name]], object$model[[name]], name, name %in% strict)
  }

  rows <- new_rows(frame, threads)
  if (has_missing(rows)) {
    # As in predict.gam(), na.pass gives NA for an incomplete row, and the others drop it.
    na_action <- match.fun(na_action %||% stats::na.pass)
    if (identical(na_action, stats::na.exclude)) {
      na_action <- stats::na.omit
    }
    if (identical(na_action, stats::na.pass)) {
      na_action <- stats::na.exclude
    }
    rows <- new_rows(drop_missing(frame, na_action, threads), threads)
    for (name in names[vapply(frame[names], is.factor, NA)]) {
      attr(rows$frame[[name]], "fitted_levels") <- attr(frame[[name]], "fitted_levels")
    }
  }
  check_finite(rows)
  rows$frame <- smooth_columns(rows$frame, object$smooth)
  warn_of_new_levels(rows$frame, smooths)
  rows
}

warn_of_new_levels <- function(frame, smooths) {
  for (name in smooth_variables(Filter(
    function(smooth) !inherits(smooth, "mrf.smooth"),
    smooths
  ))) {
    levels <- levels(frame[[name]])
    new <- levels[seq_along(levels) > (attr(frame[[name]], "fitted_levels") %||% Inf)]
    if (length(new) > 0) {
      warn(
        "levels",
        "`%s` has levels that the fit did not see, whose effect is zero: %s.",
        name,
        quoted(new)
      )
    }
  }
}

# A predictor must come from `newdata`: a variable of that name in the workspace is not its value.
evaluate_newdata <- function(object, terms, newdata, smooths) {
  absent <- setdiff(intersect(all.vars(terms), names(object$var.summary)), names(newdata))
  codes <- smooth_variables(smooths)
  needed <- intersect(
    absent,
    c(all.vars(object$pterms), unlist(lapply(lapply(codes, str2lang), all.vars)))
  )
  if (length(needed) > 0) {
    abort("newdata", "%s was not found in `newdata`.", quoted(needed))
  }
  # A variable of excluded smooths alone may be left out; any value of the right shape will do.
  count <- max(vapply(newdata, NROW, 0), 0)
  for (name in absent) {
    frame <- if (is_rowless(object)) spanning_rows(object) else object$model
    typical <- frame[[name]] %||% object$var.summary[[name]]
    newdata[[name]] <- take_rows(typical, rep(1, count))
  }
  explaining(
    "newdata",
    "The model's variables could not be collected from `newdata`",
    stats::model.frame(terms, newdata, na.action = stats::na.pass)
  )
}

match_column <- function(x, fitted, name, strict) {
  if (is.factor(fitted)) {
    return(match_levels(x, fitted, name, strict))
  }
  if (is.logical(x) && !is.logical(fitted) && all(is.na(x))) {
    x <- `storage.mode<-`(x, "double")
  }
  if (!identical(column_type(x), column_type(fitted)) || mixes_units(x, fitted)) {
    abort(
      "newdata",
      "`%s` has a different type or shape in `newdata` (%s) than in the fit (%s).",
      name,
      time_unit(x) %||% class(x)[1],
      time_unit(fitted) %||% class(fitted)[1]
    )
  }
  x
}

column_type <- function(x) c(is.factor(x) || is.character(x), is.logical(x), NCOL(x))

# Dates, times and durations are numbers in different units. A plain number may stand for any of
# them, as it does in the grids that plotting functions make.
mixes_units <- function(x, fitted) {
  isTRUE(time_unit(x) != time_unit(fitted))
}

match_levels <- function(x, fitted, name, strict) {
  if (!is.factor(x)) {
    x <- factor(x)
  }
  unknown <- !levels(x) %in% levels(fitted) & tabulate(x, nlevels(x)) > 0
  if (strict && any(unknown)) {
    abort(
      "newdata",
      "`%s` has levels that the fit did not see: %s.",
      name,
      quoted(levels(x)[unknown])
    )
  }
  levels <- c(levels(fitted), levels(x)[unknown])
  structure(
    match(levels(x), levels)[x],
    levels = levels,
    class = class(fitted),
    fitted_levels = nlevels(fitted)
  )
}
