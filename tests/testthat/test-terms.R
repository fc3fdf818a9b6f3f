# Beyond the fit: the tables, the AIC and the corrected covariance. Bases may differ in sign.
expect_all_like_gam <- function(
  fit,
  reference = reference_fit(fit, parent.frame()),
  tolerance = 1e-3
) {
  force(reference)
  label <- deparse1(fit$formula)
  expect_like_gam(fit, reference, tolerance)
  testthat::expect_lt(abs(AIC(fit) - AIC(reference)), 0.02, label = label)
  expect_close(summary(fit)$p.table[, 1:2], summary(reference)$p.table[, 1:2], tolerance, label)
  expect_close(
    summary(fit)$s.table[, 1:3],
    summary(reference)$s.table[, 1:3],
    10 * tolerance,
    label
  )
  ours <- predict(fit, type = "terms", se.fit = TRUE)
  theirs <- predict(reference, type = "terms", se.fit = TRUE)
  expect_close(ours$fit, theirs$fit, tolerance, label)
  expect_close(ours$se.fit, theirs$se.fit, tolerance, label)
  expect_close(
    predict(fit, type = "lpmatrix"),
    mgcv::predict.gam(fit, type = "lpmatrix"),
    1e-7,
    label
  )
}

varied_data <- function(n, family, seed = 1) {
  d <- simulate_data(n, family, seed)
  d$rank <- factor(d$f, ordered = TRUE)
  d$lat <- 160 * d$x - 80
  d$lon <- 360 * d$z - 180
  d
}

term_formulas <- c(
  y ~ s(x, bs = "cs") + s(z, bs = "bs") + s(v, bs = "cp"),
  y ~ s(x, bs = "bs", m = c(3, 2, 1)) + s(v, bs = "cp", m = 1),
  y ~ s(x, bs = "cr") + s(z, bs = "cr") + ti(x, z, k = 4),
  y ~ ti(x, z, mc = c(TRUE, FALSE), k = 4),
  y ~ t2(x, z, k = 4),
  y ~ t2(x, z, k = 4, full = TRUE, bs = "ps"),
  y ~ f + s(x, by = f),
  y ~ rank + s(x) + s(x, by = rank, k = 5),
  y ~ s(x, by = u) + te(z, v, by = w, k = 4),
  y ~ f + s(x, by = f, id = 1) + s(z, id = 2) + s(u, id = 2),
  y ~ s(x, pc = 0.3),
  y ~ s(x) + te(z, u, k = 4, pc = c(0.5, 0.2)),
  y ~ s(x, k = 6, fx = TRUE) + te(z, u, k = 4, fx = c(TRUE, FALSE)),
  y ~ s(x) + s(g, bs = "re") + s(f, u, bs = "re"),
  y ~ te(x, f, bs = c("cr", "re")),
  y ~ s(x, f, bs = "sz", k = 6) + s(x),
  y ~ s(x, bs = "ad", k = 20, m = 3),
  y ~ s(x, z, bs = "ad", k = 6, m = 3),
  y ~ s(x) + s(z) + te(x, z, k = 4),
  y ~ s(x) + s(x, z, k = 20),
  y ~ s(lat, lon, bs = "sos", k = 25)
)

for (formula in term_formulas) {
  test_on_devices(paste("gam() agrees on", deparse1(formula)), {
    skip_if_mgcv_lacks(formula)
    d <- varied_data(600, poisson())
    fit <- fastgam(formula, poisson(), d)
    expect_all_like_gam(fit)
    # gam() does not move a t2() term's Vc to the constraint under which it reports the term.
    if (!grepl("t2", deparse1(formula))) {
      expect_close(
        predict(fit, se.fit = TRUE, unconditional = TRUE)$se.fit,
        predict(reference_fit(fit), se.fit = TRUE, unconditional = TRUE)$se.fit,
        0.01
      )
    }
  })
}

test_on_devices("a fixed sp means what it means in gam() when t2() leaves products out", {
  d <- varied_data(300, gaussian())
  expect_like_gam(
    fastgam(y ~ t2(x, z, k = 4, ord = 1), data = d, sp = c(0.1, 0.3)),
    tolerance = 1e-7
  )
})

test_on_devices("a factor smooth on a cubic basis is gam()'s", {
  d <- varied_data(600, gaussian())
  expect_like_gam(
    fastgam(y ~ s(x, g, bs = "fs", k = 5, xt = list(bs = "cr")), data = d),
    tolerance = 1e-3
  )
})

test_on_devices("a thin-plate factor smooth is as near gam() as gam() is to itself", {
  d <- varied_data(600, gaussian())
  formula <- y ~ s(x, g, bs = "fs", k = 5)
  # Rounding decides how the null space is split between penalties, and so does the rows' order.
  fits <- vapply(
    1:4,
    function(seed) {
      shuffled <- withr::with_seed(seed, d[sample(600), ])
      c(predict(mgcv::gam(formula, data = shuffled, method = "REML"), d))
    },
    numeric(600)
  )
  spread <- max(apply(fits, 1, function(row) diff(range(row))))
  expect_lt(max(abs(fitted(fastgam(formula, data = d)) - rowMeans(fits))), 3 * spread + 1e-3)
})

