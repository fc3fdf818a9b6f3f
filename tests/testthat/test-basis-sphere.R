test_on_devices("sos splines are gam()'s", {
  d <- simulate_globe(300)
  for (m in c(NA, -2:4)) {
    formula <- eval(bquote(y ~ s(lat, lon, bs = "sos", k = 20, m = .(m))))
    fit <- fastgam(formula, data = d)
    reference <- reference_fit(fit)
    expect_like_gam(fit, reference)
    expect_close(fit$sp, reference$sp, 1e-3)
    expect_setequal(c(names(fit$smooth[[1]]), "vn"), names(reference$smooth[[1]]))
    # mgcv's arc cosine loses half the digits at a knot.
    expect_close(predict(fit, type = "lpmatrix")[, -1], mgcv::PredictMat(fit$smooth[[1]], d), 1e-5)
  }
})

test_on_devices("sos splines take gam()'s sample of knots, or the user's", {
  d <- simulate_globe(400)
  fit <- fastgam(y ~ s(lat, lon, bs = "sos", k = 20, xt = list(max.knots = 90)), data = d)
  reference <- reference_fit(fit)
  expect_identical(fit$smooth[[1]]$knt, reference$smooth[[1]]$knt)
  expect_like_gam(fit, reference)
  expect_like_gam(fastgam(y ~ s(lat, lon, bs = "sos", k = 20), data = d, knots = d[1:20, 1:2]))
})

for (name in names(core_families)) {
  test_on_devices(paste("gam() agrees on a sphere term with the family", name), {
    family <- core_families[[name]]
    d <- simulate_globe(600, family)
    expect_like_gam(fastgam(y ~ s(lat, lon, bs = "sphere", k = 30), family, d))
  })
}

sphere_formulas <- c(
  y ~ s(lat, lon, bs = "sphere", k = 40, m = 4),
  y ~ s(lat, lon, bs = "sphere", k = 24, m = 1, xt = list(lmax = 4)) + s(x),
  y ~ s(lat, lon, bs = "sphere", k = 19, m = 3, xt = list(kernel = "pseudo", lmax = Inf)),
  y ~ f + s(lat, lon, bs = "sphere", k = 20, by = f),
  y ~ f + s(lat, lon, bs = "sphere", k = 20, by = f, id = 1),
  y ~ s(lat, lon, bs = "sphere", k = 20, by = x),
  y ~ s(lat, lon, bs = "sphere", k = 20, fx = TRUE) + s(x),
  y ~ s(lat, lon, bs = "sphere", k = 20, pc = c(10, 20)),
  y ~ te(lat, lon, x, d = c(2, 1), bs = c("sphere", "cr"), k = c(18, 4)),
  y ~ te(x, lat, lon, d = c(1, 2), bs = c("cr", "sos"), k = c(4, 18)),
  y ~ s(lat, lon, bs = "sphere", k = 20) +
    ti(lat, lon, x, d = c(2, 1), bs = c("sphere", "cr"), k = c(15, 4))
)

for (formula in sphere_formulas) {
  test_on_devices(paste("gam() agrees on", deparse1(formula)), {
    d <- simulate_globe(600)
    expect_like_gam(fastgam(formula, data = d))
  })
}

test_on_devices("with the same knots, the untruncated term is the sos spline", {
  d <- simulate_globe(400)
  knots <- as.data.frame(sphere_centers(d[1:2], 30))
  fit <- fastgam(y ~ s(lat, lon, bs = "sphere", xt = list(lmax = Inf)), data = d, knots = knots)
  sos <- fastgam(y ~ s(lat, lon, bs = "sos", k = 30), data = d, knots = knots)
  expect_close(fitted(fit), fitted(reference_fit(sos)), 1e-5)
})

test_on_devices("a term is a QR solve with sphere_basis(), on the globe or a small region", {
  d <- simulate_globe(1500)
  for (shrink in c(1, 20, 1000)) {
    small <- transform(d, lat = 40 * (shrink > 1) + lat / shrink, lon = lon / shrink)
    fit <- fastgam(y ~ s(lat, lon, bs = "sphere", k = 100), data = small)
    smooth <- fit$smooth[[1]]
    expect_identical(smooth$df, 99L)
    basis <- sphere_basis(small[1:2], smooth$centers, lmax = smooth$lmax)
    augmented <- rbind(cbind(1, basis$X), cbind(0, chol(fit$sp * basis$S)))
    coef <- qr.solve(augmented, c(d$y, numeric(99)), tol = 1e-15)
    expect_close(fitted(fit), cbind(1, basis$X) %*% coef, 1e-7)
  }
})

test_that("every kernel and device gives the same fit, kept or not", {
  d <- simulate_globe(1001, poisson())
  for (k in 22:25) {
    formula <- eval(bquote(y ~ s(lat, lon, bs = "sphere", k = .(k)) + s(x, k = 5)))
    expected <- fitted(fastgam(formula, poisson(), d, sp = c(0.01, 1), device = "cpu"))
    on_every_kernel(function() {
      control <- fastgam_control(cache_mb = if (k %% 2) 0 else 100)
      fit <- fastgam(formula, poisson(), d, sp = c(0.01, 1), control = control)
      expect_close(fitted(fit), expected, 1e-9)
    })
  }
})

