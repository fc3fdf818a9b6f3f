# One block of each layout, with the model matrix worked out independently in R.
example_design <- function(n) {
  d <- simulate_data(n, poisson())
  knots <- seq(-0.6, 1.6, by = 0.2)
  centres <- cbind(c(0.1, 0.5, 0.9, 0.3, 0.7), c(0.2, 0.9, 0.4, 0.6, 0.1))
  weights <- matrix(sin(1:42), 7)
  r2 <- outer(d$x, centres[, 1], "-")^2 + outer(d$z, centres[, 2], "-")^2
  margins <- new_margins()
  add_margin(margins, stored_margin(list(d$u, d$v), c(0.5, 0), c(2, 1), constant = TRUE))
  add_margin(margins, factor_margin(d$f, nlevels(d$f)))
  add_margin(margins, b_spline_margin(d$x, knots, 4))
  add_margin(margins, b_spline_margin(d$z, seq(-1.25, 2.25, by = 0.25), 6))
  add_margin(
    margins,
    list(
      kind = "radial",
      columns = 6,
      width = 6,
      x = list(d$x, d$z),
      shift = c(0, 0),
      knots = centres,
      radial = polyharmonic(2),
      powers = rbind(c(0L, 0L), c(1L, 2L)),
      coef = t(weights)
    )
  )
  plain <- list(
    cbind(1, 2 * d$u - 1, d$v),
    diag(nlevels(d$f))[d$f, , drop = FALSE],
    splines::splineDesign(knots, d$x),
    splines::splineDesign(seq(-1.25, 2.25, by = 0.25), d$z, 6),
    cbind(r2 * log(r2), 1, d$x * d$z^2) %*% weights
  )
  blocks <- list(3L, 1L, 2L, 4L, c(2L, 1L), c(1L, 5L), c(3L, 2L), c(2L, 2L), c(2L, 3L, 3L), 5L)
  x <- do.call(cbind, lapply(blocks, function(block) mgcv::tensor.prod.model.matrix(plain[block])))
  rows <- list(
    family = describe_family(poisson()),
    y = as.double(d$y),
    prior = d$w - 1,
    offset = d$o
  )
  list(n = n, margins = margins, blocks = blocks, plain = plain, x = x, rows = rows)
}

check_passes <- function(example, session) {
  engine <- open_engine(session, example$n, example$margins, example$rows)
  pass <- function(...) run_pass(engine, blocks = example$blocks, ...)
  x <- example$x
  a <- example$rows$prior
  coef <- matrix(cos(seq_len(3 * ncol(x))) / 10, ncol = 3)
  form <- crossprod(matrix(sin(seq_len(5 * ncol(x))^2), 5))
  eta <- x %*% coef
  mu <- exp(eta + example$rows$offset)
  h <- rowSums((x %*% form) * x)
  deviance <- function(mu) sum(poisson()$dev.resids(example$rows$y, mu, a))

  newton <- pass("newton", coef = coef[, 1:2], gram = TRUE)
  expect_close(newton$sums[c(1, 4)], apply(mu[, 1:2], 2, deviance), 1e-12)
  expect_close(newton$scores, crossprod(x, a * (example$rows$y - mu[, 1:2])), 1e-12)
  expect_close(newton$gram, c(crossprod(x, a * mu[, 1] * x), crossprod(x, a * mu[, 2] * x)), 1e-12)
  ladder <- vapply(2^-(0:6), function(step) deviance(mu[, 1] * exp(step * eta[, 2])), 0)
  expect_close(pass("ladder", coef = coef[, 1:2])$sums, ladder, 1e-12)
  expect_close(
    pass("adjoint", coef = coef[, 1], form = form)$scores,
    crossprod(x, h * a * mu[, 1]),
    1e-12
  )
  curvature <- pass("curvature", coef = coef, form = form, gram = TRUE)
  expect_close(curvature$scores, crossprod(x, a * mu[, 1] * (h - eta[, 2]) * eta[, 3]), 1e-12)
  expect_close(curvature$gram, crossprod(x, a * mu[, 1] * eta[, 3] * x), 1e-12)
  expect_close(
    pass("predict", coef = coef[, 1], form = form, keep = 2L)$outputs[[1]],
    sqrt(h),
    1e-11
  )
  expect_close(column_means(engine, example$blocks), colMeans(x), 1e-12)

  maps <- list(matrix(cos(1:88), 8), matrix(sin(1:12), 6))
  mapped <- mgcv::tensor.prod.model.matrix(Map(`%*%`, example$plain[c(3, 5)], maps))
  expect_close(infinity_norm(engine, c(3L, 5L), maps), norm(mapped, "I"), 1e-12)
}

