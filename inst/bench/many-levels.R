# Times random effects with many levels, beside discrete bam() and, if it is installed, lme4's
# glmer(nAGQ = 0) with a fixed natural spline of as many columns for each smooth. It fails if the
# fit misses a target on the CPU: 30 times as fast as bam() with 2,000 levels, and with 1e6 rows and
# 100,000 levels, under 1.5 GB and at most four times as long as with 100 levels.
#
#   Rscript many-levels.R [threads=2] [devices=cpu,cuda] [peers=bam,glmer] [repeats=5]
#     [parts=subjects,levels,shapes]
#
# A time is the median of whole calls. Memory is the peak of a new R process, data included, and is
# measured on Linux. `peers=none` leaves the peers out.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
source(file.path(dirname(script), "workloads.R"))
library(fastgam)

devices <- setting("devices", c("cpu", if (gpu_info()$available) "cuda"))
peers <- setting("peers", c("bam", if (requireNamespace("lme4", quietly = TRUE)) "glmer"))
parts <- setting("parts", c("subjects", "levels", "shapes"))
threads <- as.integer(setting("threads", threads))
repeats <- as.integer(setting("repeats", 5))

subjects <- function(n, levels) {
  set.seed(1)
  d <- additive_frame(n, 3) # nolint: object_usage_linter.
  d$id <- factor(sample(levels, n, TRUE))
  d$y <- rbinom(n, 1, plogis(d$eta + rnorm(nlevels(d$id), sd = 0.7)[d$id]))
  d
}

intercepts <- smooths(3, ', bs = "cr"', 's(id, bs = "re")')

fit_on <- function(d, device, formula = intercepts) {
  fastgam(formula, binomial(), d, device = device, threads = threads)
}

seconds <- function(code) system.time(code)[["elapsed"]]

# The calls take turns, so that each meets the same load.
median_seconds <- function(...) {
  runs <- list(...)
  apply(rbind(replicate(repeats, vapply(runs, function(run) seconds(run()), 0))), 1, median)
}

report <- function(format, ...) cat(sprintf(format, ...), "\n", sep = "")

report_glmer <- function(d, own) {
  if ("glmer" %in% peers) {
    formula <- reformulate(c(sprintf("splines::ns(x%d, 9)", 1:3), "(1 | id)"), "y")
    time <- seconds(lme4::glmer(formula, d, binomial(), nAGQ = 0))
    report("  glmer(nAGQ = 0) %.1f s: %.0f times as long", time, time / own)
  }
}

if ("peak" %in% parts) {
  fit <- fit_on(subjects(1e6, 1e5), devices[1])
  status <- grep("^VmHWM", readLines("/proc/self/status"), value = TRUE)
  cat(as.numeric(gsub("\\D", "", status)) * 1024 / 1e9)
  quit()
}

peak_gb <- function(device) {
  if (!file.exists("/proc/self/status")) {
    return(NA_real_)
  }
  settings <- paste0(
    c("parts=", "peers=", "devices=", "threads="),
    c("peak", "none", device, threads)
  )
  as.numeric(system2(
    file.path(R.home("bin"), "Rscript"),
    shQuote(c(script, settings)),
    stdout = TRUE
  ))
}

missed <- character()
require_target <- function(met, device, target) {
  if (device == "cpu" && isFALSE(met)) missed <<- c(missed, target)
}

if ("subjects" %in% parts) {
  d <- subjects(2e5, 2000)
  if ("bam" %in% peers) {
    peer_time <- seconds(
      peer <- mgcv::bam(intercepts, binomial(), d, discrete = TRUE, nthreads = threads)
    )
  }
  for (device in devices) {
    fit <- fit_on(d, device)
    time <- median_seconds(function() fit_on(d, device))
    report("2e5 rows, 2,000 levels, %s: %.3f s", device, time)
    if ("bam" %in% peers) {
      gap <- sd(fit$linear.predictors - peer$linear.predictors)
      report(
        "  discrete bam() %.1f s: %.0f times as long; eta differs with SD %.2g",
        peer_time,
        peer_time / time,
        gap
      )
      require_target(peer_time / time >= 30, device, "30 times as fast as bam()")
    }
  }
  report_glmer(d, time)
}

if ("levels" %in% parts) {
  few <- subjects(1e6, 100)
  many <- subjects(1e6, 1e5)
  for (device in devices) {
    fit <- fit_on(many, device)
    times <- median_seconds(function() fit_on(few, device), function() fit_on(many, device))
    peak <- peak_gb(device)
    report(
      "1e6 rows, %s: 100 levels %.3f s, 100,000 levels %.3f s, %.1f times as long; peak %.2f GB",
      device,
      times[1],
      times[2],
      times[2] / times[1],
      peak
    )
    require_target(times[2] <= 4 * times[1], device, "four times as long as with 100 levels")
    require_target(peak < 1.5, device, "1.5 GB")
  }
  pdf(NULL)
  report(
    "  predict(se.fit) %.2f s, summary() %.2f s, plot() %.2f s",
    seconds(predict(fit, se.fit = TRUE, threads = threads)),
    seconds(summary(fit)),
    seconds(plot(fit))
  )
  report_glmer(many, times[2])
}

if ("shapes" %in% parts) {
  shapes <- list(
    "intercepts, 1e7 rows, 1e6 levels" = list(1e7, 1e6, NULL),
    "intercepts and slopes, 1e6 rows, 1e5 levels" = list(1e6, 1e5, 's(id, x1, bs = "re")'),
    "curves of 5 columns, 1e6 rows, 1e4 levels" = list(1e6, 1e4, 's(x1, id, bs = "fs", k = 5)')
  )
  for (label in names(shapes)) {
    shape <- shapes[[label]]
    d <- subjects(shape[[1]], shape[[2]])
    curved <- any(grepl("fs", shape[[3]]))
    formula <- smooths(3, ', bs = "cr"', c(if (!curved) 's(id, bs = "re")', shape[[3]]))
    for (device in devices) {
      report("%s, %s: %.2f s", label, device, seconds(fit_on(d, device, formula)))
    }
  }
}

if (length(missed) > 0) {
  stop("Missed: ", paste(missed, collapse = "; "), call. = FALSE)
}
