# The one-dimensional spline bases. mgcv constructs each from its knots alone; the engine sees
# B-splines, of which a row has only a few nonzeros.

# `k` knots evenly spread through the distinct values.
quantile_knots <- function(rows, spec, k, extra = NULL) {
  position <- NULL
  found <- distinct_values(rows, spec$term, extra = extra, choose = function(count) {
    check_distinct(spec, k, count)
    position <<- pmin(1 + (count - 1) * seq(0, 1, length.out = k), count)
    c(floor(position), ceiling(position))
  })
  ends <- matrix(found$values, k)
  # In quantile()'s own arithmetic: the last bit decides how "cs" shrinks its null space.
  share <- position - floor(position)
  (1 - share) * ends[, 1] + share * ends[, 2]
}

check_distinct <- function(spec, k, count) {
  if (count < k) {
    abort(
      "basis_size",
      "`k` is %d in `%s`, but there are only %d distinct values of %s.\n%s",
      k,
      spec$label,
      count,
      quoted(spec$term),
      if (count > 3) sprintf("Use `k = %d` or less.", count) else "Use a parametric term."
    )
  }
}

construct_on <- function(spec, x, knots) {
  named <- function(values) stats::setNames(list(values), spec$term)
  smooth.construct(spec, named(x), named(knots))
}

check_increasing <- function(spec, knots) {
  if (is.unsorted(knots, strictly = TRUE)) {
    abort("term", "The knots for `%s` must be in increasing order, without repeats.", spec$term)
  }
  knots
}

basis_size <- function(spec, least) if (spec$bs.dim < 0) 10 else max(spec$bs.dim, least)

construct_cubic <- function(spec, rows, knots) {
  k <- basis_size(spec, 3)
  placed <- quantile_knots(rows, spec, k)
  construct_on(spec, placed, check_increasing(spec, knots[[spec$term]] %||% placed))
}

# Two knots give the ends of the cycle, and the rest are placed among them and the data.
construct_cyclic <- function(spec, rows, knots) {
  given <- knots[[spec$term]]
  if (length(given) %in% c(0, 2)) {
    given <- quantile_knots(rows, spec, basis_size(spec, 4), given)
  }
  construct_on(spec, given, check_increasing(spec, given))
}

construct_p_spline <- function(spec, rows, knots) {
  range <- column_range(rows, spec$term)
  if (range[1] == range[2]) {
    check_distinct(spec, basis_size(spec, 2), 1)
  }
  grid <- seq(range[1], range[2], length.out = 4 * basis_size(spec, 10))
  smooth <- construct_on(spec, grid, knots[[spec$term]])
  if (isTRUE(smooth[["mono"]] != 0)) {
    abort("unsupported", "`%s` has a shape constraint.", spec$label)
  }
  count <- count_distinct(rows, spec$term, smooth$bs.dim)
  if (count < smooth$bs.dim) {
    warn(
      "basis_size",
      "`k` is %d in `%s`, but `%s` has only %d distinct values.",
      smooth$bs.dim,
      spec$label,
      spec$term,
      count
    )
  }
  smooth
}

# Adaptive smooths put their own penalties on another basis.
construct_adaptive <- function(spec, rows, knots) {
  if (isTRUE(spec$xt$bs[1] %in% c("cr", "cc"))) {
    return(construct_foreign(spec, rows, knots))
  }
  grid <- for_names(spec$term, function(name) {
    range <- column_range(rows, name)
    if (range[1] == range[2]) {
      check_distinct(spec, 3, 1)
    }
    seq(range[1], range[2], length.out = 4 * max(spec$bs.dim, 40))
  })
  smooth.construct(spec, grid, knots)
}

# For each of the `cells` between knots, the coefficients of its B-splines in the distance from its
# start: an array by B-spline, power and cell. This is Cox and de Boor's recurrence, on polynomials.
b_spline_pieces <- function(knots, order, cells) {
  start <- knots[cells]
  zero <- matrix(0, length(cells), order)
  pieces <- list(replace(zero, seq_along(cells), 1))
  for (degree in seq_len(order - 1)) {
    carried <- zero
    for (i in seq_len(degree)) {
      low <- knots[cells + i - degree]
      high <- knots[cells + i]
      scaled <- pieces[[i]] / (high - low)
      raised <- cbind(0, scaled[, -order, drop = FALSE])
      pieces[[i]] <- carried + (high - start) * scaled - raised
      carried <- (start - low) * scaled + raised
    }
    pieces[[degree + 1]] <- carried
  }
  aperm(array(unlist(pieces), c(length(cells), order, order)))
}

# B-splines of the given order on `knots`, continued as straight lines beyond their range.
b_spline_margin <- function(x, knots, order, cyclic = FALSE) {
  columns <- length(knots) - order
  cells <- order:columns
  cells <- cells[knots[cells] < knots[cells + 1]]
  breaks <- c(knots[cells], knots[columns + 1])
  powers <- seq_len(order) - 1
  inner <- b_spline_pieces(knots, order, cells)
  tail <- function(cell, at) {
    known <- powers[powers < 2]
    values <- splines::splineDesign(knots, rep(at, length(known)), order, known)
    c(t(values[, cell - order + seq_len(order), drop = FALSE]), numeric(order * sum(powers >= 2)))
  }
  list(
    kind = "spline",
    columns = columns,
    width = order,
    x = list(x),
    shift = 0,
    knots = breaks,
    degree = order - 1,
    cyclic = cyclic,
    first = as.integer(c(cells[1], cells, cells[length(cells)]) - order),
    coef = c(tail(cells[1], breaks[1]), inner, tail(max(cells), max(breaks)))
  )
}

# A spline basis of the given order with simple knots at `breaks`. The map to mgcv's columns comes
# from matching the two at the B-splines' Greville points.
matched_margin <- function(smooth, rows, breaks, order, cyclic) {
  ends <- as.double(range(breaks))
  knots <- c(rep(ends[1], order - 1), as.double(breaks), rep(ends[2], order - 1))
  margin <- b_spline_margin(column_values(rows, smooth$term), knots, order, cyclic)
  inner <- outer(seq_len(margin$columns), seq_len(order - 1), `+`)
  points <- rowMeans(array(knots[inner], dim(inner)))
  points <- pmin(pmax(points, ends[1]), ends[2])
  theirs <- Predict.matrix(smooth, stats::setNames(list(points), smooth$term))
  c(margin, list(map = solve(splines::splineDesign(knots, points, order), theirs, tol = 0)))
}

cubic_margin <- function(smooth, rows) {
  matched_margin(smooth, rows, smooth$xp, 4, inherits(smooth, "cyclic.smooth"))
}

cyclic_p_spline_margin <- function(smooth, rows) {
  matched_margin(smooth, rows, sort(smooth$knots), smooth$m[1] + 2, TRUE)
}

p_spline_margin <- function(smooth, rows) {
  order <- smooth$m[1] + if (inherits(smooth, "Bspline.smooth")) 1 else 2
  margin <- b_spline_margin(column_values(rows, smooth$term), sort(as.double(smooth$knots)), order)
  c(margin, list(map = diag(margin$columns)))
}
