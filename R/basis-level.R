# Bases with a column for each level of a factor: random effects and Markov random fields.

level_margin <- function(rows, name) {
  factor_margin(margin_column(rows, frame_column, name), nlevels(rows$frame[[name]]))
}

# A random effect of one variable. New data may add levels, which have no effect.
random_margin <- function(smooth, rows) {
  x <- rows$frame[[smooth$term]]
  if (!is.factor(x)) {
    return(c(stored_margin(list(column_values(rows, smooth$term))), list(map = diag(1))))
  }
  if (!is.null(attr(x, "stand_in"))) {
    return(c(stored_margin(), list(map = cbind(1, 0))))
  }
  known <- attr(x, "fitted_levels") %||% nlevels(x)
  c(level_margin(rows, smooth$term), list(map = diag(1, nlevels(x), known)))
}

random_leaf <- function(name) structure(list(term = name), class = "random.effect")

construct_random <- function(spec, rows, knots) {
  check_size(prod(vapply(rows$frame[spec$term], function(x) max(nlevels(x), 1), 0)), spec$label)
  smooth <- smooth.construct(spec, artificial_rows(rows, spec$term, 2), NULL)
  environment(smooth$form) <- globalenv()
  smooth
}

construct_field <- function(spec, rows, knots) {
  x <- rows$frame[[spec$term]]
  if (!is.factor(x)) {
    abort("term", "`%s` needs `%s` to be a factor.", spec$label, spec$term)
  }
  check_size(nlevels(x), spec$label)
  k <- spec$bs.dim
  spec$bs.dim <- -1
  smooth <- construct_on(spec, factor(levels(x), levels(x)), knots[[spec$term]])
  if (k > smooth$bs.dim) {
    abort(
      "basis_size",
      "`k` is %d in `%s`, which has only %d regions.",
      k,
      spec$label,
      smooth$bs.dim
    )
  }
  if (k < 0 || k == smooth$bs.dim) {
    return(smooth)
  }
  counts <- level_counts(rows, spec$term)[match(levels(smooth$knots), levels(x))]
  truncate_field(smooth, k, pmax(counts, 1, na.rm = TRUE))
}

# Keeps the `k` smoothest eigenvectors of the penalty, in the metric of the rows per region.
truncate_field <- function(smooth, k, counts) {
  scale <- sqrt(sum(counts) / counts)
  decomposition <- eigen(smooth$S[[1]] * outer(scale, scale), symmetric = TRUE)
  values <- decomposition$values
  values[values <= .Machine$double.eps^0.8 * values[1]] <- 0
  kept <- length(counts) - k + seq_len(k)
  smooth$P <- scale * decomposition$vectors[, kept, drop = FALSE]
  smooth$S <- list(diag(values[kept], k))
  smooth$rank <- sum(values[kept] > 0)
  smooth[c("bs.dim", "df", "null.space.dim")] <- list(k, k, k - smooth$rank)
  smooth
}

field_margin <- function(smooth, rows) {
  x <- rows$frame[[smooth$term]]
  region <- match(levels(x), levels(smooth$knots))
  if (anyNA(region)) {
    abort(
      "newdata",
      "`%s` has regions that `%s` lacks: %s.",
      smooth$term,
      smooth$label,
      quoted(levels(x)[is.na(region)])
    )
  }
  map <- smooth[["P"]] %||% diag(nlevels(smooth$knots))
  c(level_margin(rows, smooth$term), list(map = map[region, , drop = FALSE]))
}
