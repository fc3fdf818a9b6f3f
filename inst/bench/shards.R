# Times fits to shards on the `logistic` workload.
#
#   Rscript inst/bench/shards.R [parts=files,cluster,bam] [rows=1e7] [threads=] [devices=cpu]
#     [workers=1,2] [memory_rows=1e7] [bam_rows=1e5] [folder=]
#
# files    `rows` in Parquet, beside `memory_rows` in a data frame, with each process's peak memory
# cluster  `rows` in .rds files on one-thread workers, with the cost of a pass and the bytes moved
# bam      `bam_rows` in a data frame, on the most workers, beside mgcv's bam(cluster = )
# memory   `rows` in a data frame, fitted twice in this process
#
# Only `files` needs arrow. `folder` keeps the data between runs with the same `rows`.

here <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
source(file.path(here, "settings.R"))
source(file.path(here, "workloads.R"))
library(fastgam)

# nolint start: object_usage_linter.
parts <- setting("parts", c("files", "cluster", "bam"))
rows <- as.numeric(setting("rows", 1e7))
workers <- as.integer(setting("workers", unique(c(1, min(threads, 8)))))
devices <- setting("devices", "cpu")
model <- workloads$logistic(10)

seconds <- function(code) system.time(code)[["elapsed"]]

with_cluster <- function(size, work) {
  cluster <- parallel::makeCluster(size, master = "127.0.0.1")
  on.exit(parallel::stopCluster(cluster))
  parallel::clusterEvalQ(cluster, library(fastgam))
  work(cluster)
}

block_sizes <- diff(unique(c(seq(0, rows, by = min(1.25e6, ceiling(rows / 8))), rows)))

# Calls `save(data, i)` for each block of the rows, in parallel.
make_blocks <- function(save) {
  make <- function(i) {
    set.seed(i)
    save(workloads$logistic(block_sizes[i])$data[all.vars(model$formula)], i)
    TRUE
  }
  stopifnot(vapply(
    parallel::mclapply(seq_along(block_sizes), make, mc.cores = threads),
    isTRUE,
    NA
  ))
}

# The files of the blocks, which are written if they are not there.
block_files <- function(folder, extension, write) {
  files <- file.path(folder, sprintf("%05d.%s", seq_along(block_sizes), extension))
  if (!all(file.exists(files))) {
    make_blocks(function(data, i) write(data, files[i]))
  }
  files
}

# The blocks meet in a file for each column, which is then read in one piece.
whole_frame <- function(folder) {
  template <- workloads$logistic(1000)$data[all.vars(model$formula)]
  files <- file.path(folder, names(template))
  file.create(files)
  on.exit(unlink(files))
  make_blocks(function(data, i) {
    for (j in seq_along(data)) {
      output <- file(files[j], "r+b")
      seek(output, sum(block_sizes[seq_len(i - 1)]) * (4 + 4 * is.double(data[[j]])), rw = "write")
      writeBin(c(unclass(data[[j]])), output)
      close(output)
    }
  })
  list2DF(Map(template, files, f = function(like, file) {
    `attributes<-`(readBin(file, typeof(like), rows), attributes(like))
  }))
}

time_memory <- function(folder) {
  made <- seconds(data <- whole_frame(folder))
  cat(sprintf("%.0e rows made in %.1f s\n", rows, made))
  for (device in rep(devices, each = 2)) {
    time <- seconds(
      passes <- fastgam(model$formula, model$family, data, device = device, threads = threads)$iter
    )
    cat(sprintf("%-5s %.0e rows in memory: %.2f s, %d passes\n", device, rows, time, passes))
  }
}

# Runs in a process of its own, whose peak memory is then the fit's and the data's.
measure <- function(model, files, workload, n, device, threads) {
  set.seed(1)
  data <- if (is.null(files)) workload(n)$data else arrow::open_dataset(files)
  time <- system.time(
    fit <- fastgam::fastgam(model$formula, model$family, data, device = device, threads = threads)
  )
  peak <- grep("^VmHWM", readLines("/proc/self/status"), value = TRUE)
  c(
    seconds = time[["elapsed"]],
    gb = as.numeric(gsub("\\D", "", peak)) / 2^20,
    passes = fit$iter,
    cpu = sum(time[1:2])
  )
}

time_files <- function(files, device) {
  run <- function(label, files, n) {
    found <- with_cluster(1, function(cluster) {
      parallel::clusterExport(cluster, c("additive_frame", "wiggle", "smooths"))
      parallel::clusterCall(cluster, measure, model, files, workloads$logistic, n, device, threads)
    })[[1]]
    cat(sprintf(
      "%-5s %-10s %.0e rows: %6.1f s (%.1f s of CPU), %4.0f ns a row, %d passes, peak %.2f GB\n",
      device,
      label,
      n,
      found[["seconds"]],
      found[["cpu"]],
      1e9 * found[["seconds"]] / n,
      found[["passes"]],
      found[["gb"]]
    ))
    found[["seconds"]] / n
  }
  in_memory <- run("data frame", NULL, as.numeric(setting("memory_rows", min(rows, 1e7))))
  cat(sprintf(
    "      Parquet takes %.2fx the time a row\n",
    run("Parquet", files, rows) / in_memory
  ))
}

