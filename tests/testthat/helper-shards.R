# Shards that are sorted, uneven, empty and short of levels, with one as a function.
awkward_shards <- function(d) {
  d <- d[order(d$g, d$x), ]
  ends <- round(nrow(d) * c(0, 0.002, 0.002, 0.3, 0.35, 0.8, 1))
  shards <- lapply(seq_along(ends)[-1], function(i) {
    droplevels(d[ends[i - 1] + seq_len(ends[i] - ends[i - 1]), ])
  })
  shards[[4]] <- as.function(list(shards[[4]]), baseenv())
  list(whole = d, shards = shards)
}

# So little memory that every part is streamed.
streaming <- function(...) fastgam_control(memory_mb = 0, ...)

# The same fit to rounding: both take the same steps.
expect_same_fit <- function(fit, reference, d, tolerance = 1e-7) {
  testthat::expect_identical(names(coef(fit)), names(coef(reference)))
  ours <- predict(fit, d, se.fit = TRUE)
  theirs <- predict(reference, d, se.fit = TRUE)
  expect_close(ours$fit, theirs$fit, tolerance, "predictions")
  expect_close(ours$se.fit, theirs$se.fit, 10 * tolerance, "standard errors")
  for (field in c("deviance", "null.deviance", "gcv.ubre", "sig2", "df.residual", "df.null")) {
    expect_close(fit[[field]], reference[[field]], 10 * tolerance, field)
  }
  testthat::expect_equal(AIC(fit), AIC(reference), tolerance = 10 * tolerance)
  testthat::expect_equal(nobs(fit), nobs(reference))
  testthat::expect_equal(summary(fit)$r.sq, summary(reference)$r.sq, tolerance = 10 * tolerance)
}

# Fits `fastgam(...)` to the whole of `both` and to its shards, and compares the two.
expect_shards_agree <- function(
  both,
  ...,
  settings = streaming(),
  cluster = NULL,
  tolerance = 1e-7
) {
  call <- as.call(c(quote(fastgam), eval(substitute(alist(...)))))
  envir <- parent.frame()
  run <- function(...) eval(as.call(c(as.list(call), list(...))), envir)
  fit <- run(data = both$shards, control = settings, cluster = cluster)
  reference <- run(data = both$whole)
  expect_same_fit(fit, reference, both$whole[rownames(reference$model), ], tolerance)
  invisible(fit)
}

cluster_kinds <- c("parallel", if (requireNamespace("mirai", quietly = TRUE)) "mirai")

local_cluster <- function(kind, size = 2, envir = parent.frame()) {
  cluster <- if (kind == "mirai") {
    mirai::make_cluster(size)
  } else {
    parallel::makeCluster(size, master = "127.0.0.1")
  }
  withr::defer(
    if (kind == "mirai") {
      parallel::stopCluster(cluster)
    } else {
      for (i in seq_along(cluster)) {
        tryCatch(parallel::stopCluster(cluster[i]), error = function(e) close(cluster[[i]]$con))
      }
    },
    envir
  )
  cluster
}
