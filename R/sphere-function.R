# Wahba's kernels as radial functions of the chord. See docs/sphere.md and inst/kernels/zonal.h.

most_degree <- 2000

has_closed_form <- function(kernel, m) kernel == "pseudo" || m %in% 2:3

# The checked settings of a kernel. A NULL `lmax` is yet to be chosen.
wahba_kernel <- function(kernel, m, lmax) {
  kernel <- check_choice(kernel, "kernel", c("sobolev", "pseudo"))
  m <- check_count(m, "m", 4)
  if (!is.null(lmax)) {
    must <- sprintf("a whole number from 1 to %d, or `Inf`", most_degree)
    lmax <- check_number(lmax, "lmax", must, function(x) x %in% c(seq_len(most_degree), Inf))
  }
  if (identical(lmax, Inf) && !has_closed_form(kernel, m)) {
    abort(
      "argument",
      "`lmax` must be finite for the Sobolev kernel with `m = %d`, which %s.",
      m,
      if (m == 1) {
        "is otherwise infinite at its centre"
      } else {
        "has no closed form.\nBy `lmax = 500` its series has converged"
      }
    )
  }
  list(kernel = kernel, m = m, lmax = lmax)
}

# The spherical harmonics up to degree lmax span (lmax + 1)^2 dimensions.
check_kernel_rank <- function(wahba, k, where) {
  if (k > (wahba$lmax + 1)^2) {
    abort(
      "basis_size",
      "`%s` has %d centres, but `lmax = %d` allows only (lmax + 1)^2 = %d.\n%s",
      where,
      k,
      wahba$lmax,
      (wahba$lmax + 1)^2,
      sprintf("Use a smaller `k`, or `lmax = %d` or more.", ceiling(sqrt(k)) - 1)
    )
  }
}

legendre_coefficients <- function(wahba, lmax) {
  l <- as.double(seq_len(lmax))
  if (wahba$kernel == "sobolev") {
    return((2 * l + 1) / (4 * pi * (l * (l + 1))^wahba$m))
  }
  1 / (2 * pi * Reduce(`*`, lapply(seq_len(wahba$m + 1), `+`, l)))
}

# Polynomials of degree 7 through Chebyshev's nodes, in cells of width h in s = sqrt(1 - |t|). Their
# error is at most 2 (h / 4)^8 / 8! times the eighth derivative. For P_l that is largest either at
# s = 0, where P_l is like J_0(sqrt(2) l s), or at s = 1, where it is like sqrt(2 / (pi l)) times a
# wave of frequency 2 l.
folded_table <- function(coef, threads, tolerance = 5e-14) {
  l <- seq_along(coef)
  derivative <- sum(coef * (2 * l + 1)^8 * (0.02 + 0.8 / sqrt(l)))
  steps <- ceiling((2 * derivative / (factorial(8) * tolerance * sum(coef)))^(1 / 8) / 4)
  nodes <- cospi((0:7 + 0.5) / 8) / 2
  series <- .Call(ffi_legendre_series, coef, (outer(nodes, 0:steps, `+`) / steps)^2, threads)
  values <- matrix(c(series$even + series$odd, series$even - series$odd), 8)
  # Interpolating differences keeps the rounding of the solve as small as they are.
  table <- solve(outer(nodes, 0:7, `^`), values - rep(values[4, ], each = 8))
  table[1, ] <- table[1, ] + values[4, ]
  table
}

last_table <- new.env(parent = emptyenv())

wahba_function <- function(wahba, threads) {
  if (wahba$lmax == Inf && (wahba$kernel == "pseudo" || wahba$m == 2)) {
    return(radial_function(wahba$kernel, wahba$m))
  }
  if (!identical(last_table$entry$wahba, wahba)) {
    # The third Sobolev kernel is within 5e-15 of its limit by degree 4000, and a table is faster
    # than its trilogarithms.
    coef <- legendre_coefficients(wahba, min(wahba$lmax, 4000))
    last_table$entry <- list(wahba = wahba, table = folded_table(coef, threads))
  }
  c(radial_function("table"), last_table$entry["table"])
}

# `units` are columns and `centres` a matrix.
kernel_matrix <- function(units, centres, radial, settings, constrained = FALSE) {
  check_matrix_memory(length(units[[1]]), nrow(centres), "The kernel matrix", "Use fewer centres.")
  .Call(ffi_sphere_matrix, units, centres, radial, constrained, settings)
}

# x Z, where Z is the Householder reflector along 1 + sqrt(k) e_1 without its first column.
times_sum_to_zero <- function(x) {
  k <- ncol(x)
  x[, -1, drop = FALSE] - (rowSums(x) + sqrt(k) * x[, 1]) / (k + sqrt(k))
}

# Z' K Z, for the kernel K between the centres.
sphere_penalty <- function(centres, radial, threads) {
  half <- kernel_matrix(matrix_columns(centres), centres, radial, device_settings(threads), TRUE)
  penalty <- times_sum_to_zero(t(half))
  (penalty + t(penalty)) / 2
}
