# The model frame, without the copies that model.frame() makes to look for missing values.

# `call` supplies the unevaluated weights, subset and offset.
model_rows <- function(parsed, data, call, na_action, threads) {
  extras <- as.list(call)[intersect(c("weights", "subset", "offset"), names(call))]
  build <- as.call(c(
    list(
      quote(stats::model.frame),
      parsed$variables,
      data = quote(data),
      na.action = quote(stats::na.pass)
    ),
    extras
  ))
  frame <- explaining("data", "The model's variables could not be collected", eval(build))
  rows <- complete_model_rows(frame, na_action, threads)
  check_finite(rows)
  if (nrow(rows$frame) < 2) {
    abort("data", "A model needs at least 2 complete rows, but there are %d.", nrow(rows$frame))
  }
  for (j in which(vapply(rows$frame, function(x) is.factor(x) || is.character(x), NA))) {
    if (j > 1 || is.factor(frame[[1]])) {
      rows$frame[[j]] <- tidy_levels(rows$frame[[j]], names(frame)[j], threads)
    }
  }
  rows$frame <- smooth_columns(rows$frame, parsed$specs)
  rows
}

complete_model_rows <- function(frame, na_action, threads) {
  rows <- new_rows(frame, threads)
  gappy <- vapply(names(frame), function(name) count_missing(rows, name) > 0, NA)
  if (any(gappy)) new_rows(drop_missing(frame, na_action, threads, gappy), threads) else rows
}

# Only the `gappy` columns need be searched.
drop_missing <- function(frame, na_action, threads = 1, gappy = TRUE) {
  if (is.null(na_action)) {
    return(frame)
  }
  na_action <- explaining("argument", "`na.action` is not a function", match.fun(na_action))
  excluding <- identical(na_action, stats::na.exclude)
  if (excluding || identical(na_action, stats::na.omit)) {
    return(complete_rows(frame, if (excluding) "exclude" else "omit", threads, gappy))
  }
  incomplete <- quoted(names(frame)[vapply(frame, anyNA, NA)])
  kept <- explaining("missing", paste("There are missing values in", incomplete), na_action(frame))
  structure(kept, terms = attr(frame, "terms"))
}

# What na.omit() returns, several times sooner.
complete_rows <- function(frame, class, threads, gappy) {
  dropped <- which(!stats::complete.cases(frame[gappy]))
  without <- function(x) {
    plain <- is.factor(x) || (is.null(attributes(x)) && (is.numeric(x) || is.logical(x)))
    if (!plain || !is.null(names(x)) || is.array(x)) {
      return(take_rows(x, -dropped))
    }
    `attributes<-`(.Call(ffi_without, x, dropped, threads), attributes(x[0]))
  }
  labels <- attr(frame, "row.names")
  structure(
    lapply(frame, without),
    class = "data.frame",
    row.names = without(labels),
    terms = attr(frame, "terms"),
    na.action = structure(dropped, names = as.character(labels[dropped]), class = class)
  )
}

# Text becomes a factor, and a factor loses its unused levels.
tidy_levels <- function(x, name, threads = 1) {
  if (is.character(x) && !is.matrix(x)) {
    return(as_factor(x))
  }
  if (!is.factor(x)) {
    return(x)
  }
  used <- count_levels(x, threads) > 0
  if (all(used)) {
    return(x)
  }
  if (!is.null(attr(x, "contrasts"))) {
    warn("contrasts", "The contrasts of `%s` were dropped, since it has unused levels.", name)
  }
  structure(cumsum(used)[x], levels = levels(x)[used], class = class(x), dim = dim(x))
}

# factor(x), which would search all of x twice. A sample seldom lacks many rows' values.
as_factor <- function(x) {
  found <- unique(x[spread_positions(length(x), 4096)])
  codes <- match(x, found)
  if (anyNA(codes)) {
    rare <- which(is.na(codes))
    found <- c(found, unique(x[rare]))
    codes[rare] <- match(x[rare], found)
  }
  levels <- factor(unname(found))
  structure(as.integer(levels)[codes], names = names(x), levels = levels(levels), class = "factor")
}

# The name by which the user knows a column of the frame.
column_label <- function(name) sub("^\\((weights|offset)\\)$", "\\1", name)

check_finite <- function(rows) {
  for (name in names(rows$frame)) {
    if (count_missing(rows, name) > 0) {
      abort(
        "missing",
        "`%s` has missing values, which `na.action` left in place.",
        column_label(name)
      )
    }
    if (is.double(frame_column(rows, name)) && has_infinite(rows, name)) {
      abort("data", "`%s` has infinite values; all must be finite.", column_label(name))
    }
  }
}

# mgcv's code, as in plot(), looks a smooth's variable up by its code, which has backticks where
# the column's name has none, wants a date as a plain number, and TRUE and FALSE as a factor.
smooth_columns <- function(frame, smooths) {
  for (code in smooth_variables(smooths)) {
    name <- if (code %in% names(frame)) code else column_name(str2lang(code))
    x <- .subset2(frame, name)
    if (is.object(x) && !is.null(time_unit(x))) {
      frame[[name]] <- structure(as.double(x), time_unit = time_unit(x))
    }
    if (is.logical(x) && !is.matrix(x)) {
      frame[[name]] <- as_factor(x)
    }
    if (code != name) {
      frame[[code]] <- frame[[name]]
    }
  }
  frame
}

time_unit <- function(x) {
  if (inherits(x, "difftime")) {
    return(units(x))
  }
  Find(function(class) inherits(x, class), c("Date", "POSIXct")) %||% attr(x, "time_unit")
}
