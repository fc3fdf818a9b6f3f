test_on_devices("parametric terms mean what they mean to glm()", {
  d <- simulate_data(200, poisson())
  formula <- y ~ f + (x > 0.5) + (z > 0.5):u + offset(o) + offset(log(w))
  expect_equal(
    coef(fastgam(formula, poisson(), d)),
    coef(glm(formula, poisson(), d)),
    tolerance = 1e-7
  )
  fit <- fastgam(y ~ . - z + s(z), poisson(), d[c("y", "x", "f", "z")])
  expect_identical(coef(fit), coef(fastgam(y ~ x + f + s(z), poisson(), d)))
})

test_on_devices("data as it comes gives the fit of clean data", {
  d <- transform(
    simulate_data(300),
    x = round(1000 * x),
    z = round(1e5 * z),
    flag = factor(u > 0.3)
  )
  clean <- fastgam(y ~ f + flag + s(x) + te(z, v), data = d)
  messy <- data.frame(
    `the outcome` = d$y,
    `f (%s)` = as.character(d$f),
    flag = d$u > 0.3,
    `first day` = as.Date("1970-01-01") + d$x,
    when = .POSIXct(d$z, "UTC"),
    v = I(d$v),
    check.names = FALSE
  )
  fit <- fastgam(`the outcome` ~ `f (%s)` + flag + s(`first day`) + te(when, v), data = messy)
  expect_identical(unname(coef(fit)), unname(coef(clean)))
  expect_equal(predict(fit, messy[1:5, ]), predict(clean, d[1:5, ]))
  withr::local_pdf(NULL)
  expect_equal(plot(fit)[[1]]$fit, plot(clean)[[1]]$fit)

  d$f <- factor(d$f, c("never", "a", "gone", "b", "c"))
  expect_identical(coef(fastgam(y ~ f + flag + s(x) + te(z, v), data = d)), coef(clean))
  expect_identical(coef(with(d, fastgam(y ~ f + flag + s(x) + te(z, v)))), coef(clean))
})

test_that("a smooth in an interaction is refused", {
  expect_error(
    fastgam(y ~ f * s(x), data = simulate_data(50)),
    "`by =`",
    class = "fastgam_error_formula"
  )
})
