test_on_devices("shards give the in-memory fit, kept or streamed", {
  split <- awkward_shards(simulate_data(3000, binomial()))
  for (settings in list(fastgam_control(), streaming(), fastgam_control(memory_mb = 0.2))) {
    fit <- expect_shards_agree(
      split,
      y ~ f + g + s(x) + s(z, bs = "cr"),
      binomial(),
      settings = settings
    )
    expect_s3_class(fit, "fastgam_rowless")
    expect_identical(fit$approximated, character())
  }
})

test_that("every kind of term agrees at fixed smoothing parameters", {
  d <- simulate_data(1500)
  d$flag <- d$u > 0.3
  d$day <- as.Date("2020-01-01") + round(300 * d$v)
  d$lat <- 120 * d$x - 60
  d$lon <- 300 * d$z - 150
  d$m <- cbind(d$x, d$z, d$v)
  d$l <- cbind(d$u, 1, d$w)
  split <- awkward_shards(d)
  neighbours <- lapply(stats::setNames(1:9, letters[1:9]), function(i) {
    setdiff(c(i - 1, i + 1), c(0, 10))
  })
  formulas <- list(
    y ~ f * x + flag + day + m,
    y ~ 0 + s(x, bs = "ps") + s(z, bs = "cc") + s(u, bs = "ts") + s(v, bs = "gp", k = 8),
    y ~ s(x, z, k = 20) + s(day, k = 5),
    y ~ te(x, z) + s(g, bs = "re"),
    y ~ s(x) + s(z) + ti(x, z),
    y ~ s(x) + te(x, z),
    y ~ t2(x, z),
    y ~ f + s(x, by = f) + s(z, by = u) + s(v, by = flag),
    y ~ s(x, f, bs = "fs", xt = "cr", k = 5),
    y ~ s(x, id = 1) + s(z, id = 1),
    y ~ s(m, by = l, k = 6),
    y ~ s(g, bs = "mrf", xt = list(nb = neighbours), k = 5),
    y ~ s(x, bs = "ad", k = 15, m = 3, xt = list(bs = "cr")),
    y ~ s(lat, lon, bs = "sphere", k = 20),
    y ~ s(lat, lon, bs = "sos", k = 15)
  )
  for (formula in formulas) {
    sp <- fastgam(formula, data = split$whole)$sp
    expect_shards_agree(split, formula, sp = if (length(sp) > 0) rep(0.5, length(sp)))
  }
})

test_that("the families and criteria agree", {
  d <- simulate_data(1500, poisson())
  d$size <- d$y + 0.5 + d$u
  d$share <- d$size / (d$size + 2)
  d$grade <- pmin(d$y, 2) + 1
  d$w[1:20] <- 0
  split <- awkward_shards(d)
  agree <- function(...) eval.parent(substitute(expect_shards_agree(split, ..., tolerance = 1e-6)))
  renamed <- function(link) structure(replace(make.link(link), "name", "own"), class = "link-glm")
  agree(y ~ s(x) + offset(o), poisson(), weights = w, method = "GCV.Cp")
  agree(y ~ s(x), nb(), offset = o)
  agree(y ~ s(x), tw(), method = "ML")
  agree(y ~ s(x), quasipoisson("sqrt"))
  agree(size ~ s(x), Gamma("log"), weights = w)
  agree(size ~ s(x), gaussian("log"), scale = 2, weights = w + 1)
  agree(size ~ s(x), scat())
  agree(share ~ s(x) + offset(o), betar())
  agree(grade ~ s(x), ocat(R = 3))
  agree(cbind(y, w) ~ s(x), binomial("probit"), weights = u)
  agree(f ~ s(x), binomial())
  agree(size ~ s(x), Gamma(renamed("log")), weights = w + 1)
  agree(size ~ s(x), gaussian(renamed("identity")), weights = w + 1)
  agree(y ~ s(x), mgcv::ziP())
  counts <- custom_family(
    "counts",
    ~ y * eta - exp(eta),
    ~ exp(eta),
    saturated = ~ y * log(y + 1e-300) - y
  )
  agree(y ~ s(x) + offset(o), counts)
})

test_that("several linear predictors and the cubature covariance agree", {
  d <- simulate_data(2000)
  d$kind <- findInterval(d$y, c(-0.5, 0.3))
  d$score <- withr::with_seed(2, rnorm(2000))
  d$case <- as.numeric(d$y + d$score > 0)
  split <- awkward_shards(d)
  expect_shards_agree(split, list(y ~ s(x) + offset(o), ~ s(z, k = 5)), gaulss(), tolerance = 1e-6)
  expect_shards_agree(split, list(exp(y) ~ s(x), ~f), gammals(), weights = w, tolerance = 1e-6)
  expect_shards_agree(split, list(kind ~ s(x), ~ s(z)), multinom(K = 2), tolerance = 1e-6)
  expect_shards_agree(
    split,
    list(case ~ s(x), ~f),
    marginal_slope(~score, deviation = 3),
    tolerance = 1e-6
  )
  fits <- lapply(split, function(data) {
    fastgam(case ~ s(x), binomial(), data, covariance = "cubature")
  })
  expect_close(fits$shards$Vc, fits$whole$Vc, 1e-6)
})