test_that("every pass matches dense algebra, on every kernel and for partial tiles", {
  for (n in c(3, 128, 1237)) {
    example <- example_design(n)
    on_every_kernel(function() in_session(function(session) check_passes(example, session)))
  }
})

test_on_devices("a radial basis that is not kept gives the same passes", {
  example <- example_design(700)
  in_session(function(session) check_passes(example, session), fastgam_control(cache_mb = 0))
  d <- simulate_data(70000)
  fit <- function(cache_mb) {
    fastgam(
      y ~ s(x, z, xt = list(max.knots = 60)),
      data = d,
      control = fastgam_control(cache_mb = cache_mb)
    )
  }
  expect_close(fitted(fit(0)), fitted(fit(100)), 1e-10)
})

test_on_devices("a subsample is whole runs of rows, spread through the data", {
  n <- 10007
  margins <- new_margins()
  add_margin(margins, stored_margin(list(as.double(seq_len(n)))))
  rows <- in_session(function(session) {
    engine <- open_engine(session, n, margins, no_response)
    run_pass(engine, "predict", list(1L), coef = 1, stride = 5, keep = 1L)$outputs[[1]]
  })
  expect_identical((rows - 1) %/% 40, rep(0:249, each = 8) + 0)
  expect_setequal((rows - 1) %% 40, 0:39)
})

test_on_devices("the saturated log-likelihood and its derivatives are right", {
  prior <- c(0, 1e-3, 0.5, 1, 3, 40, 1e5)
  y <- c(9, 0.1, 2, 1, 30, 0.7, 5)
  exact <- function(log_scale) {
    shape <- prior[-1] / exp(log_scale)
    sum(dgamma(y[-1], shape, shape / y[-1], log = TRUE))
  }
  found <- in_session(function(session) {
    engine <- open_engine(
      session,
      7,
      new_margins(),
      list(family = describe_family(Gamma("log")), y = y, prior = prior)
    )
    run_pass(engine, "saturated", scale = 0.3)$sums
  })
  around <- vapply(log(0.3) + c(-1e-3, 0, 1e-3), exact, 0)
  expect_close(found[1], around[2], 1e-12)
  expect_close(found[2], diff(around[-2]) / 2e-3, 1e-7)
  expect_close(found[3], diff(diff(around)) / 1e-6, 1e-5)
})

test_that("a closed engine is an error and not a crash", {
  engine <- in_session(function(session) {
    open_engine(session, 1, new_margins(), list(family = describe_family(poisson())))
  })
  expect_error(run_pass(engine, "moments"), "closed", class = "fastgam_error_internal")
})

test_on_devices("splines of many rows give the same sums and norms by way of their cells", {
  n <- 30011
  d <- with_seed(3, data.frame(x = rexp(n)^2, z = round(runif(n, -1, 30), 1), y = rnorm(n)))
  knots <- list(x = sort(d$x[1:200]), z = seq(0, 24, length.out = 7))
  d$tied <- d$z
  specs <- list(s(x), s(x, k = 14), s(x, m = 1), s(x, m = 3), s(z, bs = "cc", k = 7), s(tied))
  for (spec in specs) {
    smooth <- smooth.construct(spec, d, knots)
    margin <- basis_of(smooth)$margin(smooth, list(frame = d, threads = 1))
    margins <- new_margins()
    blocks <- list(add_margin(margins, stored_margin()), add_margin(margins, margin))
    map <- as_dense(list(diag(1), margin$map))
    x <- cbind(1, Predict.matrix(smooth, d))
    beta <- cos(seq_len(ncol(x)))
    form <- diag(ncol(x)) + 1
    residuals <- drop(d$y - x %*% beta)
    check <- function(session) {
      engine <- open_engine(
        session,
        n,
        margins,
        list(family = describe_family(gaussian()), y = d$y)
      )
      for (gram in c(FALSE, TRUE)) {
        found <- run_pass(engine, "newton", blocks, map %*% beta, gram = gram)
        expect_close(found$sums[1], sum(residuals^2), 1e-7)
        expect_close(crossprod(map, found$scores), crossprod(x, residuals), 1e-7)
      }
      expect_close(crossprod(map, found$gram %*% map), crossprod(x), 1e-7)
      moments <- run_pass(engine, "moments", blocks[2], gram = TRUE)
      expect_close(c(moments$scores, moments$gram), c(found$gram[-1, ]), 1e-12)
      spread <- run_pass(engine, "predict", blocks, form = map %*% form %*% t(map), keep = 1L)
      expect_close(spread$outputs[[1]]^2, rowSums((x %*% form) * x), 1e-7)
      expect_close(infinity_norm(engine, 2L, list(margin$map)), norm(x[, -1], "I"), 1e-7)
    }
    on_every_kernel(function() in_session(check))
  }
})
