joint_data <- function(n, name, seed = 1) {
  d <- simulate_data(n, seed = seed)
  first <- sin(2 * pi * d$x) + 0.4 * (d$f == "b")
  second <- 1.5 * exp(-20 * (d$z - 0.4)^2) + cos(4 * d$x) / 2 - 1
  withr::local_seed(seed + 1)
  d$prs <- stats::rnorm(n)
  d$y <- switch(
    name,
    gaulss = stats::rnorm(n, 4 + first, exp(second) / 2),
    gammals = stats::rgamma(n, exp(1 - second), exp(1 - second - first)),
    multinom = max.col(cbind(0, first, 2 * second, 3 * (d$v - 0.5)^2) - log(stats::rexp(4 * n))) -
      1,
    slope = stats::rbinom(
      n,
      1,
      stats::pnorm((first - 0.5) * sqrt(1 + (1 + second / 2)^2) + (1 + second / 2) * d$prs)
    )
  )
  d
}

# The flexible model's probit, with the intercept found by uniroot() and adaptive quadrature.
independent_probit <- function(q, b, z, warp, deviation) {
  index <- function(a, z) a + b * z + b * warp(z) + deviation(a + b * z)
  averaged <- function(a) {
    integrate(function(z) pnorm(index(a, z)) * dnorm(z), -9, 9, rel.tol = 1e-10)$value
  }
  index(uniroot(function(a) averaged(a) - pnorm(q), c(-12, 12), tol = 1e-11)$root, z)
}

# A family with deviations of known shape, as a fit would hold it.
flex_family <- function(warp = 5, deviation = 5) {
  family <- marginal_slope(~prs, warp, deviation)
  frame <- list("(index)" = qnorm(ppoints(500), -0.5, 1.3))
  design <- deviation_design(family, frame, list(list(names = "x")), rep(-1, sum(family$sizes > 0)))
  family$deviations <- lapply(design$smooths, function(smooth) {
    wave <- 0.25 * sin(1.7 * seq_len(smooth$df + 2) + smooth$df)
    replace(smooth, "coefficients", list(drop(crossprod(smooth$constraint, wave))))
  })
  family
}

deviation_curve <- function(family, name) {
  smooth <- family$deviations[[name]]
  function(x) {
    if (is.null(smooth)) {
      0
    } else {
      drop(deviation_basis(smooth$knots, x) %*% smooth$constraint %*% smooth$coefficients)
    }
  }
}
