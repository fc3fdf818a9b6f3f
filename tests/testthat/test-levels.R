level_formulas <- list(
  y ~ f + s(x) + s(id, bs = "re"),
  y ~ s(id, bs = "re") + s(x, bs = "cr") + s(id, z, bs = "re") + s(g, bs = "re"),
  y ~ s(x) + s(x, id, bs = "fs", k = 4, xt = "ps"),
  y ~ s(u) + s(id, x, bs = "fs", k = 5, xt = list(bs = "cr")) + s(z, id, bs = "re"),
  y ~ s(x) + s(f, id, bs = "re") + s(id, by = z, bs = "re"),
  y ~ s(x) + s(id, f, bs = "re") + offset(o),
  y ~ f + s(id, by = f, bs = "re") + te(x, u),
  y ~ s(id, bs = "fs") + t2(x, u) + f,
  y ~ s(id, bs = "re") - 1
)

test_on_devices("eliminated terms give gam()'s fit and its smooths", {
  d <- simulate_subjects(900, 14)
  for (formula in level_formulas) {
    fit <- fastgam(formula, data = d, control = eliminating(dense = TRUE))
    reference <- reference_fit(fit)
    expect_identical(fit$eliminated$name, "id")
    expect_like_gam(fit, reference)
    # The signs of gam()'s eigenvectors are arbitrary.
    dense <- dense_fit(fit)
    for (field in c("coefficients", "Vp", "Ve", "F", "edf", "edf1", "cmX", "db.drho")) {
      expect_close(fit[[field]], dense[[field]], 1e-4, field)
    }
    expect_null(dense$eliminated)
    expect_equal(fit$smooth, dense$smooth)
    expect_close(crossprod(fit$R), crossprod(dense$R), 1e-8)
    expect_setequal(names(fit), c(names(dense), "eliminated"))
  }
})

test_on_devices("the core families agree with gam() under each criterion", {
  for (family in core_families) {
    # Uncentred, the slopes leave GCV flat as the intercepts' penalty vanishes.
    d <- transform(simulate_subjects(1000, 12, family), z = z - 0.5)
    for (method in c("REML", "ML", "GCV.Cp")) {
      fit <- fastgam(
        y ~ f + s(x, k = 6) + s(id, bs = "re") + s(id, z, bs = "re"),
        family,
        d,
        weights = w,
        method = method,
        control = eliminating()
      )
      expect_like_gam(fit)
    }
  }
})

test_that("GCV comes back from where a penalty has all but vanished", {
  d <- simulate_subjects(1000, 12, poisson())
  formula <- y ~ f + s(x, k = 6) + s(id, bs = "re") + s(id, z, bs = "re")
  expect_like_gam(fastgam(
    formula,
    poisson(),
    d,
    weights = w,
    method = "GCV.Cp",
    control = eliminating()
  ))
})

test_that("every other family agrees with the dense fit", {
  own <- replace(poisson(), "family", "renamed")
  custom <- custom_family("counts", ~ y * eta - exp(eta), ~ exp(eta))
  draw <- function(eta) stats::rpois(length(eta), exp(eta))
  foreign <- lapply(list(own, custom), function(family) function() structure(family, draw = draw))
  for (make in c(other_families, foreign)) {
    d <- simulate_subjects(800, 12, make())
    fit <- fastgam(y ~ s(x, k = 6) + s(id, bs = "re"), make(), d, control = eliminating())
    dense <- dense_fit(fit)
    label <- family_label(fit$family)
    expect_true(fit$converged, label = label)
    for (field in c("linear.predictors", "gcv.ubre", "hat", "edf", "sig2", "V.sp")) {
      expect_close(fit[[field]], dense[[field]], 1e-4, paste(label, field))
    }
  }
})

test_on_devices("theta and a family that R evaluates work on each device", {
  d <- simulate_subjects(700, 10, other_families$nb())
  for (family in list(nb(), replace(poisson(), "family", "renamed"))) {
    fit <- fastgam(y ~ s(x, k = 6) + s(x, id, bs = "fs", k = 3), family, d, control = eliminating())
    expect_close(fit$linear.predictors, dense_fit(fit)$linear.predictors, 1e-4)
  }
})

