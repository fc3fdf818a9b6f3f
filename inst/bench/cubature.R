# Times the cubature covariance.
#
#   Rscript cubature.R [threads=2] [devices=cpu,cuda] [workloads=logistic,claims:1e5] [peers=32]
#
# The first table sets a fit with `covariance = "cubature"` beside the same fit without. The second
# sets 32 sigma points on `biobank`, from the fitted object, beside 32 discrete bam() fits at those
# smoothing parameters; with fewer `peers`, bam()'s time is scaled up from that many. Calls take
# turns, and no first call of fastgam's counts.

library(fastgam)
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
source(file.path(dirname(script), "workloads.R"))

devices <- setting("devices", c("cpu", if (gpu_info()$available) "cuda"))
peers <- as.integer(setting("peers", 32))
options(fastgam.threads = threads)

elapsed <- function(run) system.time(run())[["elapsed"]]

# The calls take turns, so that other work on the machine slows them alike.
typical <- function(...) {
  runs <- list(...)
  times <- matrix(replicate(6, vapply(runs, elapsed, 0)), ncol = 6)
  apply(times[, -1, drop = FALSE], 1, median)
}

load_workload <- function(name) {
  parts <- strsplit(name, ":")[[1]]
  set.seed(1)
  make <- workloads[[parts[1]]] # nolint: object_usage_linter.
  do.call(make, as.list(as.numeric(parts[-1])))
}

fit_workload <- function(w, device, ...) {
  fastgam(w$formula, w$family, w$data, knots = w$knots, device = device, ...)
}

overhead <- function(name, device) {
  w <- load_workload(name)
  integrated <- function() fit_workload(w, device, covariance = "cubature")
  times <- typical(function() fit_workload(w, device), integrated)
  rule <- integrated()$cubature
  data.frame(
    workload = name,
    device,
    fit_s = times[1],
    with_cubature_s = times[2],
    added = times[2] / times[1] - 1,
    nodes = length(rule$weights),
    ess = rule$ess,
    refitted = rule$refitted
  )
}

names <- setting("workloads", c("logistic", "gaussian", "biobank", "medium", "small"))
rows <- Map(overhead, rep(names, each = length(devices)), devices)
print(do.call(rbind, rows), digits = 3, row.names = FALSE)

if (peers > 0) {
  w <- load_workload("biobank")
  fit <- fit_workload(w, "cpu")
  points <- attr(cubature_covariance(fit, nodes = 32), "nodes")[1:32, ]
  ours <- function(device) {
    elapsed(function() cubature_covariance(fit, log_sp = points, device = device))
  }
  peer <- function(sp) {
    elapsed(function() {
      mgcv::bam(w$formula, w$family, w$data, sp = sp, discrete = TRUE, nthreads = threads)
    })
  }
  lapply(devices, ours)
  times <- vapply(
    seq_len(peers),
    function(m) c(peer(exp(points[m, ])), vapply(devices, ours, 0)),
    numeric(1 + length(devices))
  )
  bam_s <- 32 * mean(times[1, ])
  fastgam_s <- rowMeans(times[-1, , drop = FALSE])
  result <- data.frame(device = devices, bam_s, fastgam_s, speed_up = bam_s / fastgam_s)
  print(result, digits = 3, row.names = FALSE)
}
