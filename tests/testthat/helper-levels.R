# Eliminates any factor's terms, and keeps the covariances in factors unless `dense`.
eliminating <- function(dense = FALSE, ...) {
  fastgam_control(eliminate_from = 0, dense_up_to = if (dense) Inf else 0, ...)
}

# Subjects `id`, of unequal sizes, with their own intercepts, slopes in z and curves in x.
simulate_subjects <- function(n, levels, family = gaussian(), seed = 1) {
  d <- simulate_data(n, seed = seed)
  withr::local_seed(seed)
  d$id <- factor(c(seq_len(levels), sample(levels, n - levels, TRUE, sqrt(seq_len(levels)))))
  effect <- function(sd) stats::rnorm(levels, 0, sd)[d$id]
  eta <- 0.7 *
    sin(2 * pi * d$x) +
    0.5 * cos(7 * d$u) +
    0.3 * (d$f == "b") +
    0.4 * sin(as.integer(d$g))
  d$y <- draw_response(
    family,
    eta + effect(0.5) + effect(0.9) * (d$z - 0.5) + effect(0.4) * cos(5 * d$x)
  )
  d
}

# The same call, with nothing eliminated.
dense_fit <- function(fit, envir = parent.frame()) {
  call <- fit$call
  call$control <- fastgam_control(eliminate_from = Inf)
  eval(call, envir)
}
