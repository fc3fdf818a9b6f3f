# Splits the time of a call into its stages, in milliseconds.
#
#   Rscript stages.R [threads=2] [devices=cpu] [repeats=5] [workload[:rows]]...
#
# `frame` and `bases` are the host's alone. `engine` takes the rows to the device, and the later
# stages mix passes with p x p algebra. Each figure is the median of the calls after the first.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
source(file.path(dirname(script), "workloads.R"))
library(fastgam)

stages <- c(
  frame = "model_rows",
  bases = "start_design",
  engine = "open_model_engine",
  constraints = "finish_design",
  start = "working_model",
  fit = "fit_working_model",
  results = "fit_fields"
)
spent <- new.env()

timed <- function(name) {
  own <- utils::getFromNamespace(name, "fastgam")
  function(...) {
    spent[[name]] <- 1e3 * seconds(value <- own(...))
    value
  }
}

for (name in stages) {
  utils::assignInNamespace(name, timed(name), "fastgam")
}

# nolint start: object_usage_linter.
measure <- function(label, device) {
  parts <- strsplit(label, ":")[[1]]
  set.seed(1)
  w <- do.call(workloads[[parts[1]]], as.list(as.numeric(parts[-1])))
  times <- replicate(as.integer(setting("repeats", 5)) + 1, {
    gc()
    total <- 1e3 *
      seconds(fastgam(
        w$formula,
        w$family,
        w$data,
        knots = w$knots,
        device = device,
        threads = threads
      ))
    c(vapply(stages, function(name) spent[[name]], 0), total = total)
  })
  apply(times[, -1, drop = FALSE], 1, stats::median)
}
# nolint end

labels <- grep("=", arguments, value = TRUE, invert = TRUE)
if (length(labels) == 0) {
  labels <- names(workloads)
}
for (device in setting("devices", "cpu")) {
  cat(device, "with", threads, "threads\n")
  print(round(t(sapply(labels, measure, device)), 1))
}
