# The model frame of sharded rows. Each part evaluates the model's variables on its own rows, so
# whatever they take from the other rows is settled first: the constants of poly() and its like,
# summaries such as mean(x), and the levels of factors.

# The code of each column of the frame, and of `subset`.
frame_codes <- function(parsed, call) {
  terms <- stats::terms(parsed$variables)
  codes <- stats::setNames(as.list(attr(terms, "variables"))[-1], variable_names(terms))
  extras <- as.list(call)[intersect(c("weights", "offset", "subset"), names(call))]
  extras <- compact(extras)
  c(codes, stats::setNames(extras, sprintf("(%s)", names(extras))))
}

# As model_rows(), for a source of shards.
sharded_model_rows <- function(parsed, data, call, na_action, session) {
  pool <- session$pool
  codes <- frame_codes(parsed, call)
  wanted <- unique(unlist(lapply(codes, all.vars)))
  session$stage <- "Reading the shards"
  templates <- load_shards(pool, list_shards(data, wanted, pool$size), wanted)
  if (length(templates) == 0) {
    abort("data", "The shards have none of the model's variables.")
  }
  over_parts(pool, conform_part, templates)
  given <- new_sharded_rows(pool, templates, session)
  scope <- portable_scope(codes, names(templates), environment(parsed$variables))
  sample <- spread_rows(given, sample_size)
  variables <- Map(settle_variable, codes, names(codes), MoreArgs = list(given, sample, scope))
  variables <- Filter(function(variable) !is.null(variable$template), variables)
  summaries <- sharded_variable_summaries(given, sample, parsed)

  predictors <- grid_predictors(intersect(parsed$predictors, names(templates)), parsed)
  reports <- over_parts(pool, frame_part, variables, scope, na_action, predictors)
  rows <- finish_frame(pool, reports, variables[names(variables) != "(subset)"], parsed, session)
  rows$var_summary <- summaries
  rows$predictors <- combine_predictors(lapply(reports, function(report) report$predictors))
  session$stage <- "Building the bases"
  rows
}

conform_part <- function(part, templates) {
  hold(part$store, part, conform_frame(part$frame, templates))
  NULL
}

# The constants and functions that the codes take from `envir`, in an environment that can be sent
# to a worker without the rest of the caller's workspace.
portable_scope <- function(codes, columns, envir) {
  scope <- new.env(parent = globalenv())
  variables <- unlist(lapply(codes, all.vars))
  for (name in setdiff(unlist(lapply(codes, all.names)), columns)) {
    value <- get0(name, envir, mode = if (name %in% variables) "any" else "function")
    if (!is.null(value) && !identical(value, get0(name, baseenv()))) {
      scope[[name]] <- value
    } else if (name %in% variables && exists(name, envir)) {
      assign(name, value, scope)
    }
  }
  scope
}

evaluate_code <- function(code, frame, scope) {
  columns <- as.list(frame)[intersect(all.vars(code), names(frame))]
  eval(code, lapply(columns, function(x) if (is_text(x)) as.character(x) else x), scope)
}

# Puts values in place of the calls that summarise whole columns.
fold_summaries <- function(code, frame, scope) {
  for (i in seq_along(code)[-1]) {
    if (!is.call(code[[i]]) || !any(all.vars(code[[i]]) %in% names(frame))) {
      next
    }
    value <- try(suppressWarnings(evaluate_code(code[[i]], frame, scope)), silent = TRUE)
    is_summary <- !inherits(value, "try-error") && is.atomic(value) && NROW(value) != nrow(frame)
    code[i] <- list(if (is_summary) value else fold_summaries(code[[i]], frame, scope))
  }
  code
}

# A variable is its `code`, with its constants written in, and its `template`. One that makes a
# factor has `anchors`: rows that give every level, to be evaluated along with any others.
settle_variable <- function(code, name, given, sample, scope) {
  inputs <- intersect(all.vars(code), names(sample))
  if (length(inputs) == 0) {
    if (startsWith(name, "(") && is.null(try(eval(code, scope), silent = TRUE))) {
      return(list())
    }
    abort("data", "`%s` must come from the columns of the shards.", frame_label(name, code))
  }
  if (is.name(code)) {
    return(list(code = code, template = slice_column(sample[[inputs]], integer())))
  }
  frame <- sample[inputs]
  variable <- try(fix_constants(code, frame, scope), silent = TRUE)
  if (
    nrow(frame) < given$n && (inherits(variable, "try-error") || !identical(variable$code, code))
  ) {
    frame <- gather_for_constants(given, inputs, frame_label(name, code))
    variable <- NULL
  }
  if (!is.list(variable)) {
    variable <- explaining(
      "data",
      "The model's variables could not be collected",
      fix_constants(code, frame, scope)
    )
  }
  check_row_by_row(variable, frame, scope, frame_label(name, code))
  variable$template <- slice_column(variable$value, integer())
  variable$value <- NULL
  if (is.factor(variable$template)) {
    variable <- settle_levels(variable, given, scope)
  }
  variable
}

