test_on_devices("every type of prediction is predict.gam()'s", {
  d <- simulate_data(400, poisson())
  fit <- fastgam(y ~ f * v + s(u) + te(x, z) + offset(o), poisson(), d, offset = v / 10)
  new <- simulate_data(30, seed = 2)[c(-1, -5), ]
  new$u[3] <- NA
  new$f <- as.character(new$f)
  requests <- list(
    list(),
    list(type = "response", se.fit = TRUE),
    list(se.fit = TRUE, unconditional = TRUE),
    list(type = "terms", se.fit = TRUE),
    list(type = "iterms", se.fit = TRUE),
    list(type = "terms"),
    list(type = "iterms", se.fit = TRUE, iterms.type = 2),
    list(type = "lpmatrix"),
    list(exclude = c("s(u)", "f"), se.fit = TRUE),
    list(terms = "te(x,z)"),
    list(type = "terms", terms = c("s(u)", "f")),
    list(type = "lpmatrix", exclude = "s(u)"),
    list(na.action = na.omit)
  )
  # predict.gam() returns one-dimensional arrays where we return vectors.
  # It also loses the offset of an lpmatrix that has missing rows.
  as_vectors <- function(x) {
    if (anyNA(x)) {
      attr(x, "model.offset") <- NULL
    }
    rapply(list(x), function(x) if (length(dim(x)) == 1) c(x) else x, how = "replace")
  }
  for (request in requests) {
    for (arguments in list(c(list(fit), request), c(list(fit, new), request))) {
      expect_equal(
        as_vectors(do.call(predict, arguments)),
        as_vectors(do.call(mgcv::predict.gam, arguments)),
        tolerance = 1e-9,
        label = deparse1(request)
      )
    }
  }
})

test_on_devices("predictions use the object's current coefficients", {
  fit <- fastgam(y ~ s(x), data = simulate_data(100))
  doubled <- fit
  doubled$coefficients <- 2 * fit$coefficients
  expect_equal(predict(doubled), 2 * predict(fit))
})

test_on_devices("one row, no rows and only missing rows can be predicted", {
  d <- simulate_data(100)
  fit <- fastgam(y ~ f + poly(z, 2) + s(x), data = d)
  expect_equal(predict(fit, d[7, ]), predict(fit)[7])
  expect_length(predict(fit, d[0, ], type = "response"), 0)
  expect_identical(predict(fit, list(f = "a", z = 0.5, x = NA)), c("1" = NA_real_))
})

test_that("new data that cannot be right is refused", {
  d <- simulate_data(100)
  d$day <- as.Date("2020-01-01") + 1:100
  x <- 0.5
  fit <- fastgam(y ~ f + day + s(x), data = d)
  refused <- function(new, message) {
    expect_error(predict(fit, new), message, class = "fastgam_error")
  }
  refused(transform(d, f = "z"), "`f` has levels that the fit did not see: `z`")
  refused(d[1, c("f", "day")], "`x` was not found")
  refused(transform(d, x = "0.5"), "`x` has a different type")
  refused(transform(d, day = as.POSIXct(day)), "`day` has a different type")
  refused(transform(d, x = Inf), "`x` has infinite values")
})
