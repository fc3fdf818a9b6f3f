# Times whole calls of fastgam() beside its peers, at equal threads.
#
#   Rscript benchmark.R [threads=2] [devices=cpu] [repeats=3] [check=20000]
#                       [peers=discrete] [limit=600] [python=python3] [workload[:rows]]...
#
# The workloads `terms` and `families` stand for one model of each kind of term, or of each family,
# and `awkward` for models of long-tailed covariates and rare levels.
# `peers` is `all`, or some of discrete (which is discrete bam()), bam, gam, gamfit, mgcv-rust and
# pygam. The last three must be installed for `python`. A peer stops after `limit` seconds.
#
# Each fitter runs in a process of its own, so that its first call and its peak memory, data
# included, are its own too. The time is the median of the calls after the first; a first call of
# over 20 s, or of over 3 s for a peer, is not repeated. The answers are checked twice: against
# gam() on `check` rows, in standard errors, and against each peer on all of them, which agrees only
# as far as its bases and its discretisation allow. The speed-up is over the fastest peer, in its
# fastest mode, whose linear predictor is within 0.05 of fastgam's (root mean square).

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
source(file.path(dirname(script), "workloads.R"))
main_workloads <- names(workloads)
source(file.path(dirname(script), "term-workloads.R"))
source(file.path(dirname(script), "family-workloads.R"))
source(file.path(dirname(script), "awkward-workloads.R"))
source(file.path(dirname(script), "peers.R"))
groups <- list(terms = term_workloads, families = family_workloads, awkward = awkward_workloads)
workloads <- c(workloads, do.call(c, unname(groups)))
suppressPackageStartupMessages(library(mgcv))
repeats <- as.integer(setting("repeats", 3))
agreement <- 0.05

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
    discrete = fit(bam, discrete = TRUE, nthreads = threads),
    bam = fit(bam),
    gam = fit(gam, method = "REML"),
    # By default gam() stops on a flat criterion a little short of its optimum.
    reference = fit(gam, method = "REML", control = list(newton = list(conv.tol = 1e-9))),
    fit(fastgam::fastgam, device = fitter, threads = threads)
  )
}

peak_gb <- function() {
  status <- if (file.exists("/proc/self/status")) readLines("/proc/self/status")
  c(as.numeric(gsub("\\D", "", grep("^VmHWM", status, value = TRUE))) * 1024 / 1e9, NA)[1]
}

# The first call is saved at once, in case the time limit falls among the repeats.
measure <- function(fitter, label, file) {
  w <- make_workload(label)
  first <- system.time(fit <- fit_with(fitter, w))[["elapsed"]]
  result <- list(
    first = first,
    time = first,
    peak = peak_gb(),
    eta = fit$linear.predictors[compared_rows(w$data, 2000)],
    device = fit$device,
    rows = nrow(w$data)
  )
  rm(fit)
  saveRDS(result, file)
  if (repeats > 0 && first <= if (fitter %in% names(peer_modes)) 3 else 20) {
    result$time <- median(replicate(repeats, {
      gc()
      seconds(fit_with(fitter, w))
    }))
    saveRDS(result, file)
  }
}

# The worst row's distance from gam()'s linear predictor, in gam()'s standard errors.
distances_from_gam <- function(devices, label, rows) {
  w <- make_workload(label, 1e6)
  w$data <- w$data[compared_rows(w$data, rows), ]
  reference <- predict(fit_with("reference", w), se.fit = TRUE)
  vapply(
    devices,
    function(device) {
      max(abs(fit_with(device, w)$linear.predictors - reference$fit) / reference$se.fit)
    },
    0
  )
}

# Fitters with threads of their own do best over a BLAS that has none.
in_new_process <- function(fitter, label, timeout = 0) {
  file <- tempfile()
  given <- c(
    script,
    grep("=", arguments, value = TRUE),
    paste0(c("fitter=", "into="), c(fitter, file)),
    label
  )
  status <- suppressWarnings(system2(
    file.path(R.home("bin"), "Rscript"),
    shQuote(given),
    env = paste0("OPENBLAS_NUM_THREADS=", if (fitter %in% c("gam", "bam")) threads else 1),
    timeout = timeout
  ))
  if (file.exists(file)) {
    return(readRDS(file))
  }
  list(note = if (status == 124) paste("over", limit, "s") else "failed")
}

