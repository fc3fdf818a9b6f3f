# LAPACK's choice of an eigenvector's sign turns on rounding: gam()'s own signs can change with the
# number of BLAS threads.
matching_signs <- function(x, target) ifelse(colSums(x * target) < 0, -1, 1)

# Compares the whole smooth objects, and the model matrix on the data and well beyond it.
expect_same_radial <- function(formula, data, knots = NULL, tolerance = 1e-7) {
  theirs <- mgcv::gam(formula, data = data, knots = knots, fit = FALSE)
  fit <- fastgam(formula, data = data, knots = knots, sp = rep(1, length(theirs$sp)))
  label <- deparse1(formula)
  ours <- fit$smooth[[1]]
  theirs <- theirs$smooth[[1]]
  testthat::expect_identical(class(ours), class(theirs))
  # gam() adds `vn` after construction, for its check of nesting.
  testthat::expect_setequal(setdiff(names(ours), "vn"), setdiff(names(theirs), "vn"))
  fields <- c("knt", "Xu", "shift", "gp.defn", "bs.dim", "df", "rank", "null.space.dim")
  for (field in intersect(fields, names(theirs))) {
    expect_close(ours[[field]], theirs[[field]], tolerance, paste(label, field))
  }
  signs <- matching_signs(
    mgcv::PredictMat(ours, data[1:200, ]),
    mgcv::PredictMat(theirs, data[1:200, ])
  )
  testthat::expect_length(ours$S, length(theirs$S))
  for (i in seq_along(theirs$S)) {
    expect_close(ours$S[[i]] * outer(signs, signs), theirs$S[[i]], tolerance, paste(label, "S"))
  }
  beyond <- data[1:40, ]
  beyond[c("x", "z", "u")] <- 3 * beyond[c("x", "z", "u")] - 1
  for (new in list(data[1:200, ], beyond)) {
    x <- predict(fit, new, type = "lpmatrix")[, -1]
    expect_close(x %*% diag(signs), mgcv::PredictMat(theirs, new), tolerance, label)
    expect_close(x, mgcv::PredictMat(ours, new), tolerance, label)
  }
}

test_on_devices("Duchon splines are gam()'s", {
  d <- simulate_data(300)
  formulas <- c(
    y ~ s(x, bs = "ds"),
    y ~ s(x, bs = "ds", m = 1),
    y ~ s(x, bs = "ds", m = 3, k = 8),
    y ~ s(x, z, bs = "ds"),
    y ~ s(x, z, bs = "ds", m = c(1, 0.5), k = 20),
    y ~ s(x, z, bs = "ds", m = c(2, 0.5), k = 20),
    y ~ s(x, z, bs = "ds", m = c(3, 0), k = 20),
    y ~ s(x, z, u, bs = "ds", m = c(1, 1), k = 25),
    y ~ s(x, z, u, bs = "ds", m = c(3, -0.5), k = 25),
    y ~ s(x, z, bs = "ds", k = 12, fx = TRUE),
    y ~ te(x, z, bs = "ds"),
    y ~ te(x, z, u, d = c(2, 1), k = c(8, 4), bs = c("ds", "cr"), m = list(c(1, 0.5), NA))
  )
  for (formula in formulas) {
    expect_same_radial(formula, d)
  }
})

test_on_devices("Gaussian process smooths are gam()'s", {
  d <- simulate_data(300)
  settings <- list(
    NA,
    1,
    c(1, 0.3),
    2,
    c(2, 0.5, 1.5),
    c(2, 0.2, 2),
    c(-3, 0.1),
    c(4, 0.2),
    c(-5, 0.1)
  )
  for (m in settings) {
    expect_same_radial(eval(bquote(y ~ s(x, bs = "gp", m = .(m)))), d)
    expect_same_radial(eval(bquote(y ~ s(x, z, bs = "gp", m = .(m)))), d)
  }
  expect_same_radial(y ~ s(x, z, u, bs = "gp", k = 25), d)
  expect_same_radial(y ~ te(x, z, bs = "gp"), d)
  expect_same_radial(y ~ te(x, z, u, d = c(2, 1), k = c(8, 4), bs = c("gp", "ds")), d)
})

