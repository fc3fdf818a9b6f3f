# Prediction from eliminated terms, whose parts have the `columns` of their first level.

# The position of a smooth among the fit's eliminated ones, or NA.
eliminated_position <- function(object, smooth) {
  starts <- first_columns(object$smooth[object[["eliminated"]]$smooths])
  match(smooth$first.para, starts)
}

# `place(smooth)` gives any smooth's part.
level_part <- function(object, position, rows, margins, place) {
  layout <- object$eliminated
  used <- used_levels(rows$frame[[layout$name]])
  margin <- add_margin(margins, factor_margin(used$codes, length(used$levels)))
  part <- with_stand_in(rows, layout$name, place(layout$stand_ins[[position]]))
  part$blocks <- lapply(part$blocks, c, -margin)
  part$columns <- layout$columns[layout$slots[[position]], 1]
  part$map <- part$map[, layout$first[[position]], drop = FALSE]
  part$levels <- list(
    layout = layout,
    used = used$levels,
    margins = margins,
    threads = rows$threads
  )
  part
}

# A few rows should not pay for every level. Returns the numbers of the `levels` to work on, which
# always include the first two, and each row's place among them in `codes`.
used_levels <- function(x) {
  if (length(x) > nlevels(x)) {
    return(list(levels = seq_len(nlevels(x)), codes = x))
  }
  levels <- sort(union(1:2, as.integer(x)))
  list(levels = levels, codes = match(as.integer(x), levels))
}

# The raw coefficients and form of a part with levels. Those that the fit did not see have zeros.
level_part_inputs <- function(part, coefficients, covariance) {
  layout <- part$levels$layout
  seen <- part$levels$used[part$levels$used <= layout$count]
  if (length(seen) < layout$count) {
    layout[c("columns", "count")] <- list(layout$columns[, seen, drop = FALSE], length(seen))
    if (is_factored(covariance)) covariance <- pick_levels(covariance, seen)
  }
  widths <- vapply(part$blocks, block_columns, 0, margins = part$levels$margins)
  is_own <- rep(vapply(part$blocks, has_levels, NA), widths)
  mapped <- function(rows, columns) {
    map <- matrix(0, sum(rows), length(columns))
    at <- match(part$columns, columns)
    map[, at[!is.na(at)]] <- part$map[rows, !is.na(at)]
    map
  }
  shared_map <- mapped(!is_own, layout$shared)
  level_map <- mapped(is_own, layout$columns[, 1])
  unseen <- sum(is_own) * (length(part$levels$used) - length(seen))
  coef <- repeated_times(
    list(shared_map, level_map),
    unname(coefficients)[c(layout$shared, layout$columns)],
    layout$count
  )
  form <- if (is_factored(covariance)) {
    level_form(
      covariance,
      shared_map %*% covariance$forward,
      level_map,
      level_settings(ncol(level_map), part$levels$threads)
    )
  } else if (!is.null(covariance)) {
    dense_level_form(covariance, layout, shared_map, level_map)
  }
  list(
    coef = rbind(coef, matrix(0, unseen, 1)),
    form = if (unseen > 0 && !is.null(form)) cbind(form, matrix(0, nrow(form), unseen)) else form
  )
}

dense_level_form <- function(covariance, layout, shared_map, level_map) {
  across <- shared_map %*% covariance[layout$shared, layout$columns, drop = FALSE]
  blocks <- array(covariance[block_cells(layout$columns)], c(ncol(level_map), dim(layout$columns)))
  own <- rbind(across, matrix(map_blocks(level_map, blocks), nrow(level_map)))
  corner <- covariance_sandwich(covariance, shared_map, layout$shared)
  cbind(rbind(corner, matrix(0, nrow(level_map), ncol(corner))), times_blocks(own, t(level_map)))
}

# For what needs the model matrix of an eliminated `smooth`.
check_level_matrix <- function(smooth) {
  if (smooth$df > limits$columns) {
    abort(
      "limit",
      "This needs the model matrix of `%s`, which has %.0f columns, and the limit is %d.\n%s",
      smooth$label,
      smooth$df,
      limits$columns,
      "In `predict()`, leave the term out with `exclude`."
    )
  }
}

check_dense <- function(object, what) {
  if (is_factored(object$Vp)) {
    abort(
      "unsupported",
      "%s needs dense matrices over the fit's %d coefficients.\n%s",
      what,
      nrow(object$Vp),
      "If they would fit in memory, refit with a larger `dense_up_to` in `fastgam_control()`."
    )
  }
}
