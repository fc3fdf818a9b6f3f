# Times whole calls of fastgam() beside mgcv::bam(discrete = TRUE), at equal threads.
#
#   Rscript benchmark.R [threads=2] [devices=cpu] [repeats=3] [check=20000] [workload[:rows]]...
#
# The workloads `terms` and `families` stand for one model of each kind of term, or of each family.
#
# Each fitter runs in an R process of its own, so that its first call and its peak memory, data
# included, are its own too. The time is the median of the calls after the first; a first call of
# over 20 s, or of over 3 s for bam(), is not repeated. The answers are checked twice: against gam()
# on `check` rows, in standard errors, and against bam() on all of them, which agrees only as far
# as its discretisation and its own choice of knots allow.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
source(file.path(dirname(script), "workloads.R"))
main_workloads <- names(workloads)
source(file.path(dirname(script), "term-workloads.R"))
source(file.path(dirname(script), "family-workloads.R"))
workloads <- c(workloads, term_workloads, family_workloads)
suppressPackageStartupMessages(library(mgcv))

make_workload <- function(label, most = Inf) {
  parts <- strsplit(label, ":")[[1]]
  make <- workloads[[parts[1]]]
  set.seed(1)
  make(min(most, if (length(parts) > 1) as.numeric(parts[2]) else eval(formals(make)$n)))
}

fit_with <- function(fitter, w) {
  fit <- function(f, ...) f(w$formula, w$family, w$data, knots = w$knots, paraPen = w$paraPen, ...)
  switch(
    fitter,
    bam = fit(bam, discrete = TRUE, nthreads = threads),
    gam = fit(gam, method = "REML"),
    fit(fastgam::fastgam, device = fitter, threads = threads)
  )
}

peak_gb <- function() {
  status <- if (file.exists("/proc/self/status")) readLines("/proc/self/status")
  c(as.numeric(gsub("\\D", "", grep("^VmHWM", status, value = TRUE))) * 1024 / 1e9, NA)[1]
}

measure <- function(fitter, label) {
  w <- make_workload(label)
  first <- system.time(fit <- fit_with(fitter, w))[["elapsed"]]
  shown <- unique(round(seq(1, nrow(w$data), length.out = 2000)))
  result <- list(
    first = first,
    peak = peak_gb(),
    eta = fit$linear.predictors[shown],
    device = fit$device
  )
  rm(fit)
  repeats <- if (first > 20 || (fitter == "bam" && first > 3)) {
    0
  } else {
    as.integer(setting("repeats", 3))
  }
  later <- vapply(seq_len(repeats), function(i) system.time(fit_with(fitter, w))[["elapsed"]], 0)
  c(result, list(time = if (repeats > 0) median(later) else first, rows = nrow(w$data)))
}

# The worst row's distance from gam()'s linear predictor, in gam()'s standard errors. The rows
# are spread through the data, which may be sorted.
distances_from_gam <- function(devices, label, rows) {
  w <- make_workload(label, 1e6)
  w$data <- w$data[unique(round(seq(1, nrow(w$data), length.out = rows))), ]
  reference <- predict(fit_with("gam", w), se.fit = TRUE)
  vapply(
    devices,
    function(device) {
      max(abs(fit_with(device, w)$linear.predictors - reference$fit) / reference$se.fit)
    },
    0
  )
}

# bam()'s own threads do best over a BLAS that has none.
in_new_process <- function(fitter, label) {
  file <- tempfile()
  given <- c(
    script,
    grep("=", arguments, value = TRUE),
    paste0(c("fitter=", "into="), c(fitter, file)),
    label
  )
  system2(file.path(R.home("bin"), "Rscript"), shQuote(given), env = "OPENBLAS_NUM_THREADS=1")
  readRDS(file)
}

compare <- function(label, devices, check) {
  peer <- in_new_process("bam", label)
  distances <- if (check > 0) distances_from_gam(devices, label, check) else NA
  rows <- lapply(devices, function(device) {
    ours <- in_new_process(device, label)
    data.frame(
      workload = label,
      rows = ours$rows,
      asked = device,
      ran_on = ours$device,
      bam_s = peer$time,
      first_s = ours$first,
      fastgam_s = ours$time,
      speedup = peer$time / ours$time,
      bam_gb = peer$peak,
      fastgam_gb = ours$peak,
      rms_from_bam = sqrt(mean((ours$eta - peer$eta)^2))
    )
  })
  cbind(do.call(rbind, rows), se_from_gam = unname(distances))
}

labels <- grep("=", arguments, value = TRUE, invert = TRUE)
if (!is.null(setting("fitter", NULL))) {
  saveRDS(measure(setting("fitter"), labels), setting("into"))
} else {
  devices <- setting("devices", c("cpu", if (fastgam::gpu_info()$available) "cuda"))
  cat(R.version.string, "| mgcv", format(packageVersion("mgcv")), "|", threads, "threads\n")
  if (length(labels) == 0) {
    labels <- main_workloads
  }
  if (identical(labels, "terms")) {
    labels <- names(term_workloads)
  }
  if (identical(labels, "families")) {
    labels <- names(family_workloads)
  }
  results <- NULL
  for (label in labels) {
    found <- compare(label, devices, as.numeric(setting("check", 20000)))
    message(sprintf("%s on %s: %.3g s, bam %.3g s. ", label, devices, found$fastgam_s, found$bam_s))
    results <- rbind(results, found)
  }
  options(width = 160)
  print(results, digits = 3, row.names = FALSE)
  if (any(results$se_from_gam > 0.05, results$rms_from_bam > 0.05, na.rm = TRUE)) {
    stop("The answers differ.")
  }
}
