series_coefficients <- function(kernel, m, lmax) {
  l <- seq_len(lmax)
  if (kernel == "sobolev") {
    (2 * l + 1) / (4 * pi * (l * (l + 1))^m)
  } else {
    1 / (2 * pi * vapply(l, function(l) prod(l + seq_len(m + 1)), 0))
  }
}

# The series as a sum of cosines, by P_l(cos a) = sum_j g_j g_(l-j) cos((l - 2j) a). It shares no
# recurrence with the package, and all its weights are positive.
legendre_sum <- function(coef, angle) {
  lmax <- length(coef)
  g <- cumprod(c(1, 1 - 0.5 / seq_len(lmax)))
  weights <- vapply(0:lmax, FUN.VALUE = 0, function(frequency) {
    l <- seq(frequency, lmax, by = 2)
    j <- (l - frequency) / 2
    (1 + (frequency > 0)) * sum(c(0, coef)[l + 1] * g[j + 1] * g[l - j + 1])
  })
  array(cos(outer(as.vector(angle), 0:lmax)) %*% weights, dim(angle))
}

angles_between <- function(points, centers) {
  a <- t(to_cartesian(points))
  apply(to_cartesian(centers), 1, function(b) {
    2 * atan2(sqrt(colSums((a - b)^2)), sqrt(colSums((a + b)^2)))
  })
}

awkward_centers <- rbind(c(90, 0), c(12.3, 179.9999), c(-47, 33))
awkward_points <- local({
  gaps <- c(0, 10^seq(-12, 1, 0.25))
  rbind(
    awkward_centers,
    cbind(90 - gaps, 77),
    cbind(gaps - 90, -120),
    cbind(12.3, gaps - 180),
    cbind(47 + gaps, -147),
    cbind(c(0, 1e-9, -1e-9), 5),
    as.matrix(simulate_globe(150)[1:2])
  )
})

test_that("the kernel is the Legendre series, to 1e-12 of its peak", {
  angles <- angles_between(awkward_points, awkward_centers)
  cases <- expand.grid(kernel = c("sobolev", "pseudo"), m = 1:4, lmax = c(1, 2, 7, 50, 200, 2000))
  for (case in split(cases, seq_len(nrow(cases)))) {
    kernel <- as.character(case$kernel)
    expected <- legendre_sum(series_coefficients(kernel, case$m, case$lmax), angles)
    on_every_kernel(function() {
      found <- sphere_kernel(awkward_points, awkward_centers, kernel, case$m, case$lmax)
      expect_close(found, expected, 1e-12, paste(kernel, case$m, case$lmax))
    })
  }
})

test_that("untruncated kernels are the closed forms", {
  angles <- angles_between(awkward_points, awkward_centers)
  u <- sin(angles / 2)^2
  # Over (0, 1), by the tanh-sinh rule.
  integral <- function(f) {
    t <- seq(-3.5, 3.5, 1 / 64)
    drop(
      outer(as.vector(u), stats::plogis(pi * sinh(t)), f) %*%
        (stats::dlogis(pi * sinh(t)) * pi * cosh(t) / 64)
    )
  }
  log_term <- ifelse(u > 0, u * log1p(1 / sqrt(u)), 0)
  # The Legendre polynomials' generating function turns a pseudo-spline's series into an integral.
  pseudo <- function(m) {
    integral(function(u, h) h^m / sqrt(h^2 + 4 * (1 - h) * u) - h^m) / (2 * pi * factorial(m))
  }
  dilogarithm <- function(x) vapply(x, function(x) sum(x^(60:1) / (60:1)^2), 0)
  near <- pi^2 / 6 - ifelse(u > 0 & u < 1, log(u) * log1p(-u), 0) - dilogarithm(u)
  cases <- list(
    list("sobolev", 2, (1 - pi^2 / 6 + ifelse(u < 0.5, near, dilogarithm(1 - u))) / (4 * pi)),
    list("sobolev", 3, legendre_sum(series_coefficients("sobolev", 3, 3000), angles)),
    list("pseudo", 1, (2 * log_term - 2 * sqrt(u) + 1 / 2) / (2 * pi)),
    list("pseudo", 2, ((3 * u - 1) * log_term - 3 * u^1.5 + 1.5 * u + 1 / 12) / (2 * pi)),
    list("pseudo", 3, pseudo(3)),
    list("pseudo", 4, pseudo(4))
  )
  for (case in cases) {
    on_every_kernel(function() {
      found <- sphere_kernel(awkward_points, awkward_centers, case[[1]], case[[2]], Inf)
      expect_close(found, case[[3]], 1e-12, paste(case[[1]], case[[2]]))
    })
  }
})

test_on_devices("the kernel does not depend on rotation, units, form or threads", {
  points <- as.matrix(simulate_globe(1300)[1:2])
  centers <- points[1:170, ]
  expected <- sphere_kernel(points, centers, threads = 1)
  rotation <- qr.Q(qr(withr::with_seed(1, matrix(stats::rnorm(9), 3))))
  rotate <- function(x) to_degrees(to_cartesian(x) %*% rotation)
  expect_close(sphere_kernel(rotate(points), rotate(centers)), expected, 1e-12)
  expect_close(
    sphere_kernel(points * pi / 180, centers * pi / 180, radians = TRUE),
    expected,
    1e-12
  )
  expect_close(
    sphere_kernel(cbind(points[, 1], points[, 2] %% 360 + 720), centers),
    expected,
    1e-12
  )
  expect_identical(sphere_kernel(as.data.frame(points), centers, threads = 2), expected)
  expect_identical(
    sphere_kernel(cbind(1:3, 4:6), c(1L, 2L)),
    sphere_kernel(cbind(1:3, 4:6) + 0, c(1, 2))
  )
  expect_identical(dim(sphere_kernel(points[0, ], centers)), c(0L, 170L))
})