test_on_devices("thin-plate splines with shrinkage are gam()'s", {
  d <- simulate_data(300)
  for (formula in c(y ~ s(x, bs = "ts"), y ~ s(x, z, bs = "ts"), y ~ te(x, z, bs = "ts"))) {
    expect_same_radial(formula, d)
  }
})

test_on_devices("sampled and given knots are gam()'s, in its order", {
  d <- simulate_data(2100)
  d$z <- round(d$z, 1)
  xt <- list(max.knots = 100, seed = 7)
  for (bs in c("ds", "gp")) {
    expect_same_radial(y ~ s(x, bs = bs), d)
    expect_same_radial(y ~ s(x, bs = bs, xt = xt), d)
    expect_same_radial(y ~ s(z, u, bs = bs, k = 12, xt = xt), d)
    expect_same_radial(y ~ s(z, bs = bs, k = 11), d)
    expect_same_radial(y ~ s(x, u, bs = bs, k = 12), d, d[c(1:50, 1), c("x", "u")])
    expect_same_radial(y ~ s(x, bs = bs, k = 6), d, list(x = c(0.9, 0.1, 0.3, 0.5, 0.7, 0.8)))
  }
  expect_same_radial(y ~ s(x, bs = "gp", k = 6), d, list(x = c(0.9, 0.1, 0.3, 0.5)))
})

test_that("every radial function is exact, in sums and in tables, on every kernel", {
  d <- simulate_data(203)
  d$x[1] <- 0.5
  centres <- cbind(c(0.9, 0.1, 0.5, 0.5, 0.3), c(0.2, 0.9, d$z[1], 0.6, 0.1))
  coef <- matrix(sin(1:12), 6)
  cases <- list(
    list(correlation_function(c(1, 0.4, 1)), function(u) (1 - 1.5 * u + u^3 / 2) * (u < 1)),
    list(correlation_function(c(2, 0.4, 1)), function(u) exp(-u)),
    list(correlation_function(c(2, 0.4, 0.1)), function(u) exp(-u^0.1)),
    list(correlation_function(c(2, 0.01, 2)), function(u) exp(-u^2)),
    list(correlation_function(c(3, 0.01, 1)), function(u) (1 + u) * exp(-u)),
    # So short a range has no table.
    list(correlation_function(c(3, 0.001, 1)), function(u) (1 + u) * exp(-u)),
    list(correlation_function(c(4, 2, 1)), function(u) (1 + u + u^2 / 3) * exp(-u)),
    list(correlation_function(c(5, 0.1, 1)), function(u) (1 + u + 0.4 * u^2 + u^3 / 15) * exp(-u))
  )
  check <- function(case, term, session) {
    smooth <- list(term = term, dim = length(term), shift = numeric(length(term)))
    at <- centres[, seq_along(term), drop = FALSE]
    margins <- new_margins()
    add_margin(margins, radial_margin(smooth, new_rows(d, 1), at, case[[1]], 1, coef))
    engine <- open_engine(session, nrow(d), margins, no_response)
    found <- run_pass(engine, "predict", list(1L), coef = c(1, 2), keep = 1L)$outputs[[1]]
    r <- as.matrix(dist(rbind(at, as.matrix(d[term]))))[-(1:5), 1:5]
    weights <- coef %*% c(1, 2)
    expected <- cbind(case[[2]](r * case[[1]]$rate), 1) %*% weights
    # The terms cancel, so rounding is in proportion to them and not to their sum.
    expect_lt(max(abs(found - expected)), 4 * .Machine$double.eps * sum(abs(weights)))
  }
  on_every_kernel(function() {
    for (case in cases) {
      in_session(function(session) check(case, "x", session))
      in_session(function(session) check(case, c("x", "z"), session))
    }
  })
})

