# Times fits on the CPU and on a GPU that has started, and sets the choice of `device = "auto"`
# beside the faster. It fails if that choice takes over 20% longer.
#
#   Rscript devices.R [threads=] [repeats=3] [workload:rows]...
#
# The devices take turns, and each keeps its least time.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
for (file in c("settings.R", "workloads.R", "family-workloads.R", "term-workloads.R")) {
  source(file.path(dirname(script), file))
}
library(fastgam)
workloads <- c(workloads, family_workloads, term_workloads)

compare <- function(label) {
  parts <- strsplit(label, ":")[[1]]
  set.seed(1)
  w <- workloads[[parts[1]]](as.numeric(parts[2]))
  fit <- function(device) {
    fastgam(w$formula, w$family, w$data, knots = w$knots, device = device, threads = threads)
  }
  seconds <- function(device) system.time(fit(device), gcFirst = FALSE)[["elapsed"]]
  fit("cuda")
  turns <- replicate(
    as.integer(setting("repeats", 3)),
    vapply(c(cpu = "cpu", cuda = "cuda"), seconds, 0)
  )
  times <- apply(turns, 1, min)
  auto <- fit("auto")$device
  data.frame(label, t(times), auto, over_best = times[[auto]] / min(times))
}

labels <- grep("=", arguments, value = TRUE, invert = TRUE)
if (length(labels) == 0) {
  sizes <- c("1e3", "1e4", "1e5", "1e6")
  models <- c("small", "medium", "logistic", "tensor", "nb")
  labels <- c(
    t(outer(models, sizes, paste, sep = ":")),
    "medium:2e4",
    "biobank:2e4",
    "biobank:2e5",
    "flights:4e5"
  )
}
results <- do.call(rbind, lapply(labels, compare))
print(results, digits = 3, row.names = FALSE)
if (any(results$over_best > 1.2)) {
  stop("`auto` chose a device that is over 20% slower.")
}