frame_label <- function(name, code) {
  if (grepl("^\\((weights|offset|subset)\\)$", name)) {
    return(sprintf("%s = %s", gsub("[()]", "", name), substr(deparse1(code), 1, 60)))
  }
  name
}

gather_for_constants <- function(given, inputs, label) {
  if (can_gather(given, 96 * length(inputs))) {
    return(gather_columns(given, inputs))
  }
  note_approximation(given, label)
  frame <- spread_rows(given, sample_size, inputs)
  for (name in inputs[vapply(frame, is.numeric, NA)]) {
    ends <- summarise_columns(given, name)[c("low", "high"), ]
    if (is.matrix(frame[[name]])) frame[[name]][1:2, ] <- ends else frame[[name]][1:2] <- ends
  }
  frame
}

fix_constants <- function(code, frame, scope) {
  code <- fold_summaries(code, frame, scope)
  value <- suppressWarnings(evaluate_code(code, frame, scope))
  if (NROW(value) != nrow(frame)) {
    stop(sprintf("`%s` does not have one value for each row", deparse1(code)))
  }
  code <- stats::makepredictcall(value, code)
  value <- storable_column(value, deparse1(code), "the model")
  list(
    code = code,
    value = value,
    anchors = if (is.factor(value)) slice_frame(frame, which(!duplicated(value)))
  )
}

evaluate_variable <- function(variable, frame, scope, label = "the model") {
  n <- nrow(frame)
  if (is.name(variable$code)) {
    return(frame[[as.character(variable$code)]])
  }
  if (!is.null(variable$anchors)) {
    frame <- bind_frames(list(frame[names(variable$anchors)], variable$anchors))
  }
  value <- explaining(
    "data",
    "The model's variables could not be collected",
    evaluate_code(variable$code, frame, scope)
  )
  if (NROW(value) != nrow(frame)) {
    abort("data", "`%s` does not have one value for each row.", deparse1(variable$code))
  }
  value <- storable_column(value, deparse1(variable$code), label)
  if (nrow(frame) > n) slice_column(value, seq_len(n)) else value
}

# A row's value must not depend on which others are with it.
check_row_by_row <- function(variable, frame, scope, label) {
  n <- nrow(frame)
  known <- which(stats::complete.cases(frame))
  singles <- lapply(known[spread_positions(max(length(known), 1), 12)], rep, 3)
  plain <- function(x) if (is.factor(x)) as.character(x) else as.double(unclass(x))
  for (i in c(list(seq_len(min(n %/% 2 + 1, 500)), rev(spread_positions(n, 200))), singles)) {
    alone <- try(
      suppressWarnings(evaluate_variable(variable, slice_frame(frame, i), scope)),
      silent = TRUE
    )
    together <- slice_column(variable$value, i)
    if (inherits(alone, "try-error") || !isTRUE(all.equal(plain(alone), plain(together), 1e-7))) {
      abort(
        "unsupported",
        "`%s` depends on other rows than its own, so shards cannot each compute it.\n%s",
        label,
        "Make it a column of the shards, or give it its constants, such as the breaks of `cut()`."
      )
    }
  }
}

part_anchors <- function(part, variable, scope) {
  value <- suppressWarnings(evaluate_variable(variable, part$frame, scope))
  slice_frame(part$frame[names(variable$anchors)], which(!duplicated(value)))
}

settle_levels <- function(variable, given, scope) {
  anchors <- bind_frames(over_parts(given$pool, part_anchors, variable, scope))
  value <- suppressWarnings(evaluate_variable(variable, anchors, scope))
  variable$template <- merge_levels(list(slice_column(value, integer())), "", is_text(value))
  variable$anchors <- slice_frame(anchors, which(!duplicated(value)))
  variable
}