test_that("terms with many levels, and a prior mean, agree", {
  d <- simulate_data(3000, poisson())
  d$g <- factor(sprintf("site %03d", rep_len(1:150, 3000)))
  d$y <- d$y + as.integer(d$g) %% 3
  split <- awkward_shards(d)
  fit <- expect_shards_agree(split, y ~ s(x) + s(g, bs = "re") + s(g, z, bs = "re"), poisson())
  withr::with_pdf(NULL, expect_length(plot(fit, pages = 1), 3))
  expect_equal(
    summary(fit)$s.table,
    summary(fastgam(formula(fit), poisson(), d))$s.table,
    tolerance = 1e-5
  )
  expect_shards_agree(split, y ~ f + s(x, g, bs = "fs", k = 4, xt = "cr"), sp = c(1, 1, 1))
  expect_shards_agree(split, y ~ s(x), prior_mean = c("s(x).1" = 0.5))
})

test_that("transformations, missing values and subsets are settled over all the shards", {
  d <- simulate_data(2000)
  d$text <- as.character(d$g)
  d$x[c(5, 900)] <- NA
  d$u[d$g == "a"] <- NA
  split <- awkward_shards(d)
  split$shards[[1]]$u <- NA
  fit <- expect_shards_agree(
    split,
    y ~ poly(z, 3) + splines::ns(v, df = 4) + scale(o) + factor(5 * w) + s(sqrt(x)) + u + text,
    weights = z / mean(z),
    subset = f != "c"
  )
  expect_identical(fit$xlevels[["factor(5 * w)"]], c("5", "10", "15"))
  expect_shards_agree(
    split,
    y ~ relevel(factor(text), "i") + cut(z, c(0, 0.4, 0.7, 1)) + as.numeric(g):v
  )
  expect_shards_agree(split, y ~ I(z - mean(z)) + I(v > median(v)) + interaction(f, w > 1))
  expect_shards_agree(
    lapply(split, function(x) if (is.data.frame(x)) x[c("y", "z")] else list(d[c("y", "z")])),
    y ~ .
  )

  breaks <- c(0, 0.4, 0.7, 1)
  halved <- function(x) x / 2
  formula <- y ~ s(halved(x)) + cut(z, breaks)
  deviances <- lapply(split, function(data) deviance(fastgam(formula, data = data)))
  expect_equal(deviances$shards, deviances$whole)
  expect_identical(environment(formula), environment())

  refused <- function(formula, ..., class = "fastgam_error_unsupported") {
    expect_error(fastgam(formula, data = split$shards, ...), class = class)
  }
  refused(y ~ rank(z))
  refused(y ~ cut(z, 3))
  refused(y ~ as.numeric(factor(text)))
  refused(y ~ ave(z, f))
  refused(y ~ x, na.action = na.fail, class = "fastgam_error_missing")
  refused(y ~ x, na.action = na.pass, class = "fastgam_error_missing")
  outside <- d$z
  refused(y ~ outside, class = "fastgam_error_data")
  expect_error(fastgam(y ~ z, data = split$shards, subset = 1:50), "must come from the columns")
})

test_that("levels come in an order that does not depend on the shards", {
  shard <- function(g) data.frame(y = seq_along(g)^2, g = g)
  levels_of <- function(...) fastgam(y ~ g, data = lapply(list(...), shard))$xlevels$g
  expect_identical(levels_of(c("c", "b", "c"), c("a", "b")), c("a", "b", "c"))
  expect_identical(levels_of(factor(c(10, 10, 30)), factor(c(2, 10))), c("2", "10", "30"))
  sizes <- c("small", "medium", "large")
  expect_identical(levels_of(factor(sizes[c(3, 3)]), factor(sizes, sizes)), sizes)
  expect_error(
    levels_of(ordered(sizes[c(1, 1)]), ordered(sizes[c(3, 3)])),
    "order of `g`",
    class = "fastgam_error_shard"
  )
})

