# Duchon (1977) splines, giving the object that mgcv's constructor would.

# The order m of the derivatives and the power s of the frequency weights. The spline exists for
# |s| < d / 2, and is continuous for m + s > d / 2.
duchon_orders <- function(spec) {
  d <- spec$dim
  given <- spec$p.order[1:2]
  if (!is.numeric(given) && !all(is.na(given))) {
    abort("term", "`m` in `%s` must be numeric.", spec$label)
  }
  given <- ifelse(is.na(given), c(2, 0), given)
  m <- max(round(given[1]), 1)
  check_penalty_order(spec, m)
  asked <- round(2 * given[2]) / 2
  s <- max(min(asked, (d - 1) / 2), (1 - d) / 2, (d + 1) / 2 - m)
  if (s != asked) {
    warn("term", "`m[2]` in `%s` was changed to %s, the nearest valid value.", spec$label, s)
  }
  c(m, s)
}

# The sign makes the penalty positive, and the half turns log(r^2) into log(r).
duchon_function <- function(smooth) {
  degree <- 2 * sum(smooth$p.order) - smooth$dim
  polyharmonic(degree, (-1)^(degree %/% 2 + 1) * if (degree %% 2 == 0) 0.5 else 1)
}

construct_duchon <- function(spec, rows, knots) {
  spec$p.order <- duchon_orders(spec)
  powers <- monomial_powers(spec$dim, spec$p.order[1])
  null_dimension <- nrow(powers)
  k <- radial_size(spec, null_dimension + c(10, 30, 100), null_dimension + 1)
  spec <- with_centred_knots(spec, rows, knots, k)

  kernel <- reduce_kernel(spec$knt, duchon_function(spec), k, rows$threads)
  spec <- constrain_kernel(spec, kernel, monomials_at(spec$knt, powers), k, null_dimension)
  structure(spec, class = "duchon.spline")
}

duchon_margin <- function(smooth, rows) {
  m <- smooth$p.order[1]
  coef <- as_dense(list(smooth$UZ, diag(nrow(monomial_powers(smooth$dim, m)))))
  radial_margin(smooth, rows, smooth$knt, duchon_function(smooth), m, coef)
}
