#' Splines on the sphere
#'
#' `s(lat, lon, bs = "sphere")` is a smooth of latitude and longitude, in that order, with no seam
#' at the date line or the poles. It has one kernel function for each of `k` well-spread centres
#' (see [sphere_kernel()]), so that a row costs `k` kernel values where `bs = "sos"` takes up to
#' 2,000. It works in [fastgam()] and, while this package is loaded, in [mgcv::gam()] and
#' [mgcv::bam()], also with `by` and as a margin, as in
#' `te(lat, lon, time, d = c(2, 1), bs = c("sphere", "cr"))`.
#'
#' `k` is 50 by default, and `m`, the kernel's order, is 2. `xt` is a list with any of
#'
#' * `kernel`: `"sobolev"`, the default, or `"pseudo"`.
#' * `lmax`: the degree at which the kernel's series ends. By default it fits a whole wave between
#'   the closest two centres, and is at least 50. Where that would exceed 2000 the kernel is
#'   untruncated, if it can be.
#' * `centers`: latitudes and longitudes to use in place of [sphere_centers()]'s. They may also be
#'   given as the model's `knots`. `bam()` chooses centres from a sample of the rows, so give them
#'   when comparing with it.
#' * `radians`: `TRUE` if the coordinates are not in degrees.
#'
#' The term spans a constant and the columns of [sphere_basis()], and its smoothing parameter
#' multiplies that function's penalty as it is. The columns are rotated and scaled to be orthogonal
#' over the centres, which keeps the fit accurate on a small region. If the kernel is too smooth to
#' tell the centres apart in double precision, the term has fewer columns and a warning says so.
#'
#' `plot()` draws a map with a colour key. It shows the whole globe, or the data's own region if
#' that is much smaller. `xlim` and `ylim` choose the longitudes and latitudes, in degrees.
#' `too.far = 0` fills in places far from any data, `hcolors` gives the colours, and `scheme = 1`
#' draws only contours.
#'
#' @param object A specification from [s()], or the smooth made from it.
#' @param data A list with the term's variables.
#' @param knots A list that may give the centres, named by variable.
#' @return A smooth of class `sphere.smooth`, which also holds its `centers`, `kernel`, `m`, `lmax`
#'   and `radians`. `Predict.matrix()` returns its model matrix.
#' @seealso `vignette("sphere")`
#' @examples
#' fit <- fastgam(depth ~ s(lat, long, bs = "sphere", k = 60), data = quakes)
#' plot(fit)
#' @aliases sphere
#' @export
smooth.construct.sphere.smooth.spec <- function(object, data, knots) {
  rows <- term_rows(object, data)
  for (variable in object$term) {
    check_smoothable(rows$frame[[variable]], knots[[variable]], variable, object$label)
  }
  smooth <- construct_sphere(object, rows, knots)
  smooth$X <- sphere_model_matrix(smooth, rows)
  smooth
}

#' @rdname smooth.construct.sphere.smooth.spec
#' @export
Predict.matrix.sphere.smooth <- function(object, data) {
  sphere_model_matrix(object, term_rows(object, data))
}

term_rows <- function(smooth, data) {
  columns <- for_names(smooth$term, mgcv::get.var, data = data)
  new_rows(list2DF(columns), resolve_threads(getOption("fastgam.threads")))
}

sphere_options <- function(spec) {
  known <- c("kernel", "lmax", "centers", "radians")
  xt <- spec$xt %||% list()
  # Factor smooths name their base in `bs`.
  unknown <- setdiff(names(xt) %||% character(length(xt)), c(known, "bs"))
  if (!is.list(xt) || length(unknown) > 0) {
    abort("term", "`xt` in `%s` must be a list with names among %s.", spec$label, quoted(known))
  }
  xt
}

given_centres <- function(spec, knots, centers, radians) {
  if (is.null(centers) && all(spec$term %in% names(knots))) {
    centers <- as.list(knots)[spec$term]
  }
  if (is.null(centers)) {
    return(NULL)
  }
  centres <- read_centres(centers, radians, "centers", least = 3, most = limits$columns)
  check_distinct_centres(centres, spec$label)
  if (spec$bs.dim >= 0 && spec$bs.dim != nrow(centres)) {
    abort(
      "basis_size",
      "`k` is %d in `%s`, but %d centres are given.\nMake them agree.",
      spec$bs.dim,
      spec$label,
      nrow(centres)
    )
  }
  coordinates_at(coordinate_rows(centers, "centers", 1), TRUE)
}