test_that("the GPU's matrix is the CPU's, in tiles too", {
  skip_without_gpu()
  centres <- unit_matrix(simulate_globe(1000)[1:2], FALSE, "points")
  units <- matrix_columns(centres)
  radial <- wahba_function(wahba_kernel("sobolev", 2, 50), 1)
  allocations <- .Call(ffi_gpu_counters)[["allocations"]]
  for (constrained in c(FALSE, TRUE)) {
    on <- function(settings) kernel_matrix(units, centres[1:9, ], radial, settings, constrained)
    expect_close(on(device_settings(2, "cuda")), on(device_settings(2)), 1e-11)
    expect_identical(
      on(replace(device_settings(2, "cuda"), "tile_bytes", 3e4)),
      on(device_settings(2, "cuda"))
    )
  }
  expect_identical(.Call(ffi_gpu_counters)[["allocations"]], allocations)
})

test_that("the sphere's CUDA kernels compile", {
  skip_without_nvrtc()
  expect_null(compile_module("sphere.cu"))
})

test_on_devices("centres are the farthest points, with ties going to the first row", {
  by_definition <- function(points, k) {
    v <- t(to_cartesian(points))
    chords <- function(to) colSums((v - to)^2)
    mean <- rowMeans(v)
    rows <- if (sum(mean^2) < 1e-18) 1 else which.max(signif(colSums(v * mean), 13))
    nearest <- Inf
    while (length(rows) < k) {
      nearest <- pmin(nearest, chords(v[, rows[length(rows)]]))
      rows <- c(rows, which(nearest >= max(nearest) * (1 - 1e-9))[1])
    }
    points[rows, ]
  }
  globe <- as.matrix(simulate_globe(70000)[1:2])
  sets <- list(
    globe,
    globe[1:40, ],
    globe[1:3000, ] / 100,
    cbind(lat = quakes$lat, long = quakes$long),
    as.matrix(expand.grid(lat = seq(-90, 90, 5), lon = seq(0, 355, 5)))
  )
  for (points in sets) {
    rownames(points) <- NULL
    expected <- by_definition(points, 40)
    expect_identical(sphere_centers(points, 40, threads = 2), expected)
    expect_identical(sphere_centers(points, 1, threads = 1), expected[1, , drop = FALSE])
  }
})

test_on_devices("the basis and penalty are the kernel under Householder's constraint", {
  points <- simulate_globe(700)[1:2]
  for (k in c(2, 25)) {
    centers <- sphere_centers(points, k)
    basis <- sphere_basis(points, centers, "pseudo", lmax = 30)
    z <- qr.Q(qr(rep(1, k)), complete = TRUE)[, -1, drop = FALSE]
    expect_close(basis$X, sphere_kernel(points, centers, "pseudo", lmax = 30) %*% z, 1e-13)
    expect_close(
      basis$S,
      t(z) %*% sphere_kernel(centers, centers, "pseudo", lmax = 30) %*% z,
      1e-13
    )
    expect_identical(basis$S, t(basis$S))
  }
})

test_on_devices("bad input is refused, naming the cause", {
  points <- simulate_globe(50)[1:2]
  refuses <- function(code, message) expect_error(code, message, class = "fastgam_error")
  refuses(sphere_kernel(unname(as.matrix(points[2:1])), points), "-90 and 90.*swapped")
  refuses(sphere_kernel(points, points[2:1] / 2), "`centers` has `lon` before `lat`")
  refuses(sphere_kernel(points, points, radians = TRUE), "in degrees")
  refuses(sphere_kernel(points, cbind(c(1, NA), 2)), "latitude 2 is NA")
  refuses(sphere_centers(cbind(1:3, c(1, 2, -Inf)), 2), "longitude 3 is -Inf")
  refuses(sphere_kernel(cbind(points, 1), points), "two numeric columns")
  refuses(sphere_kernel(data.frame("1", "2"), points), "two numeric columns")
  refuses(sphere_kernel(points, points[0, ]), "0 centres")
  refuses(sphere_kernel(points, points, lmax = 2001), "1 to 2000")
  refuses(sphere_kernel(points, points, lmax = NULL), "1 to 2000")
  refuses(sphere_kernel(points, points, m = 1, lmax = Inf), "infinite")
  refuses(sphere_kernel(points, points, m = 4, lmax = Inf), "no closed form")
  refuses(sphere_kernel(points, points, "wendland"), "`kernel`")
  refuses(sphere_centers(points, 2.5), "whole number")
  refuses(sphere_centers(points[0, ], 1), "only 0 distinct")
  same <- cbind(c(90, 90, 10, 10, 10), c(0, 50, 180, -180, 3))
  refuses(sphere_centers(same, 4), "only 3 distinct")
  refuses(sphere_centers(same * pi / 180, 4, radians = TRUE), "only 3 distinct")
  refuses(sphere_basis(points, same[-1, ]), "2 and 3 are the same point")
  refuses(sphere_basis(points, points[1:37, ], lmax = 5), "allows only .* 36")
  expect_identical(qr(sphere_basis(points, points[1:36, ], lmax = 5)$S, tol = 1e-13)$rank, 35L)
})
