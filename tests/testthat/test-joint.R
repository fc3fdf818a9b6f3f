# mgcv's multinom() adds 1 to the log-likelihood for each row in the first category.
without_baseline_bonus <- function(reference, gamma = 1) {
  bonus <- sum(reference$y == 0) * (reference$family$family == "multinom")
  replace(
    reference,
    c("gcv.ubre", "aic"),
    list(reference$gcv.ubre + bonus / gamma, reference$aic + 2 * bonus)
  )
}

joint_cases <- list(
  list(
    "gaulss",
    quote(gaulss()),
    list(y ~ f + s(x) + offset(o), ~ u + s(x, k = 6) + s(z, bs = "cr"))
  ),
  list(
    "gaulss",
    quote(gaulss(list("log", "logb"), b = 0.05)),
    list(y ~ s(x), ~ te(x, z, k = 4) + offset(o))
  ),
  list("gaulss", quote(gaulss()), list(y ~ t2(x, z, k = 4), ~1)),
  list("gammals", quote(gammals()), list(y ~ f + s(x), ~ s(x) + s(z))),
  list(
    "gammals",
    quote(gammals(list("identity", "identity"))),
    list(y ~ s(x), ~ f + s(z, sp = 0.1))
  ),
  list("multinom", quote(multinom(3)), list(y ~ f + s(x), ~ s(x) + s(z), ~ s(v, k = 5) + offset(o)))
)

for (case in joint_cases) {
  test_on_devices(paste(deparse1(case[[2]]), "gives gam()'s fit of", deparse1(case[[3]][[1]])), {
    d <- joint_data(900, case[[1]])
    fit <- eval(bquote(fastgam(case[[3]], .(case[[2]]), d)))
    reference <- without_baseline_bonus(reference_fit(fit))
    expect_identical(names(coef(fit)), names(coef(reference)))
    expect_identical(names(fit$sp), names(reference$sp))
    expect_lt(abs(fit$gcv.ubre - reference$gcv.ubre), 1e-4)
    for (field in c("linear.predictors", "fitted.values", "deviance", "null.deviance", "nsdf")) {
      expect_close(fit[[field]], reference[[field]], 1e-4, field)
    }
    expect_close(fit$outer.info$hess, reference$outer.info$hess, 1e-3)
    expect_close(residuals(fit), residuals(reference), 1e-4)
    expect_close(logLik(fit), logLik(reference), 1e-6)
    expect_close(summary(fit)$s.table[, 1:3], summary(reference)$s.table[, 1:3], 1e-3)
    expect_close(summary(fit)$p.table, summary(reference)$p.table, 1e-3)
    for (type in c("link", "response", "terms")) {
      ours <- predict(fit, d[1:9, ], type, TRUE)
      theirs <- predict(reference, d[1:9, ], type, TRUE)
      expect_close(ours$fit, theirs$fit, 2e-4, type)
      expect_close(predict(fit, d[1:9, ], type), ours$fit, 1e-12, type)
      # Before 1.9, gammals() gives every row one variance for its scale, and multinom() mixes up
      # the covariances of three predictors.
      if (type != "response" || case[[1]] == "gaulss" || packageVersion("mgcv") >= "1.9.0") {
        expect_close(ours$se.fit, theirs$se.fit, 2e-4, type)
      }
      expect_identical(colnames(ours$fit), colnames(theirs$fit))
    }
    x <- predict(fit, d[1:9, ], "lpmatrix")
    expect_close(x, mgcv::predict.gam(fit, d[1:9, ], "lpmatrix"), 1e-9)
    skip_if_not_installed("mgcv", "1.9.0")
    expect_lt(abs(AIC(fit) - AIC(reference)), 0.05)
    if (!any(grepl("offset", case[[3]]))) {
      expect_close(vcov(fit, sandwich = TRUE), mgcv::vcov.gam(fit, sandwich = TRUE), 1e-8)
    }
  })
}

