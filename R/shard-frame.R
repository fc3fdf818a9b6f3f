# The model frame of sharded rows. Each part makes its own, once R/shard-variables.R has settled the
# variables.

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
  rows$predictors <- combine_predictors(pluck(reports, "predictors"))
  session$stage <- "Building the bases"
  rows
}

conform_part <- function(part, templates) {
  hold(part$store, part, conform_frame(part$frame, templates))
  NULL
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
    summaries = for_names(names(frame)[!is_factor], counted_summaries, rows = part),
    counts = for_names(names(frame)[is_factor], level_counts, rows = part)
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
  summaries <- for_names(names(reports[[1]]$summaries), function(name) {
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
  codes <- pluck(unname(variables[variable_names(terms)]), "code")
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
