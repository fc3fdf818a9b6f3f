# Times fits, predictions and summaries beside those of discrete bam(), under the BLAS that R has.
#
#   Rscript algebra.R [threads=2] [devices=cpu] [peer=yes] [workload[:rows]]...
#
# The workloads `wide`, `smooths`, `surface` and `factor` have 1,000 to 2,000 coefficients. A call
# of under a second is timed five times, for its median. Predictions are of 10,000 rows, with
# standard errors. On Debian, this gives one process R's reference BLAS:
#
#   LD_PRELOAD="$(echo /usr/lib/*/blas/libblas.so.3 /usr/lib/*/lapack/liblapack.so.3)" Rscript ...

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
source(file.path(dirname(script), "workloads.R"))
library(fastgam)
options(fastgam.threads = threads, fastgam.device = setting("devices", "cpu"))

# nolint start: object_usage_linter.
wide_workload <- function(terms, formula) {
  function(n = 5e4) {
    d <- additive_frame(n, terms)
    d$f <- factor(sample(1500, n, TRUE))
    d$y <- d$eta + sin(9 * d$x1 * d$x2) + rnorm(n)
    list(formula = formula, family = gaussian(), data = d)
  }
}
# nolint end

workloads$wide <- wide_workload(12, smooths(10, ', bs = "cr", k = 60', "te(x11, x12, k = 20)"))
workloads$smooths <- wide_workload(30, smooths(30, ', bs = "cr", k = 60'))
workloads$surface <- wide_workload(2, y ~ te(x1, x2, k = 45))
workloads$factor <- wide_workload(3, smooths(3, extra = "f"))

seconds <- function(run) {
  once <- function() {
    started <- Sys.time()
    run()
    as.double(Sys.time() - started, units = "secs")
  }
  first <- once()
  if (first < 1) stats::median(c(first, replicate(4, once()))) else first
}

time_calls <- function(w, fitter, ...) {
  fit <- NULL
  rows <- utils::head(w$data, 1e4)
  fitting <- seconds(function() fit <<- fitter(w$formula, w$family, w$data, knots = w$knots, ...))
  c(
    p = length(fit$coefficients),
    fit = fitting,
    predict = seconds(function() predict(fit, rows, se.fit = TRUE)),
    summary = seconds(function() summary(fit))
  )
}

measure <- function(label) {
  parts <- strsplit(label, ":")[[1]]
  set.seed(1)
  w <- do.call(workloads[[parts[1]]], as.list(as.numeric(parts[-1])))
  own <- time_calls(w, fastgam)
  if (setting("peer", "yes") != "yes") {
    return(own)
  }
  peer <- time_calls(w, mgcv::bam, discrete = TRUE, nthreads = threads)[-1]
  c(own, bam = peer, "speed-up" = peer[["fit"]] / own[["fit"]])
}

labels <- grep("=", arguments, value = TRUE, invert = TRUE)
if (length(labels) == 0) {
  labels <- c("small", "medium", "biobank", "tensor:2e5", "wide")
}
cat(extSoftVersion()[["BLAS"]], "with", threads, "threads\n")
print(t(sapply(labels, measure)), digits = 3)