test_that("each family's score, Hessian and adjoint are slopes", {
  families <- list(
    gaulss = gaulss(list("inverse", "logb")),
    gaulss = gaulss(),
    gammals = gammals(),
    multinom = multinom(3),
    slope = marginal_slope(~prs),
    slope = flex_family(),
    slope = flex_family(4, 0),
    slope = flex_family(0, 6)
  )
  on_every_kernel(function() {
    for (i in seq_along(families)) {
      family <- describe_joint(families[[i]])
      d <- joint_data(37, names(families)[i])
      count <- family$n_predictors
      margins <- new_margins()
      add_margin(margins, stored_margin(list(d$x), constant = TRUE))
      add_margin(margins, stored_margin(list(4 * d$z - 2), constant = TRUE))
      blocks <- structure(as.list(c(2L, 1L, 2L))[seq_len(count)], predictors = seq_len(count))
      coef <- c(
        c(0.3, if (i == 1) 0.1 else -0.9, 0.2, 1.1, -0.4, 0.5)[seq_len(2 * count)],
        family$theta
      )
      form <- crossprod(matrix(sin(seq_len(length(coef)^2)^2), length(coef)))
      in_session(function(session) {
        engine <- open_engine(
          session,
          37,
          margins,
          list(family = family, y = as.double(d$y), prior = d$w - 1, trials = d$prs)
        )
        at <- function(coef) run_pass(engine, "newton", blocks, cbind(coef), gram = TRUE)
        slopes <- vapply(
          seq_along(coef),
          function(j) {
            values <- function(found) c(-found$sums[1] / 2, sum(form * found$gram), -found$scores)
            nudge <- 1e-6 * (seq_along(coef) == j)
            (values(at(coef + nudge)) - values(at(coef - nudge))) / 2e-6
          },
          numeric(2 + length(coef))
        )
        expect_close(at(coef)$scores, slopes[1, ], 1e-7)
        expect_close(at(coef)$gram, slopes[-(1:2), ], 1e-7)
        if (length(family$theta) == 0) {
          expect_close(
            run_pass(engine, "adjoint", blocks, cbind(coef), form)$scores,
            slopes[2, ],
            1e-7
          )
        }
        fisher <- run_pass(engine, "fisher", blocks, cbind(coef), gram = TRUE)$gram
        expect_gt(min(eigen(fisher)$values), -1e-12)
        ladder <- run_pass(engine, "ladder", blocks, cbind(coef, coef / 8))$sums
        expect_close(ladder[2], at(coef * 17 / 16)$sums[1], 1e-12)
      })
    }
  })
})

test_on_devices("a weight counts as that many rows, and the units of y do not matter", {
  d <- joint_data(400, "gaulss")
  formulas <- list(y ~ s(x, bs = "cr"), ~ s(z, bs = "cr"))
  weighted <- fastgam(formulas, gaulss(b = 0), d, weights = w)
  repeated <- fastgam(formulas, gaulss(b = 0), d[rep(1:400, d$w), ])
  expect_close(predict(weighted, d), predict(repeated, d), 1e-5)
  expect_close(deviance(weighted), deviance(repeated), 1e-5)
  for (factor in c(1e-6, 1e7)) {
    scaled <- fastgam(formulas, gaulss(b = 0), transform(d, y = factor * y), weights = w)
    expect_close(fitted(scaled)[, 1] / factor, fitted(weighted)[, 1], 1e-5)
  }
})

test_on_devices("a large fit, which starts on a subsample, reaches the same optimum", {
  d <- joint_data(61000, "gaulss")
  fit <- function() {
    fastgam(list(y ~ g + s(x, bs = "cr"), ~ s(x, bs = "cr") + s(z, bs = "cr")), gaulss(), d)
  }
  quick <- fit()
  plain <- with_replaced("subsample_stride", function(...) 1, fit())
  expect_close(quick$linear.predictors, plain$linear.predictors, 1e-5)
  expect_lt(abs(AIC(quick) - AIC(plain)), 0.05)
})

test_on_devices("sp, select, gamma, missing values and a factor response work as in gam()", {
  d <- joint_data(700, "multinom")
  d$z[3] <- NA
  formulas <- list(y ~ s(x), ~ s(z), ~1)
  fit <- fastgam(
    formulas,
    multinom(3),
    d,
    sp = c(-1, 2, -1, -1),
    select = TRUE,
    gamma = 1.3,
    na.action = na.exclude
  )
  reference <- mgcv::gam(
    list(y ~ s(x, sp = c(-1, 2)), ~ s(z), ~1),
    multinom(3),
    d,
    select = TRUE,
    gamma = 1.3,
    na.action = na.exclude
  )
  reference <- without_baseline_bonus(reference, 1.3)
  expect_close(predict(fit), predict(reference), 1e-3)
  expect_lt(abs(fit$gcv.ubre - reference$gcv.ubre), 1e-3)
  expect_identical(coef(update(fit, data = transform(d, y = factor(letters[y + 1])))), coef(fit))
  expect_identical(colnames(predict(fit, d, "terms", exclude = "s(x)")), "s.1(z)")
  expect_true(all(is.na(predict(fit, d[2:4, ], "response", TRUE)$se.fit[2, ])))
})

