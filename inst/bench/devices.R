# Times calls on the CPU and on a GPU that has started, and sets the choice of `device = "auto"`
# beside the faster. It fails if that choice takes over 20% longer, and over a millisecond longer.
#
#   Rscript devices.R [threads=] [repeats=3] [workload:size...]...
#
# The devices take turns, and each keeps its least time. `cpu_cost` and `cuda_cost` are the
# estimates that `auto` compared, which leave out the work that the host does either way.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
for (file in c("settings.R", paste0(c("", "family-", "term-", "solver-"), "workloads.R"))) {
  source(file.path(dirname(script), file))
}
library(fastgam)
options(fastgam.threads = threads, width = 120)
workloads <- c(workloads, family_workloads, term_workloads)

# Each takes sizes, and returns the call as a function of the device.
# nolint start: object_usage_linter.
fitting <- function(make) {
  function(...) {
    w <- make(...)
    function(device) fastgam(w$formula, w$family, w$data, knots = w$knots, device = device)
  }
}
solving <- function(pattern) {
  function(columns) {
    factors <- sparse_qr(pattern(), device = "cuda")
    b <- matrix(runif(nrow(factors) * columns), ncol = columns)
    function(device) solve(factors, b, device = device)
  }
}
calls <- c(
  lapply(workloads, fitting),
  lapply(sparse_patterns, solving),
  predict = function(n) {
    w <- workloads$logistic(n)
    fit <- fastgam(w$formula, w$family, w$data[seq_len(min(n, 1e4)), ])
    function(device) predict(fit, w$data, se.fit = TRUE, device = device)
  },
  cubature = function(n) {
    fit <- fitting(workloads$medium)(n)("cpu")
    function(device) cubature_covariance(fit, device = device)
  },
  dense = function(n, p) {
    x <- matrix(runif(n * p), n)
    function(device) penalized_solve(x, x[, 1], diag(p), device = device)
  },
  pcg = function(n) {
    rows <- simulate_rows(n, c(14, 12), 20)
    function(device) {
      hessian <- row_hessian(rows$designs, rows$blocks, device = device)
      pcg_solve(hessian, sin(seq_len(nrow(hessian))), penalty = 1e4)
    }
  },
  kernel = function(n) {
    points <- cbind(runif(n, -90, 90), runif(n, -180, 180))
    function(device) sphere_kernel(points, points[1:200, ], device = device)
  }
)
# nolint end

# The last decision of `auto`. A call that makes none stays on the CPU.
decision <- new.env()
decide <- utils::getFromNamespace("faster_device", "fastgam")
recording <- function(device, cpu, cuda, bytes) {
  chosen <- decide(device, cpu, cuda, bytes)
  if (device == "auto") {
    decision$last <- list(auto = chosen, cpu_cost = cpu, cuda_cost = cuda)
  }
  chosen
}
utils::assignInNamespace("faster_device", recording, "fastgam")

compare <- function(label) {
  parts <- strsplit(label, ":")[[1]]
  set.seed(1)
  run <- do.call(calls[[parts[1]]], as.list(as.numeric(parts[-1])))
  decision$last <- list(auto = "cpu", cpu_cost = NA, cuda_cost = NA)
  run("auto")
  chosen <- decision$last
  if (chosen$auto == "cpu") {
    run("cuda")
  }
  turns <- replicate(
    as.integer(setting("repeats", 3)),
    c(cpu = seconds(run("cpu")), cuda = seconds(run("cuda")))
  )
  times <- apply(turns, 1, min)
  data.frame(label, t(times), chosen, over_best = times[[chosen$auto]] / min(times))
}

labels <- grep("=", arguments, value = TRUE, invert = TRUE)
if (length(labels) == 0) {
  each <- function(names, sizes) c(t(outer(names, sizes, paste, sep = ":")))
  labels <- c(
    each(c("small", "medium", "logistic", "tensor", "nb"), c("1e3", "1e4", "1e5", "1e6")),
    each(c("medium", "biobank", "claims"), c("2e4", "2e5")),
    "flights:4e5",
    each(c("predict", "cubature", "pcg", "kernel"), c("1e3", "2e4", "2e5")),
    each("dense", c("1e3:20", "2e4:50", "2e5:20", "1e5:200", "1e4:1000")),
    each(names(sparse_patterns), c(1, 32, 512))
  )
}
invisible(pirls_rows(gaussian(), 0, 0, device = "cuda"))
results <- do.call(rbind, lapply(labels, compare))
print(results, digits = 3, row.names = FALSE)
lost <- (results$over_best - 1) * pmin(results$cpu, results$cuda)
if (any(results$over_best > 1.2 & lost > 1e-3)) {
  stop("`auto` chose a device that is over 20% slower.")
}
