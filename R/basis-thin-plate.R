# Thin-plate regression splines (Wood 2003), giving the object that mgcv's constructor would.

thin_plate_order <- function(dimension, m) {
  if (is.na(m) || 2 * m <= dimension) (dimension + 1) %/% 2 + 1 else m
}

# The factor before fg_thin_plate() in inst/kernels/margins.h.
thin_plate_constant <- function(dimension, m) {
  half <- dimension / 2
  numerator <- if (dimension %% 2 == 0) {
    (-1)^(m + 1 + half) / factorial(m - half)
  } else {
    gamma(half - m)
  }
  numerator / (4^m * pi^half * factorial(m - 1))
}

# The exponents of the unpenalised monomials, a row for each, the first varying fastest.
monomial_powers <- function(dimension, m) {
  powers <- arrayInd(seq_len(m^dimension), rep(m, dimension)) - 1L
  powers[rowSums(powers) < m, , drop = FALSE]
}

with_seed <- function(seed, code) {
  before <- globalenv()$.Random.seed
  on.exit(
    if (is.null(before)) {
      rm(".Random.seed", envir = globalenv())
    } else {
      assign(".Random.seed", before, envir = globalenv())
    }
  )
  set.seed(seed, kind = "default", normal.kind = "default")
  code
}

sorted_distinct_rows <- function(columns) {
  ordering <- do.call(order, unname(columns))
  points <- do.call(cbind, lapply(unname(columns), function(x) x[ordering]))
  points[c(TRUE, rowSums(diff(points) != 0) > 0)[seq_along(ordering)], , drop = FALSE]
}

# The distinct centred points, or the sample of them that mgcv takes when there are too many.
radial_knots <- function(spec, rows, shift) {
  xt <- if (is.list(spec$xt)) spec$xt
  most <- check_count(xt$max.knots %||% 2000, "max.knots", .Machine$integer.max)
  choose <- function(count) {
    if (count <= most) seq_len(count) else with_seed(xt$seed %||% 1, sample.int(count, most))
  }
  if (spec$dim == 1) {
    return(cbind(sort(distinct_values(rows, spec$term, choose, shift)$values)))
  }
  columns <- lapply(spec$term, column_values, rows = rows)
  distinct <- .Call(ffi_text_order, columns, shift, getOption("scipen", 0), rows$threads)
  if (length(distinct) > most) {
    columns <- lapply(columns, `[`, distinct[choose(length(distinct))])
  }
  sorted_distinct_rows(Map(`-`, columns, shift))
}