test_on_devices("conjugate gradients give the same fit, and a fit gives its row Hessian", {
  d <- joint_data(600, "slope")
  fits <- list(
    fastgam(list(y ~ s(x), ~ s(z)), marginal_slope(~prs, 4, 3), d),
    fastgam(list(u ~ s(x), ~ s(z)), gammals(), d),
    fastgam(y ~ f + s(x) + te(z, u), binomial(), d, weights = w)
  )
  for (fit in fits) {
    expect_close(fitted(update(fit, control = list(solver = "pcg"))), fitted(fit), 1e-6)
    # The flexible fit's own information also has its barrier, and no negative eigenvalue.
    expect_close(
      as.matrix(row_hessian(fit)),
      crossprod(fit$R),
      if (inherits(fit$family, "marginal_slope")) 0.02 else 1e-4
    )
  }
})

test_on_devices("the cubature covariance covers every predictor", {
  d <- joint_data(1500, "gaulss")
  fit <- fastgam(list(y ~ s(x), ~ s(z)), gaulss(), d, covariance = "cubature")
  ratio <- diag(fit$Vc) / diag(update(fit, covariance = "laplace")$Vc)
  expect_true(all(ratio > 0.7 & ratio < 1.4 & ratio != 1))
})

test_that("faults in a joint model are named", {
  d <- joint_data(200, "multinom")
  refused <- function(class, message, formula, family = gaulss(), ...) {
    expect_error(fastgam(formula, family, d, ...), message, class = paste0("fastgam_error_", class))
  }
  refused("formula", "list of 2 formulas", y ~ s(x))
  refused("formula", "several linear predictors", list(y ~ s(x), ~1), poisson())
  refused("formula", "Entry 2", list(y ~ s(x), "z"))
  refused("unsupported", "left-hand side", list(y ~ s(x), z ~ 1))
  expect_error(
    fastgam(list(y ~ x, ~1), gaulss(), d, offset = o),
    "`offset`",
    class = "fastgam_error_unsupported"
  )
  refused("unsupported", "gevlss", list(y ~ s(x), ~1, ~1), mgcv::gevlss())
  refused("response", "from 0 to 2", list(y ~ s(x), ~1), multinom(2))
  refused("response", "lacks a category", list(y ~ s(x), ~1, ~1, ~1), multinom(4))
  refused("response", "positive", list(y ~ s(x), ~1), gammals())
  refused("argument", "`sp` has length 1", list(y ~ s(x), ~ s(z)), sp = 1)
})

test_on_devices("methods that work on chunks of rows give the results of whole matrices", {
  d <- joint_data(9000, "multinom")
  formulas <- list(y ~ s(x, bs = "cr") + offset(o), ~ f + z, ~ s(v, bs = "cr"))
  fit <- fastgam(formulas, multinom(3), d)
  plain <- structure(fit, class = class(fit)[-1])
  x <- predict(fit, d, "lpmatrix")
  found <- predict(fit, d, "response", se.fit = TRUE)
  slopes <- lapply(seq_along(coef(fit)), function(j) {
    at <- function(step) {
      fit$coefficients[j] <- fit$coefficients[j] + step
      predict(fit, d[8000:8400, ], "response", device = "cpu")
    }
    c(at(1e-5) - at(-1e-5)) / 2e-5
  })
  slopes <- do.call(cbind, slopes)
  expect_close(found$se.fit[8000:8400, ], sqrt(rowSums((slopes %*% fit$Vp) * slopes)), 1e-7)

  scores <- outer(d$y, 1:3, "==") - found$fit[, -1]
  meat <- crossprod(x * scores[, rep(1:3, lengths(attr(x, "lpi")))])
  sandwich <- fit$Vp %*% meat %*% fit$Vp / (1 - sum(fit$edf) / nrow(d))
  expect_close(vcov(fit, sandwich = TRUE, freq = TRUE), sandwich, 1e-9)

  expect_close(residuals(fit), residuals(plain), 1e-12)
  draws <- function(object) withr::with_seed(1, object$family$rd(fitted(object), 1, 1))
  expect_identical(draws(with_vector_family(fit)), draws(plain))

  in_shards <- predict(fit, split(d, seq_len(9000) > 100), "lpmatrix")
  expect_equal(attr(in_shards, "model.offset"), list(d$o, 0, 0))
})