test_that("fixed smoothing parameters, select, aliasing and prior means carry over", {
  d <- simulate_subjects(900, 15, poisson())
  d$twin <- 2 * d$z
  d$w[d$id == "3"] <- 0
  formula <- y ~ s(id, bs = "re") + z + twin + s(x, k = 6) + s(u, k = 5) + s(id, z, bs = "re")
  settings <- list(
    list(sp = c(2, -1, -1, -1)),
    list(sp = c(-1, 0.1, 3, 5)),
    list(sp = c(1, 1, 1, 1)),
    list(select = TRUE, gamma = 1.4),
    list(weights = d$w),
    list(paraPen = list(z = list(diag(1))), sp = c(1, -1, -1, -1, -1)),
    list(prior_mean = c("s(id).4" = 1, "s(id,z).9" = -2, "s(x).1" = 0.5))
  )
  for (setting in settings) {
    fit <- do.call(fastgam, c(list(formula, poisson(), d, control = eliminating()), setting))
    dense <- dense_fit(fit)
    for (field in c("coefficients", "gcv.ubre", "edf", "hat", "rank")) {
      expect_close(fit[[field]], dense[[field]], 1e-4, paste(names(setting)[1], field))
    }
    expect_identical(names(fit$sp), names(dense$sp))
    expect_identical(names(fit$full.sp), names(dense$full.sp))
  }
})

test_that("terms that do not separate stay dense, as do several predictors", {
  d <- simulate_subjects(500, 8)
  stays_dense <- function(...) {
    expect_null(fastgam(..., data = d, control = eliminating())$eliminated)
  }
  penalty <- list(S = list(0.5 + diag(8)), rank = 8)
  stays_dense(y ~ s(id, bs = "re", xt = penalty))
  stays_dense(y ~ s(x, id, bs = "fs", k = 3, id = 1) + s(z, id, bs = "fs", k = 3, id = 1))
  stays_dense(y ~ s(x, by = id, k = 3))
  stays_dense(list(y ~ s(id, bs = "re"), ~1), mgcv::gaulss())
  expect_null(fastgam(y ~ s(id, bs = "re"), data = d)$eliminated)
  chosen <- fastgam(
    y ~ s(g, bs = "re") + s(id, bs = "re") + s(id, z, bs = "re"),
    data = d,
    control = eliminating()
  )
  expect_identical(chosen$eliminated$name, "id")
})

test_that("passes with levels match dense ones on any rows, and add over them", {
  d <- simulate_subjects(3001, 40, poisson())
  # The first level is huge and the last is empty.
  level <- replace(as.integer(d$id), 1:900, 1L)
  withr::local_seed(1)
  on_every_kernel(function() {
    in_session(function(session) {
      margins <- new_margins()
      ids <- add_margin(margins, factor_margin(level, 41))
      shared <- list(
        add_margin(margins, stored_margin(list(d$x, d$u), constant = TRUE)),
        add_margin(margins, factor_margin(d$g, 9))
      )
      own <- add_margin(margins, stored_margin(list(d$z, d$v), constant = TRUE))
      engine <- open_engine(
        session,
        3001,
        margins,
        list(family = describe_family(poisson()), y = as.double(d$y))
      )
      columns <- matrix(12 + 1:123, 3)
      packed <- function(x) cbind(x[1:12, 1:12], x[1:12, columns], deparse.level = 0)
      coef <- matrix(stats::rnorm(135 * 2, 0, 0.2), 135)
      form <- crossprod(matrix(stats::rnorm(135^2), 135))
      level_form <- rbind(
        packed(form),
        cbind(matrix(0, 3, 12), matrix(form[block_cells(columns)], 3))
      )
      for (stride in c(1, 3)) {
        run <- function(mode, block, ...) {
          run_pass(engine, mode, c(shared, list(block)), coef, stride = stride, ...)
        }
        dense <- run("newton", c(ids, own), gram = TRUE)
        found <- run("newton", c(own, -ids), gram = TRUE)
        expect_equal(found[c("sums", "scores")], dense[c("sums", "scores")])
        expect_equal(found$gram[1:12, ], dense$gram[1:12, ])
        second <- dense$gram[, 135 + 1:135]
        expect_equal(c(found$gram[13:15, 135 + columns]), second[block_cells(columns)])
        expect_equal(
          run("adjoint", c(own, -ids), form = level_form)$scores,
          run("adjoint", c(ids, own), form = form)$scores
        )
      }
    })
  })
})

