# Times fits to shards on the `logistic` workload.
#
#   Rscript inst/bench/shards.R [parts=files,cluster,bam] [rows=1e7] [threads=] [devices=cpu]
#     [workers=1,2] [memory_rows=1e7] [bam_rows=2e5] [folder=]
#
# files    `rows` in Parquet, beside `memory_rows` in a data frame, with each process's peak memory
# cluster  the same files on one-thread workers, with the cost of a pass and the bytes that it moves
# bam      `bam_rows` in a data frame, on the most workers, beside mgcv's bam(cluster = )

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
  parallel::clusterEvalQ(cluster, {
    library(fastgam)
    loadNamespace("arrow")
  })
  work(cluster)
}

write_files <- function(folder) {
  sizes <- diff(unique(c(seq(0, rows, by = min(1e6, ceiling(rows / 8))), rows)))
  for (i in seq_along(sizes)) {
    set.seed(i)
    data <- workloads$logistic(sizes[i])$data
    arrow::write_parquet(
      data[all.vars(model$formula)],
      file.path(folder, sprintf("%05d.parquet", i))
    )
  }
}

# Runs in a process of its own, whose peak memory is then the fit's and the data's.
measure <- function(model, folder, workload, n, device, threads) {
  set.seed(1)
  data <- if (is.null(folder)) workload(n)$data else arrow::open_dataset(folder)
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

time_files <- function(folder, device) {
  run <- function(label, folder, n) {
    found <- with_cluster(1, function(cluster) {
      parallel::clusterExport(cluster, c("additive_frame", "wiggle", "smooths"))
      parallel::clusterCall(cluster, measure, model, folder, workloads$logistic, n, device, threads)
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
    run("Parquet", folder, rows) / in_memory
  ))
}

# For each round of a fit: its request, its seconds, and the bytes to and from one worker.
traffic <- new.env()
count_traffic <- function() {
  entry <- quote(started <- proc.time()[["elapsed"]])
  exit <- bquote({
    request <- if (is.raw(messages[[1]])) unserialize(messages[[1]])
    pass <- if (identical(request$fun, pass_store)) request$arguments[[1]]
    round <- data.frame(
      full_pass = identical(pass$mode, "newton") && pass$gram && pass$stride == 1,
      gather = identical(request$arguments[1], list(part_columns)),
      seconds = proc.time()[["elapsed"]] - started,
      bytes = length(messages[[1]]) + length(returnValue()[[1]])
    )
    assign("rounds", rbind(.(traffic)$rounds, round), .(traffic))
  })
  suppressMessages(trace("exchange", entry, exit, print = FALSE, where = asNamespace("fastgam")))
}

time_workers <- function(cluster, folder, device) {
  traffic$rounds <- NULL
  data <- arrow::open_dataset(folder)
  time <- seconds(
    fastgam(model$formula, model$family, data, cluster = cluster, threads = 1, device = device)
  )
  rounds <- traffic$rounds
  pass <- rounds[rounds$full_pass, ]
  cat(
    sprintf("%-5s %d workers, %.0e rows: %6.1f s", device, length(cluster), rows, time),
    sprintf("in %d rounds, %.1f s of it between them\n", nrow(rounds), time - sum(rounds$seconds)),
    sprintf("     a pass with X'WX: %.2f s,", median(pass$seconds)),
    sprintf("%.0f kB a worker\n", median(pass$bytes) / 1e3),
    sprintf("     a worker's traffic: %.0f MB for knots,", sum(rounds$bytes[rounds$gather]) / 1e6),
    sprintf("%.1f MB otherwise\n", sum(rounds$bytes[!rounds$gather]) / 1e6)
  )
  time
}

time_cluster <- function(folder, device) {
  times <- vapply(workers, with_cluster, 0, function(cluster) time_workers(cluster, folder, device))
  gain <- times[1] / times[length(times)]
  cat(sprintf("      %d workers are %.2fx as fast as %d\n", max(workers), gain, workers[1]))
}

time_bam <- function() {
  set.seed(1)
  data <- workloads$logistic(as.numeric(setting("bam_rows", 2e5)))$data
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
  if (any(c("files", "cluster") %in% parts) && !dir.exists(folder)) {
    dir.create(folder)
    if (is.null(setting("folder", NULL))) {
      on.exit(unlink(folder, recursive = TRUE))
    }
    write_files(folder)
  }
  count_traffic()
  for (device in devices) {
    if ("files" %in% parts) {
      time_files(folder, device)
    }
    if ("cluster" %in% parts) time_cluster(folder, device)
  }
  if ("bam" %in% parts) time_bam()
}
# nolint end

main()
