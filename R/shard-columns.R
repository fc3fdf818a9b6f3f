# Making the columns of many shards into the columns of one data set. Text is held as a factor. A
# template is a column of no rows, with the type and the levels that every shard's is to have.

# NA for a column that has only missing values, which readers give no type of its own.
column_kind <- function(x) {
  kind <- if (is.ordered(x)) {
    "an ordered factor"
  } else if (is.factor(x) || is.character(x)) {
    "text or a factor"
  } else if (all_missing(x)) {
    return(NA_character_)
  } else if (!is.null(time_unit(x))) {
    sprintf("a time (%s)", time_unit(x))
  } else if (is.logical(x) || is.numeric(unclass(x))) {
    if (is.logical(x)) "logical" else "numeric"
  } else {
    paste("of type", typeof(x))
  }
  if (NCOL(x) > 1) sprintf("%s with %d columns", kind, NCOL(x)) else kind
}

all_missing <- function(x) {
  inherits(x, "vctrs_unspecified") || (is.logical(x) && is.na(x[1]) && all(is.na(x)))
}

is_text <- function(x) isTRUE(attr(x, "was_text"))

storable_column <- function(x, name, label) {
  if (all_missing(x)) {
    return(rep(NA, NROW(x)))
  }
  if (is.character(x) && NCOL(x) == 1) {
    levels <- unique(as.vector(x))
    levels <- levels[!is.na(levels)]
    return(structure(match(x, levels), levels = levels, class = "factor", was_text = TRUE))
  }
  if (!typeof(x) %in% c("double", "integer", "logical")) {
    abort("shard", "`%s` in %s is of type %s, which a model cannot use.", name, label, typeof(x))
  }
  labelled <- !is.null(if (is.matrix(x)) rownames(x) else names(x)) || length(dim(x)) == 1
  if (labelled) slice_column(x, seq_len(NROW(x))) else x
}

storable_columns <- function(data, label) {
  as_frame(Map(storable_column, data, names(data), label), nrow(data))
}

describe_columns <- function(frame, label) {
  list(
    label = label,
    kinds = vapply(frame, column_kind, ""),
    templates = lapply(frame, slice_column, integer())
  )
}

# `headings` are the names of each shard's columns.
check_same_columns <- function(headings, labels) {
  for (name in unique(unlist(headings))) {
    has <- vapply(headings, function(heading) name %in% heading, NA)
    if (!all(has)) {
      abort("shard", "`%s` is in %s, but not in %s.", name, labels[has][1], labels[!has][1])
    }
  }
}

# The templates that suit all of the described shards. Until all are known the order of levels is
# not `final`.
settle_columns <- function(descriptions, final = TRUE) {
  labels <- labels_of(descriptions)
  check_same_columns(lapply(descriptions, function(shard) names(shard$kinds)), labels)
  for_names(names(descriptions[[1]]$kinds), function(name) {
    kinds <- vapply(descriptions, function(shard) shard$kinds[[name]], "")
    typed <- c(which(!is.na(kinds)), if (all(is.na(kinds))) 1)
    odd <- which(kinds != kinds[typed[1]])[1]
    if (!is.na(odd)) {
      abort(
        "shard",
        "`%s` is %s in %s, but %s in %s.",
        name,
        kinds[odd],
        labels[odd],
        kinds[typed[1]],
        labels[typed[1]]
      )
    }
    templates <- lapply(descriptions[typed], function(shard) shard$templates[[name]])
    if (is.factor(templates[[1]])) merge_levels(templates, name, final) else templates[[1]]
  })
}

# Text is sorted, as factor() sorts it. Factors keep the order of one that has every level, or are
# sorted if each of them is; failing that their levels come as they appear, as in rbind().
merge_levels <- function(templates, name, final) {
  sets <- unique(lapply(templates, levels))
  all <- unique(unlist(sets))
  factors <- Filter(Negate(is_text), templates)
  whole <- Find(function(x) nlevels(x) == length(all), factors)
  agree <- function(order) !any(vapply(sets, function(set) is.unsorted(match(set, order)), NA))
  if (final && is.ordered(templates[[1]]) && (is.null(whole) || !agree(levels(whole)))) {
    abort(
      "shard",
      "The shards do not settle the order of `%s`. Give it the same levels in all of them.",
      name
    )
  }
  if (!is.null(whole)) {
    return(whole)
  }
  if (final) {
    numbers <- suppressWarnings(as.double(all))
    sorted <- all[order(all)]
    if (length(factors) == 0) {
      all <- sorted
    } else {
      all <- Find(agree, list(if (anyNA(numbers)) sorted else all[order(numbers)], sorted)) %||% all
    }
  }
  structure(
    integer(),
    levels = all,
    class = class(templates[[1]]),
    was_text = if (length(factors) == 0) TRUE
  )
}

conform_column <- function(x, template) {
  if (is.factor(template) && !identical(attributes(x), attributes(template))) {
    codes <- if (is.factor(x)) match(levels(x), levels(template))[x] else as.integer(x)
    return(`attributes<-`(codes, attributes(template)))
  }
  if (is.logical(x) && !is.logical(template)) {
    return(slice_column(template, rep(NA_integer_, length(x))))
  }
  x
}

conform_frame <- function(frame, templates) {
  as_frame(Map(conform_column, frame[names(templates)], templates), nrow(frame))
}