given_radial_knots <- function(spec, knots, shift) {
  if (!all(spec$term %in% names(knots))) {
    return(NULL)
  }
  if (length(unique(lengths(knots[spec$term]))) != 1) {
    abort("term", "The knots for %s must all have the same length.", quoted(spec$term))
  }
  sorted_distinct_rows(Map(`-`, knots[spec$term], shift))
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

thin_plate_size <- function(spec, null_dimension) {
  if (spec$bs.dim < 0) {
    return(null_dimension + c(8, 27, 100)[min(spec$dim, 3)])
  }
  if (spec$bs.dim <= null_dimension) {
    warn("basis_size", "`k` in `%s` was raised to %d, its minimum.", spec$label, null_dimension + 1)
  }
  max(spec$bs.dim, null_dimension + 1)
}

# The columns are not yet scaled: see scale_thin_plate().
construct_thin_plate <- function(spec, rows, knots) {
  spec$p.order[is.na(spec$p.order)] <- 0
  m <- thin_plate_order(spec$dim, spec$p.order[1])
  if (m > 8) {
    abort("limit", "`m` is %d in `%s`, and the limit is 8.", m, spec$label)
  }
  powers <- monomial_powers(spec$dim, m)
  null_dimension <- nrow(powers)
  k <- thin_plate_size(spec, null_dimension)
  # In several dimensions the knots depend on the last bit of the mean, so it must be R's own.
  shift <- vapply(spec$term, USE.NAMES = FALSE, FUN.VALUE = 0, function(name) {
    if (spec$dim == 1) column_summary(rows, name)[["mean"]] else mean(column_values(rows, name))
  })
  centres <- given_radial_knots(spec, knots, shift) %||% radial_knots(spec, rows, shift)
  check_knot_count(spec, k, nrow(centres), all(spec$term %in% names(knots)))

  kernel <- .Call(ffi_kernel_eigen, centres, m, thin_plate_constant(spec$dim, m), k, rows$threads)
  truncated <- k < nrow(centres)
  vectors <- if (truncated) kernel$vectors else diag(k)
  monomials <- apply(powers, 1, function(e) Reduce(`*`, Map(`^`, asplit(centres, 2), e)))
  free <- null_space(crossprod(monomials, vectors))
  penalty <- crossprod(free, if (truncated) kernel$values * free else kernel$vectors %*% free)

  spec[c("bs.dim", "df", "rank", "null.space.dim")] <- list(
    k,
    k,
    k - null_dimension,
    null_dimension
  )
  spec$drop.null <- if (isTRUE(spec$p.order[2] == 0)) null_dimension else 0
  penalty <- as_dense(list((penalty + t(penalty)) / 2, diag(0, null_dimension)))
  spec$S <- if (spec$fixed) list() else list(penalty)
  spec$UZ <- as_dense(list(vectors %*% free, diag(null_dimension)))
  spec$Xu <- centres
  spec$shift <- array(shift)
  structure(spec, class = "tprs.smooth")
}

check_knot_count <- function(spec, k, count, given) {
  if (count > limits$knots) {
    abort("limit", "`%s` has %d knots, and the limit is %d.", spec$label, count, limits$knots)
  }
  most <- if (is.list(spec$xt)) spec$xt$max.knots %||% 2000 else 2000
  if (count < k && (given || count == most)) {
    abort(
      "basis_size",
      "`k` is %d in `%s`, which has only %d knots.\nLower `k` or %s.",
      k,
      spec$label,
      count,
      if (given) "give more `knots`" else "raise `xt = list(max.knots = )`"
    )
  }
  check_distinct(spec, k, count)
}

# mgcv gives each column a root mean square of 1 over the data. Takes the basis (a smooth, its
# margin's number and its map) and returns it finished.
scale_thin_plate <- function(basis, engine) {
  smooth <- basis$smooth
  moments <- run_pass(engine, "moments", list(basis$id), gram = TRUE)
  scale <- sqrt(engine$n / diag(moments$gram))
  smooth$UZ <- smooth$UZ * rep(scale, each = nrow(smooth$UZ))
  smooth$S <- lapply(smooth$S, `*`, outer(scale, scale))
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
  centres <- seq_len(nrow(smooth$Xu))
  weights <- thin_plate_constant(smooth$dim, m) * smooth$UZ[centres, , drop = FALSE]
  polynomial <- smooth$UZ[-centres, , drop = FALSE]
  margin <- list(
    columns = ncol(weights),
    width = ncol(weights),
    x = lapply(smooth$term, column_values, rows = rows),
    shift = as.double(smooth$shift),
    knots = smooth$Xu,
    map = thin_plate_map(smooth)
  )
  c(
    margin,
    if (smooth$dim == 1) {
      thin_plate_table(drop(smooth$Xu), m, weights, polynomial)
    } else {
      list(
        kind = "radial",
        degree = m,
        powers = monomial_powers(smooth$dim, m),
        coef = t(rbind(weights, polynomial))
      )
    }
  )
}

# In one dimension the basis is a polynomial between knots, so a row costs a look-up and not a
# sum over all the knots.
thin_plate_table <- function(knots, m, weights, polynomial) {
  coef <- .Call(ffi_kernel_pieces, knots, 2 * m - 1, weights)
  origins <- c(knots[1], knots)
  for (power in seq_len(m) - 1) {
    taylor <- outer(seq_len(m) - 1, origins, function(e, x) choose(e, power) * x^pmax(e - power, 0))
    coef[, power + 1, ] <- coef[, power + 1, ] + crossprod(polynomial, taylor)
  }
  # Beyond the knots the higher powers cancel, but for rounding that extrapolation would magnify.
  coef[, -seq_len(m), c(1, length(origins))] <- 0
  list(
    kind = "spline",
    degree = 2 * m - 1,
    cyclic = FALSE,
    first = integer(length(origins)),
    coef = coef
  )
}