# One result for each mode of each peer.
measure_peers <- function(label) {
  start_up <- system.time(w <- make_workload(label))[["elapsed"]] + 2
  runs <- lapply(peers, function(peer) {
    lapply(peer_modes[[peer]], function(mode) {
      found <- if (peer %in% python_peers) {
        measure_in_python(file.path(dirname(script), "peers.py"), peer, mode, w, limit, repeats)
      } else {
        in_new_process(peer, label, ceiling(limit + start_up))
      }
      unknown <- list(time = NA_real_, peak = NA_real_, eta = NA_real_, note = "")
      modifyList(c(peer = peer, mode = mode, unknown), found)
    })
  })
  unlist(runs, recursive = FALSE)
}

peer_table <- function(runs, ours) {
  rows <- lapply(runs, function(run) {
    data.frame(
      run[c("peer", "mode")],
      peer_s = run$time,
      peer_gb = run$peak,
      rms_from_peer = sqrt(mean((ours$eta - run$eta)^2)),
      note = run$note
    )
  })
  do.call(rbind, rows)
}

compare <- function(label, devices, check) {
  runs <- measure_peers(label)
  distances <- if (check > 0) distances_from_gam(devices, label, check) else NA
  rows <- lapply(devices, function(device) {
    ours <- in_new_process(device, label)
    if (is.null(ours$eta)) {
      stop("fastgam() failed on ", label, ".")
    }
    table <- peer_table(runs, ours)
    if (nrow(table) > 1 && device == devices[1]) {
      print(cbind(workload = label, table), digits = 3, row.names = FALSE)
    }
    best <- table[order(table$rms_from_peer > agreement, table$peer_s)[1], ]
    data.frame(
      workload = label,
      rows = ours$rows,
      asked = device,
      ran_on = ours$device,
      best[c("peer", "peer_s")],
      first_s = ours$first,
      fastgam_s = ours$time,
      speedup = best$peer_s / ours$time,
      peer_gb = best$peer_gb,
      fastgam_gb = ours$peak,
      rms_from_peer = best$rms_from_peer
    )
  })
  cbind(do.call(rbind, rows), se_from_gam = unname(distances))
}

limit <- as.numeric(setting("limit", 600))
peers <- setting("peers", "discrete")
peers <- if (identical(peers, "all")) names(peer_modes) else peers
stopifnot("Unknown peer." = peers %in% names(peer_modes))
options(width = 160)
labels <- grep("=", arguments, value = TRUE, invert = TRUE)
if (!is.null(setting("fitter", NULL))) {
  measure(setting("fitter"), labels, setting("into"))
} else {
  devices <- setting("devices", c("cpu", if (fastgam::gpu_info()$available) "cuda"))
  cat(R.version.string, "| mgcv", format(packageVersion("mgcv")), "|", threads, "threads\n")
  if (length(labels) == 0) {
    labels <- main_workloads
  }
  if (length(labels) == 1 && labels %in% names(groups)) {
    labels <- names(groups[[labels]])
  }
  results <- NULL
  for (label in labels) {
    found <- compare(label, devices, as.numeric(setting("check", 20000)))
    line <- "%s on %s: %.3g s, %s %.3g s. "
    message(sprintf(line, label, devices, found$fastgam_s, found$peer, found$peer_s))
    results <- rbind(results, found)
  }
  print(results, digits = 3, row.names = FALSE)
  # A grid cannot follow a long tail, so there gam() is the only judge.
  comparable <- !sub(":.*", "", results$workload) %in% names(awkward_workloads)
  if (
    any(results$se_from_gam > 0.05, results$rms_from_peer[comparable] > agreement, na.rm = TRUE)
  ) {
    stop("The answers differ.")
  }
}