# For each round of a fit: its request, its seconds, and the bytes to and from one worker.
traffic <- new.env()
count_traffic <- function() {
  entry <- quote(started <- proc.time()[["elapsed"]])
  exit <- bquote({
    if (is.raw(messages[[1]])) {
      took <- proc.time()[["elapsed"]] - started
      request <- unserialize(messages[[1]])
      pass <- if (identical(request$fun, pass_store)) request$arguments[[1]]
      ranking <- c(sort_share, encode_share, share_blocks, share_at, share_in)
      round <- c(
        full_pass = identical(pass$mode, "newton") && pass$gram && pass$stride == 1,
        knots = any(vapply(ranking, identical, NA, request$fun)),
        seconds = took,
        bytes = length(messages[[1]]) + sum(lengths(returnValue()[[1]]))
      )
      assign("rounds", rbind(.(traffic)$rounds, round), .(traffic))
    }
  })
  suppressMessages({
    trace("exchange", entry, exit, print = FALSE, where = asNamespace("fastgam"))
    note <- bquote(assign("threads", session$threads, .(traffic)))
    trace("new_sharded_rows", note, print = FALSE, where = asNamespace("fastgam"))
  })
}

time_workers <- function(cluster, files, device) {
  fit <- function(data) {
    fastgam(model$formula, model$family, data, cluster = cluster, threads = 1, device = device)
  }
  # The first fit on a worker loads the package's code.
  fit(split(workloads$logistic(8000)$data, 1:8))
  traffic$rounds <- NULL
  shards <- lapply(files, function(file) as.function(list(call("readRDS", file)), baseenv()))
  gc()
  collecting <- gc.time()[3]
  time <- system.time(fit(shards), gcFirst = FALSE)[["elapsed"]]
  collecting <- gc.time()[3] - collecting
  rounds <- as.data.frame(traffic$rounds)
  pass <- rounds[rounds$full_pass == 1, ]
  megabytes <- tapply(rounds$bytes, rounds$knots, sum) / 1e6
  cat(
    sprintf("%-5s %d workers, %.0e rows: %6.2f s", device, length(cluster), rows, time),
    sprintf("in %d rounds, %.2f s of it between them\n", nrow(rounds), time - sum(rounds$seconds)),
    sprintf(
      "     this process: %d threads, %.2f s collecting garbage\n",
      traffic$threads,
      collecting
    ),
    sprintf("     a pass with X'WX: %.2f s,", median(pass$seconds)),
    sprintf("%.0f kB a worker\n", median(pass$bytes) / 1e3),
    sprintf("     the rounds for knots: %.2f s,", sum(rounds$seconds[rounds$knots == 1])),
    sprintf("%.1f MB a worker; other traffic: %.1f MB\n", megabytes[["1"]], megabytes[["0"]])
  )
  time
}

time_cluster <- function(files, device) {
  times <- vapply(workers, with_cluster, 0, function(cluster) time_workers(cluster, files, device))
  gain <- times[1] / times[length(times)]
  cat(sprintf("      %d workers are %.2fx as fast as %d\n", max(workers), gain, workers[1]))
}

time_bam <- function() {
  set.seed(1)
  data <- workloads$logistic(as.numeric(setting("bam_rows", 1e5)))$data
  times <- with_cluster(max(workers), function(cluster) {
    c(
      seconds(fastgam(model$formula, model$family, data, cluster = cluster, threads = 1)),
      seconds(mgcv::bam(model$formula, model$family, data, cluster = cluster))
    )
  })
  cat(sprintf(
    "%d workers, %.0e rows: %.1f s, and bam(cluster = ) %.1f s: %.1fx\n",
    max(workers),
    nrow(data),
    times[1],
    times[2],
    times[2] / times[1]
  ))
}

main <- function() {
  folder <- setting("folder", tempfile())
  dir.create(folder, showWarnings = FALSE)
  if (is.null(setting("folder", NULL))) {
    on.exit(unlink(folder, recursive = TRUE))
  }
  if ("files" %in% parts) {
    files <- block_files(folder, "parquet", function(data, file) arrow::write_parquet(data, file))
    lapply(devices, time_files, files = files)
  }
  if ("cluster" %in% parts) {
    files <- block_files(folder, "rds", function(data, file) saveRDS(data, file, compress = FALSE))
    count_traffic()
    lapply(devices, time_cluster, files = files)
  }
  if ("bam" %in% parts) {
    time_bam()
  }
  if ("memory" %in% parts) time_memory(folder)
}
# nolint end

main()
