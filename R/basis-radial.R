# What thin-plate splines, Duchon splines and Gaussian processes share. Each is a function of the
# distance to many knots, reduced to its leading eigenvectors, beside some unpenalised monomials.

# `constant` times an fg_radial_function: see inst/kernels/types.h.
radial_function <- function(shape, degree = 0, rate = 0, power = 0, cubic = 0, constant = 1) {
  list(
    shape = shape,
    degree = degree,
    rate = rate,
    power = power,
    cubic = c(cubic, numeric(4 - length(cubic))),
    constant = constant
  )
}

polyharmonic <- function(degree, constant = 1) {
  radial_function("polyharmonic", degree, constant = constant)
}

check_penalty_order <- function(spec, m) {
  if (m > 8) {
    abort("limit", "`m` is %s in `%s`, and the limit is 8.", format(m), spec$label)
  }
}

# `defaults` are for one, two, and three or more dimensions.
radial_size <- function(spec, defaults, least) {
  if (spec$bs.dim < 0) {
    return(defaults[min(spec$dim, 3)])
  }
  if (spec$bs.dim < least) {
    warn("basis_size", "`k` in `%s` was raised to %d, its minimum.", spec$label, least)
  }
  max(spec$bs.dim, least)
}

# The exponents of the unpenalised monomials, a row for each, the first varying fastest.
monomial_powers <- function(dimension, m) {
  if (dimension == 1) {
    return(cbind(seq_len(m) - 1L))
  }
  powers <- arrayInd(seq_len(m^dimension), rep(m, dimension)) - 1L
  powers[rowSums(powers) < m, , drop = FALSE]
}

monomials_at <- function(points, powers) {
  values <- matrix(1, nrow(points), nrow(powers))
  for (j in seq_len(ncol(points))) {
    for (i in which(powers[, j] > 0)) {
      values[, i] <- values[, i] * if (powers[i, j] == 1) points[, j] else points[, j]^powers[i, j]
    }
  }
  values
}

with_seed <- function(seed, code) {
  before <- globalenv()$.Random.seed
  on.exit(
    if (is.null(before)) {
      rm(".Random.seed", envir = globalenv())
    } else {
      assign(".Random.seed", before, envir = globalenv()) # nolint: object_name_linter.
    }
  )
  set.seed(seed, kind = "default", normal.kind = "default")
  code
}

# sample.int(), which up to 1e7 would fill a vector of all `count` numbers.
sample_ranks <- function(count, size) {
  if (count > 1e7) sample.int(count, size) else .Call(ffi_sample_ranks, count, size)
}

knot_option <- function(spec, name, default) (if (is.list(spec$xt)) spec$xt[[name]]) %||% default

most_knots <- function(spec) {
  check_count(knot_option(spec, "max.knots", 2000), "max.knots", .Machine$integer.max)
}

shifted_points <- function(columns, shift) do.call(cbind, unname(Map(`-`, columns, shift)))

# The distinct points less `shift`, or a sample of them when there are too many. Both the points and
# their order are mgcv's, unless they are wanted `sorted`.
radial_knots <- function(spec, rows, shift, sorted = FALSE) {
  most <- most_knots(spec)
  seed <- knot_option(spec, "seed", 1)
  choose <- function(count) {
    if (count <= most) {
      return(seq_len(count))
    }
    # Columns without ties all draw the same ranks.
    draw <- list(count, most, seed, sorted)
    if (!identical(rows$last_draw, draw)) {
      ranks <- with_seed(seed, sample_ranks(count, most))
      rows$last_ranks <- if (sorted) sort.int(ranks, method = "radix") else ranks
      rows$last_draw <- draw
    }
    rows$last_ranks
  }
  if (spec$dim == 1) {
    return(cbind(distinct_values(rows, spec$term, choose, shift)$values))
  }
  columns <- lapply(spec$term, column_values, rows = rows)
  distinct <- .Call(ffi_text_order, columns, shift, getOption("scipen", 0), rows$threads)
  points <- shifted_points(lapply(columns, `[`, distinct[choose(length(distinct))]), shift)
  if (sorted) sorted_distinct_rows(points) else points
}

given_radial_knots <- function(spec, rows, knots, shift) {
  if (!all(spec$term %in% names(knots))) {
    return(NULL)
  }
  if (length(unique(lengths(knots[spec$term]))) != 1) {
    abort("term", "The knots for %s must all have the same length.", quoted(spec$term))
  }
  points <- shifted_points(lapply(knots[spec$term], as.double), shift)
  if (nrow(points) > row_count(rows)) {
    warn("knots", "`%s` has more knots than there are rows, so they were ignored.", spec$label)
    return(NULL)
  }
  points
}

# `unknotted` of the `k` columns need no knot.
check_knot_count <- function(spec, k, count, given, unknotted = 0) {
  if (count > limits$knots) {
    abort("limit", "`%s` has %d knots, and the limit is %d.", spec$label, count, limits$knots)
  }
  if (!given && count < most_knots(spec)) {
    # mgcv is more lenient with its default `k` than with the user's.
    if (spec$bs.dim >= 0 || count + unknotted < k) check_distinct(spec, k, count)
  } else if (count + unknotted < k) {
    abort(
      "basis_size",
      "`k` is %d in `%s`, which has only %d knots.\nLower `k` or %s.",
      k,
      spec$label,
      count,
      if (given) "give more `knots`" else "raise `xt = list(max.knots = )`"
    )
  }
}

