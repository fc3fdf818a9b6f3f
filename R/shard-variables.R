# A model's variables, as code that each part can evaluate on its own rows. Whatever they take from
# the other rows is settled first: the constants of poly() and its like, summaries such as mean(x),
# and the levels of factors.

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

collecting <- function(code) {
  explaining("data", "The model's variables could not be collected", code)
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
    variable <- collecting(fix_constants(code, frame, scope))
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
  value <- collecting(evaluate_code(variable$code, frame, scope))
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
