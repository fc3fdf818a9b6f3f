#' Kernels, centres and bases on the sphere
#'
#' The parts of a spline on the sphere (Wahba 1981), for use outside a formula. To fit one, see
#' [smooth.construct.sphere.smooth.spec] for `s(lat, lon, bs = "sphere")`.
#'
#' `sphere_centers()` starts from the point best aligned with the mean direction, and then adds
#' whichever point is farthest from those it has. Among points whose squared distances agree to nine
#' digits it takes the first row, so that rounding never decides.
#'
#' `sphere_kernel()` evaluates \eqn{K(t) = \sum_{l=1}^{lmax} c_l P_l(t)}{K(t) = sum c_l P_l(t)},
#' where \eqn{t} is the cosine of the angle between a point and a centre and \eqn{P_l} is a Legendre
#' polynomial. The Sobolev kernel has \eqn{c_l = (2l + 1) / (4 \pi (l (l + 1))^m)}, and the
#' pseudo-spline kernel \eqn{c_l = 1 / (2 \pi (l + 1) (l + 2) \cdots (l + m + 1))}. The error is
#' below \eqn{10^{-12} K(1)}, or \eqn{10^{-10} K(1)} for a finite `lmax` above 200.
#'
#' `sphere_basis()` makes the kernel's coefficients sum to zero. The columns leave out the constant,
#' so add an intercept. Its centres must be distinct, and number at most `(lmax + 1)^2`.
#'
#' @param points,centers A matrix or data frame with two columns: latitude, then longitude.
#'   Longitudes may run from -180 to 180 or from 0 to 360.
#' @param k The number of centres, at most that of the distinct points.
#' @param kernel `"sobolev"` or `"pseudo"`.
#' @param m The order, from 1 to 4. A higher one gives smoother functions.
#' @param lmax The degree at which the series ends, up to 2000, which resolves features down to
#'   about `180 / lmax` degrees. `Inf` gives the untruncated kernel, for all but the Sobolev kernels
#'   of orders 1 and 4.
#' @param radians Whether the coordinates are in radians, not degrees.
#' @param device `"cpu"` or `"cuda"`. `"auto"` is the CPU, which fills an R matrix as fast as the
#'   GPU can send one.
#' @param threads The number of CPU threads; by default, OpenMP's. The result does not depend on it.
#' @return `sphere_centers()` returns `k` rows of `points` as a matrix, in the order chosen.
#'   `sphere_kernel()` returns a matrix with a row for each point and a column for each centre.
#'   `sphere_basis()` returns a list of the model matrix `X`, which has one column fewer, and its
#'   penalty `S`.
#' @references Wahba, G. (1981). Spline interpolation and smoothing on the sphere. *SIAM Journal on
#'   Scientific and Statistical Computing*, 2(1), 5-16.
#' @seealso [penalized_solve()]
#' @examples
#' points <- quakes[c("lat", "long")]
#' centers <- sphere_centers(points, 30)
#' sphere_kernel(points[1:3, ], centers[1:4, ])
#'
#' basis <- sphere_basis(points, centers, lmax = Inf)
#' fit <- penalized_solve(cbind(1, basis$X), quakes$depth, 1e-5 * rbind(0, cbind(0, basis$S)))
#' sqrt(fit$rss / nrow(quakes))
#' @export
sphere_kernel <- function(
  points,
  centers,
  kernel = c("sobolev", "pseudo"),
  m = 2,
  lmax = 50,
  radians = FALSE,
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads")
) {
  wahba <- wahba_kernel(kernel, m, lmax %||% NA)
  with_sphere(points, radians, device, threads, function(rows, units, settings) {
    centres <- read_centres(centers, radians, "centers", least = 1)
    kernel_matrix(units, centres, wahba_function(wahba, settings$threads), settings)
  })
}

#' @rdname sphere_kernel
#' @export
sphere_centers <- function(
  points,
  k,
  radians = FALSE,
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads")
) {
  k <- check_count(k, "k", .Machine$integer.max)
  with_sphere(points, radians, device, threads, function(rows, units, settings) {
    centres <- coordinates_at(rows, choose_centres(units, k, settings, "points"))
    colnames(centres) <- rows$labels
    centres
  })
}

#' @rdname sphere_kernel
#' @export
sphere_basis <- function(
  points,
  centers,
  kernel = c("sobolev", "pseudo"),
  m = 2,
  lmax = 50,
  radians = FALSE,
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads")
) {
  wahba <- wahba_kernel(kernel, m, lmax %||% NA)
  with_sphere(points, radians, device, threads, function(rows, units, settings) {
    centres <- read_centres(centers, radians, "centers", least = 2, most = limits$knots)
    check_distinct_centres(centres, "centers")
    check_kernel_rank(wahba, nrow(centres), "centers")
    radial <- wahba_function(wahba, settings$threads)
    list(
      X = kernel_matrix(units, centres, radial, settings, constrained = TRUE),
      S = sphere_penalty(centres, radial, settings$threads)
    )
  })
}

# Runs `work(rows, units, settings)` on checked points.
with_sphere <- function(points, radians, device, threads, work) {
  with_session(device, threads, fastgam_control(), function(session) {
    rows <- coordinate_rows(points, "points", session$threads)
    units <- unit_vectors(rows, check_flag(radians, "radians"), "points")
    work(rows, units, device_settings(session$threads, session$device))
  })
}

read_centres <- function(centers, radians, where, least, most = Inf) {
  centres <- unit_matrix(centers, radians, where)
  if (nrow(centres) < least) {
    abort("basis_size", "`%s` has %d centres, and needs %d or more.", where, nrow(centres), least)
  }
  if (nrow(centres) > most) {
    abort("limit", "`%s` has %d centres, and the limit is %d.", where, nrow(centres), most)
  }
  centres
}