# Replaces a part's columns by its model frame, and reports on that.
frame_part <- function(part, variables, scope, na_action, predictors) {
  given <- part$frame
  frame <- as_frame(lapply(variables, function(variable) {
    conform_column(evaluate_variable(variable, given, scope), variable$template)
  }))
  used <- used_rows(frame, na_action, part$threads)
  frame[["(subset)"]] <- NULL
  given <- given[predictors]
  if (!is.null(used)) {
    frame <- slice_frame(frame, used)
    given <- slice_frame(given, used)
  }
  predictors <- describe_predictors(given, frame, part$threads)
  .Call(ffi_evict, unclass(part$frame))
  hold(part$store, part, frame)
  check_finite(part)
  is_factor <- vapply(frame, is.factor, NA)
  list(
    predictors = predictors,
    summaries = lapply(
      stats::setNames(nm = names(frame)[!is_factor]),
      counted_summaries,
      rows = part
    ),
    counts = lapply(stats::setNames(nm = names(frame)[is_factor]), level_counts, rows = part)
  )
}

# The numbers of the rows that `subset` and `na.action` leave, or NULL for all.
used_rows <- function(frame, na_action, threads) {
  subset <- frame[["(subset)"]]
  used <- NULL
  if (!is.null(subset)) {
    if (!is.logical(subset)) {
      abort("argument", "With shards, `subset` must be a condition, not the numbers of rows.")
    }
    used <- which(subset)
    frame <- slice_frame(frame, used)
  }
  if (!has_missing(new_rows(frame, threads))) {
    return(used)
  }
  complete <- stats::complete.cases(frame)
  if (!identical(na_action, "na.omit")) {
    check_omission(drop_missing(frame, na_action), sum(complete), frame)
  }
  (used %||% seq_along(complete))[complete]
}

# An action that fills in values would fill in different ones for each shard.
check_omission <- function(kept, complete, frame) {
  if (nrow(kept) != complete) {
    abort(
      "missing",
      "%s has missing values. With shards, `na.action` must drop their rows.",
      quoted(column_label(names(frame)[vapply(frame, anyNA, NA)]))
    )
  }
}

# Drops unused levels and prepares the smooths' columns, as model_rows() does.
finish_frame <- function(pool, reports, variables, parsed, session) {
  each <- function(field, name) lapply(reports, function(report) report[[field]][[name]])
  summaries <- lapply(stats::setNames(nm = names(reports[[1]]$summaries)), function(name) {
    combine_summaries(each("summaries", name))
  })
  templates <- Map(variables, names(variables), f = function(variable, name) {
    x <- variable$template
    if (is.factor(x)) {
      used <- which(add_up(each("counts", name)) > 0)
      x <- tidy_levels(`attributes<-`(used, attributes(x)), name)
      attr(x, "was_text") <- NULL
    } else if (is.logical(x) && !is.matrix(x)) {
      x <- as.logical(summaries[[name]][c("low", "high"), ])
    }
    x
  })
  templates <- lapply(smooth_columns(templates, parsed$specs), slice_column, integer())
  terms <- frame_terms(parsed, variables)
  over_parts(pool, finish_part, parsed$specs, templates, detach_from_caller(terms))
  rows <- new_sharded_rows(pool, templates, session)
  if (rows$n < 2) {
    abort("data", "A model needs at least 2 complete rows, but there are %d.", rows$n)
  }
  rows$column_summaries <- summaries[!vapply(templates[names(summaries)], is.factor, NA)]
  attr(rows$frame, "terms") <- terms
  rows
}

# With what model.frame() would record.
frame_terms <- function(parsed, variables) {
  terms <- stats::terms(parsed$variables)
  codes <- lapply(unname(variables[variable_names(terms)]), function(variable) variable$code)
  attr(terms, "predvars") <- as.call(c(quote(list), codes))
  classes <- vapply(
    variables,
    function(variable) {
      if (is_text(variable$template)) "character" else stats::.MFclass(variable$template)
    },
    ""
  )
  structure(terms, dataClasses = classes)
}

finish_part <- function(part, specs, templates, terms) {
  hold(part$store, part, conform_frame(smooth_columns(part$frame, specs), templates))
  attr(part$frame, "terms") <- terms
  NULL
}

# The ranges and the commonest levels are exact, and the medians are the sample's.
sharded_variable_summaries <- function(given, sample, parsed) {
  parsed$predictors <- intersect(parsed$predictors, names(sample))
  summaries <- summarise_variables(new_rows(sample[0], given$threads), parsed, sample)
  for (name in if (nrow(sample) < given$n) names(summaries)) {
    if (is.factor(summaries[[name]])) {
      summaries[[name]][1] <- levels(summaries[[name]])[which.max(level_counts(given, name))]
    } else if (!is.matrix(summaries[[name]]) && all(is.finite(column_range(given, name)))) {
      summaries[[name]][c(1, 3)] <- column_range(given, name)
    }
  }
  summaries
}
