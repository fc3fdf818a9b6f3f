# Times solve() on sparse_qr() factors beside Matrix's qr.coef() on the same factors, transfers
# included. It fails if the answers differ, or if in double precision the grid misses a target: as
# fast for one right-hand side and 8 times as fast for 64 on the CPU, and 50 times as fast for 1,024
# on the GPU.
#
#   Rscript sparse-qr.R [threads=2] [devices=cpu,cuda] [precisions=double,single]
#     [columns=1,64,1024] [side=120] [pattern ...]
#
# A time is the median of calls repeated for about a third of a second. Matrix has no threads here.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
source(file.path(dirname(script), "solver-workloads.R"))
suppressPackageStartupMessages(library(Matrix))
library(fastgam)
side <- as.integer(setting("side", 120))

measure <- function(run) {
  times <- numeric()
  while (sum(times) < 0.3 || (length(times) < 3 && sum(times) < 2)) {
    started <- Sys.time()
    result <- run()
    times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
  }
  list(result = result, ms = 1000 * median(times))
}

compare <- function(label, variants, columns, threads) {
  set.seed(1)
  pattern <- sparse_patterns[[label]] # nolint: object_usage_linter.
  a <- if (label == "grid") pattern(side) else pattern()
  factorising <- system.time(peer <- qr(a))[["elapsed"]]
  analysing <- system.time(sparse_qr(peer, device = "cpu"))[["elapsed"]]
  cat(sprintf(
    "%s: %d by %d, %d nonzeros in V; qr() %.3f s, sparse_qr() on its result %.3f s\n",
    label,
    nrow(a),
    ncol(a),
    length(peer@V@x),
    factorising,
    analysing
  ))
  ours <- Map(sparse_qr, list(peer), variants$precision, variants$device, threads)
  rows <- lapply(columns, function(k) {
    b <- matrix(rnorm(nrow(a) * k), ncol = k)
    theirs <- measure(function() qr.coef(peer, b))
    expected <- as.matrix(theirs$result)
    figures <- vapply(ours, FUN.VALUE = c(fastgam_ms = 0, ratio = 0, error = 0), function(f) {
      own <- measure(function() solve(f, b))
      c(own$ms, theirs$ms / own$ms, max(abs(own$result - expected)) / max(abs(expected)))
    })
    data.frame(pattern = label, columns = k, variants, matrix_ms = theirs$ms, t(figures))
  })
  do.call(rbind, rows)
}

labels <- grep("=", arguments, value = TRUE, invert = TRUE)
variants <- expand.grid(
  precision = setting("precisions", c("double", "single")),
  device = setting("devices", c("cpu", if (gpu_info()$available) "cuda")),
  stringsAsFactors = FALSE
)
columns <- as.integer(setting("columns", c(1, 64, 1024)))
cat(R.version.string, "| Matrix", format(packageVersion("Matrix")), "|", threads, "threads\n")
results <- NULL
for (label in if (length(labels) > 0) labels else names(sparse_patterns)) {
  results <- rbind(results, compare(label, variants, columns, threads))
}
options(width = 160)
print(results, digits = 3, row.names = FALSE)
if (any(results$error > c(double = 1e-10, single = 1e-4)[results$precision])) {
  stop("The answers differ.")
}
targets <- c("cpu 1" = 1, "cpu 64" = 8, "cuda 1024" = 50)
judged <- results[results$pattern == "grid" & results$precision == "double", ]
if (any(judged$ratio < targets[paste(judged$device, judged$columns)], na.rm = TRUE)) {
  stop("The grid is slower than its target.")
}
