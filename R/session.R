# The resources of one user-level call: its threads, progress bar, engines and shards.

# Runs `work(session)` and releases everything, however it ends. R's collector cannot see device
# memory, so engines are not left to their finalizers.
with_session <- function(device, threads, control, work) {
  session <- new.env(parent = emptyenv())
  session$device <- check_device(device)
  session$threads <- resolve_threads(threads)
  session$control <- control
  session$stage <- "Building the bases"
  # Our threads share the p x p algebra. The BLAS's own would compete with them, and its results
  # depend on their number.
  blas_threads <- .Call(ffi_blas_threads, 1L)
  algebra_threads <- .Call(ffi_algebra_threads, session$threads)
  on.exit({
    .Call(ffi_algebra_threads, algebra_threads)
    for (handle in session$handles) {
      .Call(ffi_engine_close, handle)
    }
    if (!is.null(session$pool)) {
      close_pool(session$pool)
    }
    if (!is.null(session$bar)) {
      cli::cli_progress_done(id = session$bar)
    }
    if (blas_threads > 1) .Call(ffi_blas_threads, blas_threads)
  })
  work(session)
}

resolve_threads <- function(threads) {
  if (!is.null(threads)) {
    return(check_count(threads, "threads", 1024))
  }
  limited <- !tolower(Sys.getenv("_R_CHECK_LIMIT_CORES_")) %in% c("", "false")
  min(.Call(ffi_cpu_info)$threads, if (limited) 2)
}

# What the entry points that open no engine need to know about the device.
device_settings <- function(threads, device = "cpu") {
  list(
    threads = threads,
    simd = unname(chosen_simd()),
    tile_bytes = 2^30,
    cuda = if (device == "cuda") cuda_options()
  )
}

# The engine calls this between chunks of rows. Short fits never touch cli.
progress_callback <- function(session) {
  if (!session$control$progress) {
    return(NULL)
  }
  started <- proc.time()[["elapsed"]]
  due <- getOption("cli.progress_show_after", 2)
  function() {
    elapsed <- proc.time()[["elapsed"]] - started
    if (elapsed < due) {
      return()
    }
    due <<- elapsed + 0.2
    session$bar <- session$bar %||%
      cli::cli_progress_bar(
        format = "{cli::pb_spin} {cli::pb_status}",
        current = FALSE,
        .auto_close = FALSE
      )
    status <- sprintf("%s (%.0f s)", session$stage, elapsed)
    cli::cli_progress_update(id = session$bar, status = status, force = TRUE)
  }
}
