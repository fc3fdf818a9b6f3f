# Times predict(se.fit = TRUE) on new rows beside mgcv's two methods, at equal threads. It fails
# unless fastgam is 10 times as fast as predict.gam() and 3 times as fast as predict.bam() on a
# discrete fit, which are the targets for a million rows.
#
#   Rscript predict.R [threads=2] [devices=cpu,cuda] [repeats=3] [rows=1e6] [fit=20000]
#     [workload ...]
#
# The models are fitted to `fit` rows, whose number does not affect the cost of predicting. The
# time is the median of the calls after the first; a first call of over 20 s is not repeated.
# predict.gam() is given the fastgam fit, so the two must agree to rounding error. Its only threads
# are those of the BLAS.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
source(file.path(dirname(script), "workloads.R"))
suppressPackageStartupMessages(library(mgcv))


measure <- function(method, fit, newdata, ...) {
  run <- function() method(fit, newdata, se.fit = TRUE, ...)
  first <- system.time(result <- run())[["elapsed"]]
  repeats <- if (first > 20) 0 else as.integer(setting("repeats", 3))
  later <- vapply(seq_len(repeats), function(i) system.time(run())[["elapsed"]], 0)
  c(lapply(result, as.vector), list(time = if (repeats > 0) median(later) else first))
}

compare <- function(label, make, devices) {
  set.seed(1)
  w <- make(as.numeric(setting("rows", 1e6)))
  # Spread through the data, which may be sorted, and with every level of every factor.
  spread <- round(seq(1, nrow(w$data), length.out = as.numeric(setting("fit", 20000))))
  firsts <- unlist(lapply(Filter(is.factor, w$data), function(x) which(!duplicated(x))))
  fitted <- w$data[unique(c(spread, firsts)), ]
  fit <- fastgam::fastgam(w$formula, w$family, fitted, knots = w$knots, threads = threads)
  discrete <- bam(w$formula, w$family, fitted, knots = w$knots, discrete = TRUE, nthreads = threads)

  exact <- measure(mgcv::predict.gam, fit, w$data)
  peer <- measure(mgcv::predict.bam, discrete, w$data, n.threads = threads)
  rows <- lapply(devices, function(device) {
    ours <- measure(predict, fit, w$data, device = device, threads = threads)
    data.frame(
      workload = label,
      rows = nrow(w$data),
      device = device,
      gam_s = exact$time,
      bam_s = peer$time,
      fastgam_s = ours$time,
      over_gam = exact$time / ours$time,
      over_bam = peer$time / ours$time,
      se_from_gam = max(abs(c(ours$fit - exact$fit, ours$se.fit - exact$se.fit)) / exact$se.fit)
    )
  })
  do.call(rbind, rows)
}

labels <- grep("=", arguments, value = TRUE, invert = TRUE)
devices <- setting("devices", c("cpu", if (fastgam::gpu_info()$available) "cuda"))
cat(R.version.string, "| mgcv", format(packageVersion("mgcv")), "|", threads, "threads\n")
results <- NULL
for (label in if (length(labels) > 0) labels else c("gaussian", "logistic", "claims", "tensor")) {
  message("Timing ", label)
  results <- rbind(results, compare(label, workloads[[label]], devices))
}
options(width = 160)
print(results, digits = 3, row.names = FALSE)
if (any(results$se_from_gam > 1e-6)) {
  stop("The answers differ.")
}
if (any(results$over_gam < 10, results$over_bam < 3)) {
  stop("Prediction is slower than its target.")
}
