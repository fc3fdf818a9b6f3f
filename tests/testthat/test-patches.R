test_that("a thin-plate basis in patches equals the plain sums to rounding", {
  n <- 9001
  spreads <- with_seed(
    1,
    list(
      even = cbind(runif(n), runif(n)),
      skewed = cbind(rlnorm(n, 0, 2), 1e3 + rt(n, 2)),
      thin = cbind(runif(n), 1e-6 * runif(n)),
      tied = cbind(sample(5, n, TRUE), sample(3, n, TRUE)) + 0,
      tiny = 1e-20 * cbind(runif(n), rnorm(n))
    )
  )
  for (name in names(spreads)) {
    points <- spreads[[name]]
    shift <- colMeans(points)
    centres <- points[1:503, ] - rep(shift, each = 503)
    weights <- matrix(sin(seq_len(504 * 5)^2), 504)
    weights[504, ] <- 0
    margins <- new_margins()
    add_margin(
      margins,
      list(
        kind = "radial",
        columns = 5,
        width = 5,
        x = matrix_columns(points),
        shift = shift,
        knots = centres,
        radial = polyharmonic(2),
        powers = rbind(c(0L, 1L)),
        coef = t(weights)
      )
    )
    rows <- function(cache_mb) {
      evaluate <- function(session) {
        engine <- open_engine(session, n, margins, no_response)
        do.call(cbind, run_pass(engine, "predict", list(1L), diag(5), keep = 1:5)$outputs)
      }
      in_session(evaluate, fastgam_control(cache_mb = cache_mb))
    }
    on_every_kernel(function() {
      plain <- rows(0)
      expect_lt(max(abs(rows(100) - plain) / rowSums(abs(plain))), 1e-13, name)
    })
  }
})