test_that("any number of threads gives the same bits, and any instruction set agrees", {
  d <- simulate_subjects(40000, 8000, binomial())
  fit <- function(threads) {
    fastgam(y ~ s(x) + s(id, bs = "re") + s(id, z, bs = "re"), binomial(), d, threads = threads)
  }
  first <- fit(1)
  expect_true(first$converged)
  for (field in c("coefficients", "hat", "edf2", "gcv.ubre")) {
    expect_identical(fit(3)[[field]], first[[field]])
  }
  expect_lt(length(serialize(first, NULL)), 30e6)
  for (simd in .Call(ffi_cpu_info)$simd[-1]) {
    other <- withr::with_options(list(fastgam.simd = simd), fit(2))
    expect_close(other$linear.predictors, first$linear.predictors, 1e-5)
    expect_close(other$edf2, first$edf2, 1e-5)
  }
})

test_that("the Hessian is the same from batches of levels as from all at once", {
  d <- simulate_subjects(40000, 8000, binomial())
  formula <- y ~ s(x, k = 12, bs = "cr") +
    s(u, k = 20, bs = "cr") +
    s(id, bs = "re") +
    s(id, z, bs = "re")
  # These matrices need two batches. Passes that go through shards are never cut into any.
  batched <- fastgam(formula, binomial(), d, device = "cpu")
  whole <- fastgam(formula, binomial(), split(d, gl(2, 20000)), device = "cpu")
  expect_equal(batched$outer.info$hess, whole$outer.info$hess, tolerance = 1e-6)
})

test_that("a subsample finds the start when levels have many rows", {
  d <- simulate_subjects(70000, 12, poisson())
  fit <- fastgam(y ~ s(x, bs = "cr") + s(id, bs = "re"), poisson(), d, control = eliminating())
  dense <- dense_fit(fit)
  expect_close(fit$linear.predictors, dense$linear.predictors, 1e-5)
  expect_close(fit$V.sp, dense$V.sp, 1e-3)
})

test_that("shards give the same fit", {
  d <- simulate_subjects(1200, 20, poisson())
  formula <- y ~ s(x, k = 6) + s(id, bs = "re") + s(id, z, bs = "re")
  whole <- fastgam(formula, poisson(), d, control = eliminating())
  for (memory in c(0, 100)) {
    control <- eliminating(memory_mb = memory)
    fit <- fastgam(formula, poisson(), split(d, rep(1:3, each = 400)), control = control)
    expect_close(coef(fit), coef(whole), 1e-6)
    expect_equal(summary(fit)$s.table, summary(whole)$s.table, tolerance = 1e-5)
    expect_equal(
      predict(fit, d[1:5, ], se.fit = TRUE),
      predict(whole, d[1:5, ], se.fit = TRUE),
      tolerance = 1e-6
    )
  }
  withr::local_pdf(NULL)
  expect_length(plot(fit), 3)
})

test_that("a model that cannot fit in memory is refused, naming the term", {
  d <- data.frame(
    y = sin(1:40000),
    x = cos(1:40000),
    a = gl(20000, 2),
    b = gl(12000, 1, 40000),
    c = gl(6000, 1, 40000)
  )
  expect_error(
    fastgam(y ~ s(a, bs = "re") + s(b, bs = "re"), data = d),
    "`s\\(b\\)` alone needs 12000.*GB",
    class = "fastgam_error_limit"
  )
  expect_error(
    fastgam(list(y ~ s(a, bs = "re"), ~1), mgcv::gaulss(), d),
    "`s\\(a\\)`",
    class = "fastgam_error_limit"
  )
  before <- mem.maxVSize()
  withr::defer(mem.maxVSize(before))
  mem.maxVSize(4096)
  expect_error(
    fastgam(y ~ s(a, bs = "re") + s(c, bs = "re"), data = d),
    "about 5.4 GB of memory.*`s\\(c\\)` has 6000 dense columns",
    class = "fastgam_error_memory"
  )
  expect_error(
    fastgam(y ~ s(x, a, bs = "fs", k = 70), data = d),
    "`s\\(x,a\\)` has 70 columns for each of 20000 levels",
    class = "fastgam_error_memory"
  )
})

test_that("the kernels for levels compile", {
  skip_without_nvrtc()
  expect_null(compile_module("levels.cu"))
})
