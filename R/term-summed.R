# Smooths of matrix arguments: a row of the model matrix is the basis summed over that row of the
# matrices, each entry weighted by `by`. The sums are formed once and stored.

has_matrix_arguments <- function(smooth, rows) {
  any(vapply(.subset(rows$frame, smooth$term), NCOL, 0) > 1)
}

summation_weights <- function(smooth, rows) {
  if (is.list(smooth$xt) && isFALSE(smooth$xt$sumConv)) {
    abort("unsupported", "`sumConv = FALSE` in `%s` is not supported.", smooth$label)
  }
  shape <- dim(Find(is.matrix, rows$frame[smooth$term]))
  weights <- if (smooth$by == "NA") array(1, shape) else rows$frame[[smooth$by]]
  same <- vapply(
    c(rows$frame[smooth$term], list(weights)),
    function(x) is.numeric(x) && identical(dim(x), shape),
    NA
  )
  if (!all(same)) {
    abort(
      "term",
      "The variables of `%s`, and any `by`, must be numeric matrices of one shape.",
      smooth$label
    )
  }
  weights
}

# The columns of the matrices that hold one value throughout, as in signal regression.
constant_columns <- function(smooth, rows) {
  constant <- function(x) vapply(seq_len(ncol(x)), function(j) all(x[, j] == x[1, j]), NA)
  Reduce(`&`, lapply(rows$frame[smooth$term], constant))
}

construct_summed <- function(spec, group, rows, knots, select, session) {
  rows <- group_rows(spec, group, rows, setdiff(spec$by, "NA"))
  totals <- rowSums(summation_weights(spec, rows))
  source <- rows
  if (length(group) == 1 && all(constant_columns(spec, rows))) {
    # Two equal rows have the same distinct points as all of them, and as plainly repeat.
    source <- new_rows(lapply(rows$frame[spec$term], take_rows, c(1, 1)), rows$threads)
  }
  points <- pooled_rows(spec, group, source)
  # The rows' totals take the place of `by` in deciding whether the term needs centring.
  by_rows <- new_rows(stats::setNames(list(totals), spec$by), rows$threads)
  smooths <- construct_apart(spec, points, by_rows, knots, select, session)
  if (attr(smooths[[1]], "nCons") > 0) {
    smooths[[1]]$meanL1 <- mean(totals)
  }
  smooths
}

# The unconstrained basis at the given points, as a list of columns.
evaluate_basis <- function(smooth, points, session) {
  smooth$by <- "NA"
  margins <- new_margins()
  placed <- place_smooth(smooth, new_rows(list2DF(points), session$threads), margins, session)
  engine <- open_engine(session, length(points[[1]]), margins, no_response, list(placed$block))
  on.exit(close_engine(engine))
  run_pass(
    engine,
    "predict",
    list(placed$block),
    placed$map,
    keep = seq_len(ncol(placed$map))
  )$outputs
}

place_summed_smooth <- function(smooth, rows, margins, session) {
  sums <- if (is_sharded(rows)) {
    count <- length(summed_columns(new_rows(spread_rows(rows, 2), 1), smooth, session))
    margin_columns(rows, count, summed_columns, smooth)
  } else {
    summed_columns(rows, smooth, session)
  }
  list(block = add_margin(margins, stored_margin(sums)), map = diag(length(sums)))
}

# A part of sharded rows has its own session.
summed_columns <- function(rows, smooth, session = rows$store$session) {
  weights <- summation_weights(smooth, rows)
  matrices <- as.list(rows$frame)[smooth$term]
  if (nrow(weights) > 0 && all(constant_columns(smooth, rows))) {
    basis <- evaluate_basis(smooth, lapply(matrices, function(x) x[1, ]), session)
    sums <- matrix_columns(weights %*% do.call(cbind, basis))
  } else {
    sums <- list(0)
    for (j in seq_len(ncol(weights))) {
      weight <- as.double(weights[, j])
      basis <- evaluate_basis(smooth, lapply(matrices, function(x) x[, j]), session)
      sums <- Map(function(column, sum) sum + weight * column, basis, sums)
    }
  }
  sums
}

# Summing can cancel unpenalised columns. The versions of mgcv that look for this drop as many of
# the last ones; its change log does not say which versions do, so its code is asked.
drop_unidentified <- function(term, rows, engine) {
  smooth <- term$smooths[[1]]
  if (
    !has_matrix_arguments(smooth, rows) ||
      length(smooth[["S"]]) == 0 ||
      !"check.rank" %in% all.names(body(mgcv::smoothCon))
  ) {
    return(term)
  }
  gram <- block_sandwich(
    list(t(constrain(smooth, term$map))),
    run_pass(engine, "moments", list(term$block), gram = TRUE)$gram
  )
  balanced <- function(matrices) Reduce(`+`, lapply(matrices, function(x) x / norm(x)))
  rank <- function(x) nrow(gram_root(x, 1e-12))
  kept <- seq_len(rank(balanced(c(list(gram), smooth$S))))
  if (length(kept) < smooth$df) {
    attr(smooth, "del.index") <- seq_len(smooth$df)[-kept]
    smooth$S <- lapply(smooth$S, function(penalty) penalty[kept, kept, drop = FALSE])
    smooth$rank <- vapply(smooth$S, rank, 0)
    smooth[c("df", "null.space.dim")] <- list(length(kept), length(kept) - rank(balanced(smooth$S)))
    term$smooths <- list(smooth)
  }
  term
}
