# mgcv's splines on the sphere, giving the object that its constructor would.

check_two_coordinates <- function(spec) {
  if (spec$dim != 2) {
    abort("term", "`%s` needs two variables: latitude, then longitude.", spec$label)
  }
}

sos_order <- function(spec) {
  m <- spec$p.order
  if (length(m) != 1 || !(is.numeric(m) || is.na(m))) {
    abort("term", "`m` in `%s` must be one number, from -2 to 4.", spec$label)
  }
  m <- if (is.na(m)) 0 else round(m)
  if (m < -2) -1 else min(m, 4)
}

# Orders -2 and -1 are Duchon splines in space, 0 is the Sobolev kernel, and the rest are Wahba's
# pseudo-splines.
sos_function <- function(m) {
  if (m < 0) {
    return(if (m == -2) polyharmonic(1, -1) else polyharmonic(2, 1 / (16 * pi)))
  }
  if (m == 0) radial_function("sobolev") else radial_function("pseudo", m)
}

# The unpenalised functions. mgcv's first coordinate is our second.
sos_powers <- function(m) monomial_powers(3, 1 + (m == -1))[, c(2, 1, 3), drop = FALSE]

sos_centres <- function(smooth) unit_matrix(matrix(smooth$knt, ncol = 2), FALSE, "knots")

# The columns are not yet scaled: see scale_sos().
construct_sos <- function(spec, rows, knots) {
  check_two_coordinates(spec)
  check_coordinates(rows, spec$term, FALSE, spec$label)
  m <- spec$p.order <- sos_order(spec)
  powers <- sos_powers(m)
  null_dimension <- nrow(powers)
  k <- radial_size(spec, c(50, 50), null_dimension + 1)
  given <- given_radial_knots(spec, rows, knots, c(0, 0))
  spec$knt <- as.vector(given %||% radial_knots(spec, rows, c(0, 0)))
  centres <- sos_centres(spec)
  check_knot_count(spec, k, nrow(centres), !is.null(given))

  kernel <- reduce_kernel(centres, sos_function(m), k, rows$threads)
  spec <- constrain_kernel(spec, kernel, monomials_at(centres, powers), k, null_dimension)
  structure(spec, class = "sos.smooth")
}

# mgcv gives each column but the constant a standard deviation of 1 over the data.
scale_sos <- function(basis, engine) {
  variances <- diag(column_moments(engine, list(basis$id), list(basis$map))$covariance)
  variances <- variances * engine$n / (engine$n - 1)
  variances[basis$smooth$rank + 1] <- 1
  scale <- 1 / sqrt(variances)
  basis$smooth$S <- lapply(basis$smooth$S, `*`, outer(scale, scale))
  basis$smooth$xc.scale <- scale
  basis$map <- diag(scale)
  basis
}

# A radial margin on unit vectors: the kernel times `weights`, and then some monomials.
spherical_margin <- function(units, centres, radial, weights, powers) {
  coef <- as_dense(list(radial$constant * weights, diag(nrow(powers))))
  list(
    kind = "radial",
    columns = ncol(coef),
    width = ncol(coef),
    x = units,
    shift = numeric(3),
    knots = centres,
    radial = radial,
    powers = powers,
    coef = t(coef),
    map = diag(ncol(coef))
  )
}

sos_margin <- function(smooth, rows) {
  margin <- spherical_margin(
    unit_vectors(rows, FALSE, smooth$label, smooth$term),
    sos_centres(smooth),
    sos_function(smooth$p.order),
    smooth$UZ,
    sos_powers(smooth$p.order)
  )
  margin$map <- margin$map * (smooth$xc.scale %||% 1)
  margin
}