# A whole wave between the closest centres keeps their kernels independent, on any region. Since k
# points cannot all be 4 / sqrt(k) apart, (lmax + 1)^2 exceeds k.
default_degree <- function(wahba, centres) {
  lmax <- max(50, ceiling(2 * pi / min(stats::dist(centres))))
  if (lmax > most_degree && has_closed_form(wahba$kernel, wahba$m)) Inf else min(lmax, most_degree)
}

construct_sphere <- function(spec, rows, knots) {
  check_two_coordinates(spec)
  xt <- sphere_options(spec)
  m <- if (length(spec$p.order) == 1 && is.na(spec$p.order)) 2 else spec$p.order
  wahba <- wahba_kernel(xt[["kernel"]] %||% "sobolev", m, xt[["lmax"]])
  radians <- spec$radians <- check_flag(xt[["radians"]] %||% FALSE, "radians")
  units <- unit_vectors(rows, radians, spec$label, spec$term)
  check_coordinate_names(spec$term, spec$label)
  given <- given_centres(spec, knots, xt[["centers"]], radians)
  # mgcv cannot centre a term of two columns.
  k <- nrow(given) %||% radial_size(spec, c(50, 50), 3)
  chosen <- choose_centres(units, k, device_settings(rows$threads), spec$label)
  spec$centers <- given %||% coordinates_at(rows, chosen, spec$term)
  centres <- sphere_centres(spec)
  wahba$lmax <- wahba$lmax %||% default_degree(wahba, centres)
  check_kernel_rank(wahba, k, spec$label)
  spec[names(wahba)] <- wahba

  parts <- resolved_eigen(spec, centres, rows$threads)
  rank <- length(parts$values)
  # At the centres each column has a root mean square of 1 about its mean.
  spec$UZ <- times_sum_to_zero(diag(k)) %*%
    (parts$vectors * rep(sqrt(k) / parts$values, each = k - 1))
  spec$S <- list(diag(c(k / parts$values, 0)))
  spec$condition <- parts$condition
  spec$no.rescale <- TRUE
  spec[c("bs.dim", "df", "rank", "null.space.dim")] <- list(rank + 1, rank + 1, rank, 1)
  structure(spec, class = "sphere.smooth")
}

sphere_centres <- function(smooth) unit_matrix(smooth$centers, smooth$radians, "centers")

sphere_function <- function(smooth, threads) {
  wahba_function(unclass(smooth)[c("kernel", "m", "lmax")], threads)
}

# The penalty's eigenpairs that stand clear of the kernel's own error, and the `condition`: how much
# smaller the last is than the kernel matrix could be.
resolved_eigen <- function(spec, centres, threads) {
  k <- nrow(centres)
  radial <- sphere_function(spec, threads)
  centre <- centres[1, , drop = FALSE]
  peak <- drop(kernel_matrix(matrix_columns(centre), centre, radial, device_settings(1)))
  parts <- eigen(sphere_penalty(centres, radial, threads), symmetric = TRUE)
  noise <- sqrt(k) * peak * if (radial$shape == "table") 5e-14 else 1e-15
  kept <- parts$values > 20 * noise
  advice <- "Use a smaller `k` or `m`, a larger `lmax`, or on a small region `bs = \"tp\"`."
  if (sum(kept) < 2) {
    abort("basis_size", "The kernel of `%s` cannot tell its centres apart.\n%s", spec$label, advice)
  }
  if (!all(kept)) {
    warn(
      "basis_size",
      "The kernel of `%s` is too smooth for its centres, so `k` was lowered from %d to %d.\n%s",
      spec$label,
      k,
      sum(kept) + 1,
      advice
    )
  }
  list(
    values = parts$values[kept],
    vectors = parts$vectors[, kept, drop = FALSE],
    condition = k * peak / min(parts$values[kept])
  )
}

sphere_model_matrix <- function(smooth, rows) {
  units <- unit_vectors(rows, smooth$radians, smooth$label, smooth$term)
  radial <- sphere_function(smooth, rows$threads)
  x <- kernel_matrix(units, sphere_centres(smooth), radial, device_settings(rows$threads)) %*%
    cbind(smooth$UZ, 0)
  x[, ncol(x)] <- 1
  x
}

# Applying UZ to the sums, not to each row, saves a k by k product a row but squares the condition.
sphere_margin <- function(smooth, rows) {
  margin <- spherical_margin(
    unit_vectors(rows, smooth$radians, smooth$label, smooth$term),
    sphere_centres(smooth),
    sphere_function(smooth, rows$threads),
    smooth$UZ,
    monomial_powers(3, 1)
  )
  if (smooth$condition < 3e5) {
    margin$kind <- "zonal"
    margin$map <- t(margin$coef)
    margin$columns <- margin$width <- nrow(margin$map)
    margin[c("coef", "powers")] <- NULL
  }
  margin
}
