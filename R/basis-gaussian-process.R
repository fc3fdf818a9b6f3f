# Gaussian process smooths (Kammann and Wand 2003), giving the object that mgcv's constructor would.

# The correlation function's number, negative for no linear trend, then its range and its power. A
# range that is not positive is yet to be chosen.
correlation_settings <- function(spec) {
  m <- spec$p.order
  settings <- c(3, -1, 1)
  if (length(m) == 0 || (length(m) == 1 && is.na(m))) {
    return(settings)
  }
  valid <- is.numeric(m) && all(is.finite(m))
  if (valid) {
    settings[seq_along(m)] <- c(round(m[1]), m[-1])
  }
  if (!valid || !abs(settings[1]) %in% 1:5 || settings[3] <= 0 || settings[3] > 2) {
    abort(
      "term",
      "`m` is %s in `%s`.\nGive a correlation function from 1 to 5 or its negative, %s.",
      deparse1(m),
      spec$label,
      "then optionally a range, and a power above 0 and at most 2"
    )
  }
  settings[1:3]
}

# The spherical, the power exponential, and the Matern with smoothness 3/2, 5/2 or 7/2.
correlation_function <- function(settings) {
  type <- abs(settings[1])
  rate <- 1 / settings[2]
  if (type == 2 && settings[3] != 1) {
    return(radial_function("exponential", rate = rate, power = settings[3]))
  }
  cubics <- list(c(1, -1.5, 0, 0.5), 1, c(1, 1), c(1, 1, 1 / 3), c(1, 1, 2 / 5, 1 / 15))
  radial_function(if (type == 1) "truncated" else "damped", rate = rate, cubic = cubics[[type]])
}

# The greatest distance between two points. By the triangle inequality only those far from the
# centre can be its ends, which saves comparing all pairs.
diameter <- function(points) {
  distances <- function(from) sqrt(colSums((t(points) - from)^2))
  radii <- distances(colMeans(points))
  known <- max(distances(points[which.max(radii), ]))
  ends <- points[radii + max(radii) >= 0.999 * known, , drop = FALSE]
  max(0, stats::dist(ends))
}

# The monomials of degree below this are unpenalised.
trend_order <- function(settings) if (settings[1] < 0) 1 else 2

construct_gaussian_process <- function(spec, rows, knots) {
  settings <- correlation_settings(spec)
  null_dimension <- nrow(monomial_powers(spec$dim, trend_order(settings)))
  k <- radial_size(spec, spec$dim + 1 + c(10, 30, 100), spec$dim + 2)
  rank <- k - null_dimension
  spec <- with_centred_knots(spec, rows, knots, k, null_dimension)
  if (settings[2] <= 0) {
    settings[2] <- diameter(spec$knt)
  }
  if (settings[2] == 0) {
    abort("term", "The knots of `%s` all coincide, so they give no range.", spec$label)
  }

  kernel <- reduce_kernel(spec$knt, correlation_function(settings), rank, rows$threads)
  spec$gp.defn <- settings
  spec$S <- list(S = radial_penalty(kernel$penalty, null_dimension))
  spec$UZ <- kernel$vectors
  spec[c("bs.dim", "df", "rank", "null.space.dim")] <- list(k, k, rank, null_dimension)
  structure(spec, class = "gp.smooth")
}

gaussian_process_margin <- function(smooth, rows) {
  m <- trend_order(smooth$gp.defn)
  coef <- as_dense(list(smooth$UZ, diag(nrow(monomial_powers(smooth$dim, m)))))
  radial_margin(smooth, rows, smooth$knt, correlation_function(smooth$gp.defn), m, coef)
}