# Adds the `shift` and knots, `knt`, of a basis whose knots are chosen before centring.
with_centred_knots <- function(spec, rows, knots, k, unknotted = 0) {
  shift <- vapply(spec$term, function(name) column_summary(rows, name)[["mean"]], 0)
  origin <- numeric(spec$dim)
  given <- given_radial_knots(spec, rows, knots, origin)
  points <- given %||% radial_knots(spec, rows, origin)
  check_knot_count(spec, k, nrow(points), !is.null(given), unknotted)
  spec$shift <- unname(shift)
  spec$knt <- points - rep(spec$shift, each = nrow(points))
  spec
}

# The eigenvectors' signs and errors depend on where the iteration starts, so this is mgcv's start.
lanczos_start <- function(n) rep_len(lanczos_cycle, n)

# The generator's whole period.
lanczos_cycle <- Reduce(
  function(state, i) (106 * state + 1283) %% 6075,
  1:6075,
  1,
  accumulate = TRUE
)[-1] /
  6075 -
  0.5

# The `vectors` that reduce the kernel between the knots to rank `k`, and the `penalty` that it
# becomes. mgcv stops at residuals of the machine epsilon to the power `precision`.
reduce_kernel <- function(centres, radial, k, threads, precision = 0.5) {
  n <- nrow(centres)
  # On a line, sorted knots allow products in linear time.
  ordering <- if (ncol(centres) == 1 && is.unsorted(centres)) order(centres)
  if (!is.null(ordering)) {
    centres <- centres[ordering, , drop = FALSE]
  }
  iteration <- list(
    k = k,
    # A correlation with a short range has clustered eigenvalues, which are slow to separate.
    steps = min(n, 4 * k + if (radial$shape == "polyharmonic") 150 else 2000),
    tolerance = .Machine$double.eps^precision,
    start = lanczos_start(n)[ordering %||% TRUE]
  )
  found <- .Call(ffi_kernel_eigen, centres, radial, iteration, threads)
  vectors <- found$vectors
  if (!is.null(ordering)) {
    back <- order(ordering)
    vectors <- vectors[back, if (k == n) back else TRUE, drop = FALSE]
  }
  if (k == n) {
    list(vectors = diag(k), penalty = vectors)
  } else {
    list(vectors = vectors, penalty = diag(found$values, k))
  }
}

radial_penalty <- function(penalty, null_dimension) {
  as_dense(list((penalty + transposed(penalty)) / 2, diag(0, null_dimension)))
}

# `coef` has a row for each knot, and then one for each monomial of degree below `m`.
radial_margin <- function(smooth, rows, centres, radial, m, coef) {
  table <- if (smooth$dim == 1) {
    span <- column_range(rows, smooth$term) - as.double(smooth$shift)
    radial_table(drop(centres), radial, coef, span)
  }
  c(
    list(
      columns = ncol(coef),
      width = ncol(coef),
      x = lapply(smooth$term, column_values, rows = rows),
      shift = as.double(smooth$shift),
      map = diag(ncol(coef))
    ),
    table %||%
      list(
        kind = "radial",
        knots = centres,
        radial = radial,
        powers = monomial_powers(smooth$dim, m),
        coef = t(coef * ifelse(seq_len(nrow(coef)) <= nrow(centres), radial$constant, 1))
      )
  )
}

# The `degree` of polynomial that gives a radial function exactly between knots, and the `extra`
# breaks that this takes within `ends`. NULL if there is none, or the table would be too large.
radial_pieces <- function(radial, ends) {
  if (radial$shape == "polyharmonic") {
    return(list(degree = radial$degree))
  }
  # Within 1/32 of a correlation's range, powers above 7 are below rounding: 32^-8 / 8! is 2e-17.
  cells <- ceiling(32 * radial$rate * diff(ends))
  if (radial$shape == "damped" && isTRUE(cells <= limits$knots)) {
    list(degree = 7, extra = seq(ends[1], ends[2], length.out = cells + 1))
  }
}

# On a line most bases are a spline margin, so that a row costs a look-up and not a sum over all the
# knots. The table serves inputs within `span`, and is NULL for the other bases.
radial_table <- function(knots, radial, coef, span) {
  pieces <- radial_pieces(radial, range(knots, span))
  if (is.null(pieces)) {
    return(NULL)
  }
  if (length(pieces$extra) > 0 || is.unsorted(knots)) {
    coef <- rbind(matrix(0, length(pieces$extra), ncol(coef)), coef)
    knots <- c(pieces$extra, knots)
    coef[seq_along(knots), ] <- coef[order(knots), ]
    knots <- sort(knots)
  }
  list(
    kind = "spline",
    knots = knots,
    degree = pieces$degree,
    cyclic = FALSE,
    first = integer(length(knots) + 1),
    radial = radial,
    coef = coef
  )
}

# Gives `spec` the part of a reduced kernel that is orthogonal to the monomials at its centres.
constrain_kernel <- function(spec, kernel, monomials, k, null_dimension) {
  constraints <- qr(crossprod(kernel$vectors, monomials))
  free <- qr.Q(constraints, complete = TRUE)[, -seq_len(null_dimension), drop = FALSE]

  spec$S <- list(S = radial_penalty(crossprod(free, kernel$penalty %*% free), null_dimension))
  spec$UZ <- times(kernel$vectors, free)
  spec[c("bs.dim", "df", "rank", "null.space.dim")] <- list(k, k, ncol(free), null_dimension)
  spec
}
