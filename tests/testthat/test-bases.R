expect_same_design <- function(formula, data, knots = NULL, tolerance = 1e-7) {
  theirs <- suppressWarnings(mgcv::gam(formula, data = data, knots = knots, fit = FALSE))
  fit <- fastgam(formula, data = data, knots = knots, sp = rep(1, length(theirs$sp)))
  x <- predict(fit, type = "lpmatrix")
  label <- deparse1(formula)
  # gam() fits with a thin-plate matrix that carries its eigenvectors' error, up to 1e-6 here, and
  # predicts with the exact one.
  for (smooth in theirs$smooth) {
    theirs$X[, smooth$first.para:smooth$last.para] <- mgcv::PredictMat(smooth, data)
  }
  expect_close(x, theirs$X, tolerance, label)
  for (i in seq_along(fit$smooth)) {
    expect_close(unlist(fit$smooth[[i]]$S), unlist(theirs$smooth[[i]]$S), tolerance, label)
  }
  # The stored smooths must serve mgcv's own code, beyond the data's range too.
  new <- data[1:40, ]
  new[c("x", "z", "u")] <- 3 * new[c("x", "z", "u")] - 1
  expect_close(
    predict(fit, new, type = "lpmatrix"),
    mgcv::predict.gam(fit, new, type = "lpmatrix"),
    tolerance,
    label
  )
}

test_on_devices("model matrices and penalties are gam()'s", {
  d <- simulate_data(300)
  formulas <- c(
    y ~ s(x),
    y ~ s(u, k = 30),
    y ~ s(x, m = 1),
    y ~ s(x, m = 3),
    y ~ s(x, m = c(2, 0)),
    y ~ s(x, z),
    y ~ s(x, z, m = 3, k = 20),
    y ~ s(x, z, u, k = 25),
    y ~ s(x, bs = "cr", k = 3),
    y ~ s(u, bs = "cr", k = 40),
    y ~ s(x, bs = "cc"),
    y ~ s(x, bs = "ps"),
    y ~ s(x, bs = "ps", m = c(0, 1)),
    y ~ s(x, bs = "ps", m = c(4, 3), k = 14),
    y ~ te(x, z),
    y ~ te(x, z, u, k = 4, bs = c("cc", "tp", "ps")),
    y ~ te(x, z, bs = "tp"),
    y ~ te(x, z, u, d = c(2, 1), k = c(8, 4)),
    y ~ te(x, z, bs = "ps", np = FALSE),
    y ~ f * g + f:x + x:z + poly(u, 2):f + I(v > 0.5) - 1
  )
  for (formula in formulas) {
    expect_same_design(formula, d)
  }
  contrasts(d$g) <- contr.sum(9)
  fit <- fastgam(y ~ ordered(f) + g, data = d)
  expect_close(predict(fit, d, type = "lpmatrix"), model.matrix(~ ordered(f) + g, d), 1e-12)
})

test_on_devices("knots are sampled as gam() samples them", {
  d <- simulate_data(2600)
  expect_same_design(y ~ s(x), d)
  expect_same_design(y ~ s(x, xt = list(max.knots = 100, seed = 7)), d)
  d$z <- round(d$z, 1)
  expect_same_design(y ~ s(z, u, k = 12, xt = list(max.knots = 300)), d)
  expect_same_design(y ~ s(z, k = 11), d)
})

test_on_devices("the user's knots are honoured", {
  d <- simulate_data(300)
  expect_same_design(y ~ s(x, k = 6), d, list(x = c(0.9, 0.1, 0.3, 0.5, 0.7, 0.8)))
  expect_same_design(y ~ s(x, z, k = 12), d, as.list(d[1:50, c("x", "z")]))
  expect_same_design(y ~ s(x, bs = "cr", k = 4), d, list(x = c(0.2, 0.4, 0.5, 0.8)))
  expect_same_design(y ~ te(x, z, bs = c("cc", "ps")), d, list(x = c(0, 1), z = c(-0.1, 1.1)))
})