test_on_devices("neither the range of the longitudes nor their units matter, even on a grid", {
  d <- expand.grid(lat = seq(-90, 90, 10), lon = seq(-180, 179, 7.2))
  d$y <- withr::with_seed(1, stats::rnorm(nrow(d), cospi(d$lat / 180) * sinpi(d$lon / 180), 0.3))
  expected <- fitted(fastgam(y ~ s(lat, lon, bs = "sphere"), data = d))
  east <- fastgam(y ~ s(lat, lon, bs = "sphere"), data = transform(d, lon = lon %% 360))
  expect_close(fitted(east), expected, 1e-9)
  expect_close(predict(east, d), expected, 1e-9)
  d[1:2] <- d[1:2] * pi / 180
  fit <- fastgam(y ~ s(lat, lon, bs = "sphere", xt = list(radians = TRUE)), data = d)
  expect_close(fitted(fit), expected, 1e-9)
})

test_that("bam() takes the basis", {
  d <- simulate_globe(1000)
  knots <- as.data.frame(sphere_centers(d[1:2], 30))
  formula <- y ~ s(lat, lon, bs = "sphere", k = 30)
  expected <- fitted(fastgam(formula, data = d))
  expect_close(fitted(mgcv::bam(formula, data = d, knots = knots)), expected, 1e-4)
  expect_close(fitted(mgcv::bam(formula, data = d, knots = knots, discrete = TRUE)), expected, 1e-4)
})

test_that("the default lmax keeps full rank, and a poor one is reported", {
  construct <- function(spec, data) mgcv::smoothCon(spec, data)[[1]]
  smooth <- construct(s(lat, lon, bs = "sphere", k = 700), simulate_globe(900))
  expect_gt(smooth$lmax, 50)
  expect_equal(smooth$rank, 699)
  expect_equal(construct(s(lat, long, bs = "sphere", k = 200), quakes)$rank, 199)
  expect_warning(fastgam(depth ~ s(lat, long, bs = "sphere", k = 2), data = quakes), "raised to 3")
  expect_warning(
    fit <- fastgam(
      depth ~ s(lat, long, bs = "sphere", k = 150, xt = list(lmax = 20)),
      data = quakes
    ),
    "was lowered from 150",
    class = "fastgam_warning_basis_size"
  )
  expect_close(fitted(fit), fitted(reference_fit(fit)), 1e-3)
})

test_that("terms on the sphere refuse bad input, naming the cause", {
  d <- simulate_globe(100)
  refuses <- function(formula, message, data = d) {
    expect_error(fastgam(formula, data = data), message, class = "fastgam_error")
  }
  refuses(y ~ s(lon, lat, bs = "sphere"), "between -90 and 90.*swapped")
  refuses(y ~ s(lon, lat, bs = "sos"), "between -90 and 90.*swapped")
  refuses(y ~ s(lon, lat, bs = "sphere"), "swapped", transform(d, lon = lon / 4))
  refuses(y ~ s(lat, lon, bs = "sphere", xt = list(radians = TRUE)), "in degrees")
  refuses(y ~ s(lat, lon, bs = "sphere"), "finite", transform(d, lon = replace(lon, 3, Inf)))
  refuses(y ~ s(lat, bs = "sphere"), "two variables")
  refuses(y ~ s(lat, f, bs = "sphere"), "numeric")
  refuses(y ~ s(lat, lon, bs = "sphere"), "only 20 distinct", d[rep(1:20, 5), ])
  refuses(y ~ s(lat, lon, bs = "sphere", k = 37, xt = list(lmax = 5)), "= 36")
  refuses(y ~ s(lat, lon, bs = "sphere", m = 5), "`m`")
  refuses(y ~ s(lat, lon, bs = "sphere", xt = list(centres = 1)), "`centers`")
  refuses(y ~ s(lat, lon, bs = "sphere", xt = list(centers = d[c(1:9, 4), 1:2])), "4 and 10")
  refuses(y ~ s(lat, lon, bs = "sphere", k = 5, xt = list(centers = d[1:9, 1:2])), "9 centres")

  fit <- fastgam(y ~ s(lat, lon, bs = "sphere", k = 10), data = d)
  expect_error(predict(fit, data.frame(lat = 120, lon = 0)), "swapped")
  expect_identical(is.na(unname(predict(fit, data.frame(lat = c(NA, 1), lon = 0)))), c(TRUE, FALSE))
})

test_that("plot() maps the term, over the globe or across the date line", {
  withr::local_pdf(NULL)
  d <- simulate_globe(400)
  fit <- fastgam(y ~ f + s(lat, lon, bs = "sphere", k = 20, by = f) + s(x), data = d)
  map <- plot(fit, pages = 1, n2 = 10)[[2]]
  expect_identical(c(map$xlim, map$ylim), c(-180, 180, -90, 90))
  grid <- expand.grid(lon = map$x, lat = map$y, f = "b", x = 0)
  expect_close(map$fit, predict(fit, grid, type = "terms")[, "s(lat,lon):fb"], 1e-10)

  west <- transform(quakes, long = (long + 180) %% 360 - 180)
  fit <- fastgam(depth ~ s(lat, long, bs = "sphere", k = 20), data = west)
  map <- plot(fit, scheme = 1, n2 = 10)[[1]]
  expect_equal(map$xlim, range(quakes$long), tolerance = 0.01)
  expect_true(anyNA(map$fit))
  expect_false(anyNA(plot(fit, too.far = 0, n2 = 10, cex.axis = 0.7)[[1]]$fit))
})