test_that("large data take the in-memory subsample, and sketched knots ignore the sharding", {
  d <- simulate_data(150000, binomial())
  d$tied <- round(d$z, 3)
  split <- awkward_shards(d)
  expect_shards_agree(split, y ~ s(x) + poly(u, 2), binomial(), settings = fastgam_control())
  fit <- expect_shards_agree(split, y ~ s(tied) + s(x, bs = "ps"), binomial(), sp = c(1, 1))
  expect_identical(fit$approximated, character())

  formula <- y ~ s(x) + s(z, bs = "cr") + poly(u, 2)
  first <- fastgam(formula, binomial(), split$shards, control = streaming())
  expect_setequal(first$approximated, c("s(x)", "s(z)", "poly(u, 2)"))
  expect_identical(range(first$smooth[[2]]$xp), range(d$z))
  expect_identical(first$var.summary$x[-2], range(d$x))
  second <- fastgam(
    formula,
    binomial(),
    list(split$whole),
    control = fastgam_control(memory_mb = 3)
  )
  expect_same_fit(first, second, d[1:1000, ])
  shuffled <- fastgam(formula, binomial(), split(d, d$f), control = streaming())
  expect_identical(shuffled$smooth[[2]]$xp, first$smooth[[2]]$xp)
  exact <- predict(fastgam(formula, binomial(), d), d[1:1000, ], se.fit = TRUE)
  expect_lt(max(abs(predict(first, d[1:1000, ]) - exact$fit) / exact$se.fit), 0.5)
})

test_that("the parts' shares of a subsample make up the whole of it", {
  withr::local_seed(1)
  for (stride in c(3, 7, 32)) {
    ends <- c(0, sort(sample(5000, 40)), 5003)
    shares <- Map(
      function(first, count) .Call(ffi_sample_share, 5003, stride, first, count),
      ends[-42],
      diff(ends)
    )
    rows <- Map(function(share, first) share$rows + first, shares, ends[-42])
    expect_identical(unlist(rows), .Call(ffi_sample_rows, 5003, stride))
    expect_equal(vapply(shares, function(share) share$before, 0), cumsum(c(0, lengths(rows)))[-42])
  }
})

test_that("a faulty shard is an error that names it", {
  d <- simulate_data(300)
  fails <- function(second, message, class = "fastgam_error_shard", ...) {
    expect_error(fastgam(y ~ s(x) + f, data = list(d, second, d), ...), message, class = class)
  }
  fails(
    transform(d, x = as.character(x)),
    "`x` is text or a factor in shard 2, but numeric in shard 1"
  )
  fails(d[c("y", "x")], "`f` is in shard 1, but not in shard 2")
  fails(function() stop("the disk is gone"), "Could not read shard 2: the disk is gone")
  fails(function() NULL, "shard 2 returned a NULL")
  fails("part-2.csv", "shard 2 is a character")
  fails(
    transform(d, x = x / (x > 0.1)),
    "infinite.*shard",
    "fastgam_error_data",
    control = streaming()
  )
  absent <- file.path(tempdir(), "absent")
  fails(d, "could not be written", "fastgam_error_scratch", control = streaming(scratch = absent))
  fails(d, "keep_data", "fastgam_error_argument", control = fastgam_control(keep_data = TRUE))
  expect_error(fastgam(y ~ x, data = list(d[0, ])), "2 complete rows", class = "fastgam_error_data")
  expect_error(fastgam(y ~ x, data = list(d), subset = x > 2), "2 complete rows")
  expect_error(fastgam(y ~ x, data = d, cluster = 2), class = "fastgam_error_argument")
})

test_that("each shard is read once, and scratch files leave no trace", {
  d <- simulate_data(2000)
  reads <- 0
  shard <- function() {
    reads <<- reads + 1
    d
  }
  folder <- withr::local_tempdir()
  fastgam(y ~ s(x), data = list(shard, shard), control = streaming(scratch = folder))
  expect_identical(reads, 2)
  expect_length(list.files(folder, all.files = TRUE, no.. = TRUE), 0)
  skip_if_not(file.exists("/proc/self/maps"))
  expect_false(any(grepl(folder, readLines("/proc/self/maps"), fixed = TRUE)))
})

test_that("predictions for shards are those for their rows, returned or by batches", {
  d <- simulate_data(600)
  fit <- fastgam(y ~ f + s(x) + offset(o), data = d)
  d$x[c(3, 400)] <- NA
  d$id <- seq_len(600)
  shards <- list(d[1:100, ], d[0, ], function() d[101:600, ])
  for (type in c("link", "terms", "lpmatrix")) {
    expect_equal(predict(fit, shards, type, se.fit = TRUE), predict(fit, d, type, se.fit = TRUE))
  }
  expect_equal(predict(fit, shards, na.action = na.omit), predict(fit, d, na.action = na.omit))
  batches <- list()
  keep <- function(batch) batches <<- c(batches, list(batch))
  expect_equal(
    predict(fit, shards, se.fit = TRUE, na.action = na.omit, sink = keep, columns = "id"),
    600
  )
  expected <- lapply(predict(fit, d, se.fit = TRUE, na.action = na.omit), unname)
  expect_equal(do.call(rbind, batches), data.frame(id = d$id[-c(3, 400)], expected))
  expect_error(
    predict(fit, list(d, transform(d, f = "new"))),
    "new.*shard 2",
    class = "fastgam_error_newdata"
  )
})