test_on_devices("Markov random fields are gam()'s, whole or truncated", {
  d <- varied_data(500, poisson())
  chain <- setNames(lapply(1:10, function(i) intersect(i + c(-1, 1), 1:10)), letters[1:10])
  regions <- list(g = factor(letters[1:10]))
  for (k in c(-1, 6)) {
    fit <- fastgam(
      y ~ s(x) + s(g, bs = "mrf", k = k, xt = list(nb = chain)),
      poisson(),
      d,
      knots = regions
    )
    expect_like_gam(fit, tolerance = 1e-3)
  }
  expect_true(is.finite(predict(fit, data.frame(x = 0.5, g = "j"))))
  expect_error(predict(fit, data.frame(x = 0.5, g = "k")), "`k`", class = "fastgam_error_newdata")
})

test_on_devices("matrix arguments are summed as in gam()", {
  d <- varied_data(400, gaussian())
  withr::local_seed(1)
  d$at <- matrix(1:12 / 12, 400, 12, byrow = TRUE)
  d$level <- matrix(rnorm(4800), 400)
  d$lagged <- matrix(runif(4800), 400)
  d$y <- d$y + rowSums(d$level * sin(5 * d$at) + d$at * cos(6 * d$lagged))
  for (formula in c(
    y ~ s(at, by = level),
    y ~ s(x) + s(lagged, bs = "cr"),
    y ~ te(lagged, at, k = 4)
  )) {
    fit <- fastgam(formula, data = d)
    expect_all_like_gam(fit)
    expect_close(predict(fit, d[3:4, ]), fitted(fit)[3:4], 1e-10)
  }
  expect_error(fastgam(y ~ s(x, by = level), data = d), "matrix", class = "fastgam_error_term")
  expect_error(fastgam(y ~ te(x, at), data = d), "one shape", class = "fastgam_error_term")
})

test_on_devices("parametric terms can be penalised", {
  d <- varied_data(400, poisson())
  d$block <- outer(d$z, 1:6, function(z, j) cos(pi * j * z))
  penalties <- list(g = list(diag(8)), block = list(crossprod(diff(diag(6))), diag(1:6)))
  fit <- fastgam(y ~ u + block + f + g + s(x), poisson(), d, paraPen = penalties)
  expect_all_like_gam(fit)
  expect_error(
    fastgam(y ~ g, poisson(), d, paraPen = list(g = list(diag(3)))),
    "8 by 8",
    class = "fastgam_error_argument"
  )
  expect_error(
    fastgam(y ~ g, poisson(), d, paraPen = list(h = list(diag(8)))),
    "`g`",
    class = "fastgam_error_argument"
  )
})

test_on_devices("text and logical columns serve as factors", {
  d <- varied_data(400, gaussian())
  d$high <- factor(d$u > 0.3)
  clean <- fastgam(y ~ high + s(x, by = high) + s(g, bs = "re") + s(z, by = f), data = d)
  d <- transform(d, high = u > 0.3, g = as.character(g), f = as.character(f))
  fit <- fastgam(y ~ high + s(x, by = high) + s(g, bs = "re") + s(z, by = f), data = d)
  expect_identical(coef(fit), coef(clean))
  expect_equal(predict(fit, d[1:3, ]), predict(clean)[1:3])
  expect_error(predict(fit, transform(d, f = "new")), "`new`", class = "fastgam_error_newdata")
})

test_on_devices("a new or excluded level of a random effect contributes nothing", {
  d <- varied_data(300, gaussian())
  fit <- fastgam(y ~ s(x) + s(g, bs = "re"), data = d)
  population <- predict(fit, data.frame(x = 0.4), exclude = "s(g)")
  expect_warning(
    new <- predict(fit, data.frame(x = 0.4, g = "new")),
    class = "fastgam_warning_levels"
  )
  expect_equal(new, population)
})

test_on_devices("another package's basis works, alone and as a margin", {
  methods <- list(
    smooth.construct = function(object, data, knots) {
      class(object) <- "waves.smooth"
      object$X <- Predict.matrix(object, data)
      utils::modifyList(
        object,
        list(S = list(diag((0:4)^2)), rank = 4, null.space.dim = 1, df = 5, bs.dim = 5)
      )
    },
    Predict.matrix = function(object, data) cos(pi * outer(data[[object$term]], 0:4))
  )
  registerS3method("smooth.construct", "waves.smooth.spec", methods[[1]], asNamespace("mgcv"))
  registerS3method("Predict.matrix", "waves.smooth", methods[[2]], asNamespace("mgcv"))
  d <- varied_data(400, gaussian())
  expect_all_like_gam(fastgam(y ~ s(x, bs = "waves") + te(z, u, bs = c("waves", "cr")), data = d))
})

test_that("a call written for bam() runs", {
  d <- varied_data(200, gaussian())
  fit <- fastgam(y ~ s(x), data = d, method = "fREML", discrete = TRUE, nthreads = 1)
  expect_identical(coef(fit), coef(fastgam(y ~ s(x), data = d)))
})

test_that("the usual constraint is absorbed as mgcv absorbs it", {
  d <- simulate_data(300)
  formulas <- list(
    y ~ s(x) + s(z, bs = "cr") + s(u, bs = "ps") + s(v, bs = "cc"),
    y ~ s(x, bs = "ts") + s(z, bs = "ad", k = 15) + s(u, bs = "gp") + s(v, k = 3),
    y ~ te(x, z, fx = c(TRUE, FALSE)) + s(u, v, bs = "ds"),
    y ~ te(x, z, fx = TRUE) + t2(u, v)
  )
  for (formula in formulas) {
    smooths <- function() fastgam(formula, data = d)$smooth
    theirs <- with_replaced("is_plainly_centred", function(...) FALSE, smooths())
    expect_equal(smooths(), theirs, tolerance = 1e-12)
  }
})
