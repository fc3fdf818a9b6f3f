# Times one iteration of pcg_solve() beside the time that the CPU needs just to read the packed
# rows. At 195,000 rows, r = 20 and p = 44 it fails unless the CPU reaches 70% of that bandwidth
# and the GPU takes at most 0.2 ms.
#
#   Rscript pcg.R [threads=2] [devices=cpu,cuda] [repeats=15] [workload ...]
#
# An iteration's time is that of a whole solve, divided by its products. The yardstick is
# bandwidth.c, compiled for this processor and run on the same memory with the same threads. The
# two alternate, and each keeps its best time.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
source(file.path(dirname(script), "yardstick.R"))
source(file.path(dirname(script), "solver-workloads.R"))
library(fastgam)

workloads <- list(
  flex = list(n = 195000, widths = c(14, 12), r = 20),
  rigid = list(n = 1950000, widths = c(14, 12), r = 2),
  wide = list(n = 5000, widths = c(3000, 1982), r = 20),
  small = list(n = 2000, widths = c(14, 12), r = 20),
  tall = list(n = 1950000, widths = c(14, 12), r = 20)
)

measure <- function(label, rows, device) {
  build <- function() row_hessian(rows$designs, rows$blocks, device = device, threads = threads)
  build()
  build_time <- seconds(hessian <- build())
  panels <- hessian@packed$panels
  b <- sin(seq_len(nrow(hessian)))
  solve <- function() pcg_solve(hessian, b, penalty = 1e4, max_iter = 50)
  products <- solve()$iterations + 1
  times <- replicate(as.integer(setting("repeats", 15)), {
    c(
      seconds(solve()),
      seconds(
        for (i in seq_len(products)) {
          .Call(read_all, panels, threads)
        }
      )
    )
  })
  best <- apply(times, 1, min) / products
  data.frame(
    workload = label,
    device = device,
    rows = dim(rows$blocks)[3],
    p = nrow(hessian),
    packed_mb = 8e-6 * length(panels),
    build_s = build_time,
    products = products,
    iteration_ms = 1000 * best[1],
    gb_per_s = 8e-9 * length(panels) / best[1],
    cpu_read_gb_per_s = 8e-9 * length(panels) / best[2],
    share = best[2] / best[1]
  )
}

read_all <- compile_yardstick(file.path(dirname(script), "bandwidth.c"), "read_all")
labels <- grep("=", arguments, value = TRUE, invert = TRUE)
devices <- setting("devices", c("cpu", if (gpu_info()$available) "cuda"))
cat(R.version.string, "|", threads, "threads\n")
results <- NULL
for (label in if (length(labels) > 0) labels else setdiff(names(workloads), "tall")) {
  message("Timing ", label)
  rows <- do.call(simulate_rows, workloads[[label]])
  for (device in devices) {
    results <- rbind(results, measure(label, rows, device))
  }
}
options(width = 160)
print(results, digits = 3, row.names = FALSE)
flex <- results[results$workload == "flex", ]
if (any(ifelse(flex$device == "cpu", flex$share < 0.7, flex$iteration_ms > 0.2))) {
  stop("An iteration is slower than its target.")
}