test_on_devices("fits with radial bases are gam()'s", {
  d <- simulate_data(500)
  expect_like_gam(fastgam(y ~ s(x, bs = "gp") + s(z, bs = "ds") + s(u, bs = "ts"), data = d))
  expect_like_gam(fastgam(y ~ s(x, z, bs = "gp") + s(u, bs = "gp", m = c(-4, 0.2)), data = d))
  expect_like_gam(fastgam(y ~ te(x, z, bs = c("gp", "ds")), data = d))
  d <- simulate_data(500, poisson())
  expect_like_gam(fastgam(y ~ s(x, z, bs = "ds", m = c(1, 0.5)), poisson(), d))
})

test_that("a kernel's eigenvectors are eigen()'s, and the same on any number of threads", {
  withr::local_seed(1)
  for (n in c(13, 64, 701)) {
    centres <- matrix(runif(2 * n), n)
    distances <- as.matrix(dist(centres))
    kernel <- ifelse(distances > 0, distances^2 * log(distances^2), 0)
    values <- eigen(kernel, symmetric = TRUE, only.values = TRUE)$values
    k <- min(n - 2, 100)
    found <- reduce_kernel(centres, polyharmonic(2), k, 1, 0.7)
    expect_close(diag(found$penalty), values[rank(-abs(values)) <= k], 1e-10)
    expect_close(kernel %*% found$vectors, found$vectors %*% found$penalty, 1e-8)
    expect_close(crossprod(found$vectors), diag(k), 1e-12)
    expect_identical(reduce_kernel(centres, polyharmonic(2), k, 2, 0.7), found)
  }
})

test_that("the diameter is the greatest distance", {
  withr::local_seed(1)
  circle <- cbind(cos(1:50), sin(1:50))
  for (points in list(cbind(rexp(50)), matrix(rcauchy(150), 50), circle, circle[1:2, ])) {
    expect_identical(diameter(points), max(dist(points)))
  }
})

test_that("unusable settings are errors, and adjusted ones are warnings", {
  d <- simulate_data(100)
  fit <- function(formula, ...) fastgam(formula, data = d, ...)
  for (m in list(0, 6, c(2, 1, 3), c(2, 1, 0), c(3, NA), "a")) {
    expect_error(fit(y ~ s(x, bs = "gp", m = m)), "correlation", class = "fastgam_error_term")
  }
  expect_error(fit(y ~ s(x, bs = "ds", m = 9)), class = "fastgam_error_limit")
  expect_error(fit(y ~ s(x, bs = "ts", m = c(2, 0))), "shrinks", class = "fastgam_error_term")
  expect_error(
    fit(y ~ s(x, bs = "gp", k = 3), knots = list(x = c(1, 1))),
    "coincide",
    class = "fastgam_error_term"
  )
  for (bs in c("ds", "gp")) {
    formula <- y ~ s(x, bs = bs)
    expect_error(fit(y ~ s(w, bs = bs)), "distinct", class = "fastgam_error_basis_size")
    expect_error(fit(formula, knots = list(x = 1:5)), "knots", class = "fastgam_error_basis_size")
    expect_warning(fit(formula, knots = list(x = 1:101)), class = "fastgam_warning_knots")
    expect_warning(fit(y ~ s(x, bs = bs, k = 2)), class = "fastgam_warning_basis_size")
  }
  for (m in list(c(1, 0), c(2, 3), c(3, -2), c(1, -2))) {
    expect_warning(
      ours <- fit(y ~ s(x, z, bs = "ds", m = m)),
      "nearest",
      class = "fastgam_warning_term"
    )
    theirs <- suppressWarnings(mgcv::smoothCon(s(x, z, bs = "ds", m = m), d))
    expect_identical(ours$smooth[[1]]$p.order, theirs[[1]]$p.order)
  }
})
