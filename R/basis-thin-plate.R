# Thin-plate regression splines (Wood 2003), giving the object that mgcv's constructor would.

thin_plate_order <- function(dimension, m) {
  if (is.na(m) || 2 * m <= dimension) (dimension + 1) %/% 2 + 1 else m
}

thin_plate_function <- function(dimension, m) {
  half <- dimension / 2
  numerator <- if (dimension %% 2 == 0) {
    (-1)^(m + 1 + half) / factorial(m - half)
  } else {
    gamma(half - m)
  }
  polyharmonic(2 * m - dimension, numerator / (4^m * pi^half * factorial(m - 1)))
}

sorted_distinct_rows <- function(points) {
  if (ncol(points) == 1) {
    found <- sorted_distinct(points, 1)
    return(cbind(found$values[seq_len(found$count)]))
  }
  points <- points[do.call(order, matrix_columns(points)), , drop = FALSE]
  changes <- points[-1, , drop = FALSE] != points[-nrow(points), , drop = FALSE]
  points[c(TRUE, rowSums(changes) > 0), , drop = FALSE]
}

# A basis for the null space of `constraints`, by reflecting each row in turn onto its last entry.
null_space <- function(constraints) {
  k <- ncol(constraints)
  basis <- diag(k)
  for (i in seq_len(nrow(constraints))) {
    last <- k + 1 - i
    v <- drop(constraints[i, ] %*% basis) * (seq_len(k) <= last)
    if (all(v == 0)) {
      next
    }
    v <- v / max(abs(v))
    v[last] <- v[last] + if (v[last] < 0) -sqrt(sum(v^2)) else sqrt(sum(v^2))
    basis <- basis - tcrossprod(basis %*% v, v) * (2 / sum(v^2))
  }
  basis[, seq_len(k - nrow(constraints)), drop = FALSE]
}

# The columns are not yet scaled: see scale_thin_plate().
construct_thin_plate <- function(spec, rows, knots) {
  spec$p.order[is.na(spec$p.order)] <- 0
  m <- thin_plate_order(spec$dim, spec$p.order[1])
  check_penalty_order(spec, m)
  powers <- monomial_powers(spec$dim, m)
  null_dimension <- nrow(powers)
  k <- radial_size(spec, null_dimension + c(8, 27, 100), null_dimension + 1)
  # In several dimensions the knots depend on the last bit of the mean, so it must be R's own.
  shift <- vapply(spec$term, USE.NAMES = FALSE, FUN.VALUE = 0, function(name) {
    if (spec$dim == 1) column_mean(rows, name) else mean(column_values(rows, name))
  })
  given <- given_radial_knots(spec, rows, knots, shift)
  centres <- if (is.null(given)) {
    radial_knots(spec, rows, shift, sorted = TRUE)
  } else {
    sorted_distinct_rows(given)
  }
  check_knot_count(spec, k, nrow(centres), !is.null(given))

  kernel <- reduce_kernel(centres, thin_plate_function(spec$dim, m), k, rows$threads, 0.7)
  free <- null_space(block_times(list(monomials_at(centres, powers)), kernel$vectors, TRUE))

  spec[c("bs.dim", "df", "rank", "null.space.dim")] <- list(
    k,
    k,
    k - null_dimension,
    null_dimension
  )
  spec$drop.null <- if (isTRUE(spec$p.order[2] == 0)) null_dimension else 0
  penalty <- radial_penalty(crossprod(free, kernel$penalty %*% free), null_dimension)
  spec$S <- if (spec$fixed) list() else list(penalty)
  spec$UZ <- as_dense(list(times(kernel$vectors, free), diag(null_dimension)))
  spec$Xu <- centres
  spec$shift <- array(shift)
  structure(spec, class = "tprs.smooth")
}

# mgcv gives each column a root mean square of 1 over the data. Takes the basis (a smooth, its
# margin's number and its map) and returns it finished.
scale_thin_plate <- function(basis, engine) {
  smooth <- basis$smooth
  moments <- block_moments(engine, basis$id, gram = TRUE)
  scale <- sqrt(engine$n / diag(moments$gram))
  smooth$UZ <- times(smooth$UZ, diag(scale))
  smooth$S <- lapply(smooth$S, `*`, tcrossprod(scale))
  if (smooth$drop.null > 0) {
    kept <- seq_len(smooth$rank)
    smooth$S <- lapply(smooth$S, function(penalty) penalty[kept, kept, drop = FALSE])
    smooth$cmX <- (drop(moments$scores) * scale / engine$n)[kept]
    smooth$C <- matrix(0, 0, smooth$rank)
    smooth[c("bs.dim", "df", "null.space.dim")] <- list(smooth$rank, smooth$rank, 0)
  }
  basis$smooth <- smooth
  basis$map <- scale * thin_plate_map(smooth)
  basis
}

# Without its null space, a basis is centred by way of the constant column that it drops.
thin_plate_map <- function(smooth) {
  map <- diag(ncol(smooth$UZ))
  if (is.null(smooth$cmX)) {
    return(map)
  }
  kept <- seq_along(smooth$cmX)
  map[length(kept) + 1, kept] <- -smooth$cmX
  map[, kept, drop = FALSE]
}

thin_plate_margin <- function(smooth, rows) {
  m <- thin_plate_order(smooth$dim, smooth$p.order[1])
  radial <- thin_plate_function(smooth$dim, m)
  margin <- radial_margin(smooth, rows, smooth$Xu, radial, m, smooth$UZ)
  margin$map <- thin_plate_map(smooth)
  margin
}

construct_shrunk_thin_plate <- function(spec, rows, knots) {
  if (length(spec$p.order) > 1 && spec$p.order[2] %in% c(0, NA)) {
    abort(
      "term",
      "`bs = \"ts\"` in `%s` shrinks the null space, so `m` cannot drop it.\nUse `bs = \"tp\"`.",
      spec$label
    )
  }
  structure(construct_thin_plate(spec, rows, knots), class = "ts.smooth", shrink = 0.1)
}

# The null space gets a fraction of the least penalty outside it, which depends on the scaling.
shrink_thin_plate <- function(basis, engine) {
  basis <- scale_thin_plate(basis, engine)
  smooth <- basis$smooth
  smooth$S <- lapply(smooth$S, function(penalty) {
    parts <- eigen(penalty, symmetric = TRUE)
    parts$values[-seq_len(smooth$rank)] <- attr(smooth, "shrink") * parts$values[smooth$rank]
    parts$vectors %*% (parts$values * t(parts$vectors))
  })
  smooth[c("rank", "null.space.dim")] <- list(smooth$bs.dim, 0)
  basis$smooth <- smooth
  basis
}