test_that("order statistics are sort()'s, on awkward distributions", {
  withr::local_seed(1)
  draws <- list(
    runif,
    rcauchy,
    function(n) round(rnorm(n), 1),
    function(n) rep(2, n),
    function(n) 2^runif(n, -1000, 1000),
    function(n) rnorm(n) * (runif(n) < 0.1),
    function(n) runif(n, -1, 1) * 1.7e308,
    function(n) rpois(n, 9) * 5e-324
  )
  for (draw in draws) {
    for (n in c(1, 2, 5, 6, 257, 70001)) {
      x <- draw(n)
      found <- distinct_values(new_rows(list(x = x), 2), "x", seq_len)
      expect_identical(found$values, sort(unique(x)))
      expect_identical(found$median, unname(quantile(x, 0.5, type = 3)))
      expect_identical(column_median(new_rows(list(x = x), 2), "x"), found$median)
    }
  }
})

test_that("a frame loses its incomplete rows and gains factors as R would have it", {
  withr::local_seed(1)
  n <- 70000
  gappy <- function(x) replace(x, c(1, n, sample(n, 50)), NA)
  frame <- data.frame(
    x = gappy(runif(n)),
    i = gappy(sample(9, n, TRUE)),
    flag = runif(n) < 0.5,
    f = gappy(ordered(sample(letters, n, TRUE))),
    text = gappy(c(sample(c("b", "A", ""), n - 100, TRUE), sprintf("rare %d", 1:100))),
    day = as.Date("2020-01-01") + seq_len(n)
  )
  frame$m <- cbind(runif(n), gappy(runif(n)))
  expect_identical(complete_model_rows(frame, "na.omit", 2)$frame, na.omit(frame))
  for (x in frame[c("text", "flag")]) {
    expect_identical(as_factor(x), factor(x))
  }
  expect_identical(count_levels(frame$f, 2), as.double(table(frame$f)))
  expect_identical(as_doubles(frame$i, 2), as.double(frame$i))
  for (x in list(frame$x, frame$i, c(-Inf, frame$x))) {
    expected <- quantile(as.double(x[is.finite(x)]), 0:2 / 2, type = 3, names = FALSE)
    expect_identical(three_figures(x, 2), expected)
  }
})

test_that("evenly spread rows are the same in pieces", {
  for (n in c(1, 2, 7, 100, 1001)) {
    for (count in c(1, 2, 7, 99, 2000)) {
      all <- round(seq(1, n, length.out = min(count, n)))
      expect_identical(spread_positions(n, count), all)
      ends <- unique(round(n * c(0, 0.01, 0.3, 0.31, 0.99, 1)))
      expect_identical(unlist(Map(spread_positions, n, count, head(ends, -1), ends[-1])), all)
    }
  }
})

test_that("ranks are sampled as sample.int() samples them", {
  for (count in c(50, 51, 300, 1e5)) {
    expect_identical(with_seed(3, sample_ranks(count, 50)), with_seed(3, sample.int(count, 50)))
  }
})

test_that("a mean is correctly rounded, whatever the order of the values", {
  x <- withr::with_seed(1, c(1e15, -1e15, sample(1e6, 50001) / 1024))
  for (values in list(x, sort(x), rev(x))) {
    expect_identical(column_mean(new_rows(list(x = values), 2), "x"), sum(x[-(1:2)]) / length(x))
  }
})

test_that("points are ordered as their text is", {
  withr::local_seed(2)
  draws <- list(
    rnorm,
    function(n) round(rnorm(n), 2),
    function(n) rnorm(n) * 10^sample(-12:12, n, TRUE),
    function(n) sample(-3:3, n, TRUE) * 10^sample(-6:6, n, TRUE)
  )
  for (first in draws) {
    for (second in draws) {
      points <- cbind(first(3000), second(3000))
      rows <- .Call(ffi_text_order, list(points[, 1], points[, 2]), c(0, 0), 0, 2)
      expect_identical(points[rows, ], mgcv::uniquecombs(points, TRUE)[, 1:2])
    }
  }
})
