# Times each kind of pass over a workload's rows, beside the arithmetic and the bytes that it needs.
#
#   Rscript passes.R [threads=2] [devices=cpu,cuda] [repeats=7] [gpu=GFLOPS,GB] [workload[:rows]]...
#
# With z nonzeros in a row, a predictor or a score counts 2z operations, and a Gram matrix or a
# leverage z(z + 1). Building the row and the family's functions count nothing. The bytes are those
# read or written for each row, without the splines' tables. `of_limit` is the time that the larger
# of the two would take at the machine's peak, over the least time taken. The CPU's peaks are
# measured, and the GPU's are given by `gpu`, in GFLOP/s and GB/s.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
for (file in c("settings.R", "workloads.R", "yardstick.R")) {
  source(file.path(dirname(script), file))
}
library(fastgam)
inside <- asNamespace("fastgam")

least_time <- function(work) min(replicate(as.integer(setting("repeats", 7)), seconds(work())))

cpu_peaks <- function() {
  read_all <- compile_yardstick(file.path(dirname(script), "bandwidth.c"), "read_all")
  multiply_add <- compile_yardstick(
    file.path(dirname(script), "arithmetic.c"),
    "multiply_add",
    inside$simd_flags[[names(inside$chosen_simd())]]
  )
  x <- rep(0.5, 3e7)
  c(
    .Call(multiply_add, threads)[1] / least_time(function() .Call(multiply_add, threads)),
    8 * length(x) / least_time(function() .Call(read_all, x, threads))
  )
}

margin_bytes <- function(margin) {
  switch(
    margin$kind,
    factor = 4,
    spline = 10,
    radial = 8 * margin$width,
    8 * length(margin$x)
  )
}

time_passes <- function(w, session) {
  parsed <- inside$parse_formula(w$formula, w$data)
  rows <- inside$model_rows(parsed, w$data, quote(fit()), na.fail, threads)
  response <- inside$read_response(rows, inside$describe_family(w$family))
  margins <- inside$new_margins()
  options <- list(select = FALSE, knots = w$knots)
  blocks <- inside$start_design(parsed, rows, options, margins, session)$blocks
  engine <- inside$open_model_engine(session, rows, margins, response, blocks, 8)
  widths <- vapply(margins$all, function(margin) margin$width, 0)
  z <- sum(vapply(blocks, function(block) prod(widths[block]), 0))
  q <- sum(vapply(blocks, inside$block_columns, 0, margins = margins))
  time <- function(mode, count, ...) {
    least_time(function() inside$run_pass(engine, mode, blocks, matrix(1e-3, q, count), ...))
  }
  data.frame(
    pass = c("score", "score and Gram", "ladder", "adjoint", "fitted"),
    seconds = c(
      time("newton", 1),
      time("newton", 1, gram = TRUE),
      time("ladder", 2),
      time("adjoint", 1, diag(q)),
      time("fitted", 1, diag(q), keep = 1:5)
    ),
    flop_a_row = 2 * z * c(2, 2, 2, 2, 1) + z * (z + 1) * c(0, 1, 0, 1, 1),
    bytes_a_row = 8 + sum(vapply(margins$all, margin_bytes, 0)) + c(0, 0, 0, 0, 40)
  )
}

labels <- grep("=", arguments, value = TRUE, invert = TRUE)
if (length(labels) == 0) {
  labels <- c("logistic", "claims", "tensor", "flights")
}
for (device in setting("devices", c("cpu", if (gpu_info()$available) "cuda"))) {
  peaks <- if (device == "cpu") cpu_peaks() else 1e9 * as.numeric(setting("gpu", c(NA, NA)))
  cat(sprintf("\n%s: %.0f GFLOP/s and %.1f GB/s\n", device, peaks[1] / 1e9, peaks[2] / 1e9))
  for (label in strsplit(labels, ":")) {
    set.seed(1)
    w <- do.call(workloads[[label[1]]], as.list(as.numeric(label[-1])))
    found <- inside$with_session(device, threads, fastgam_control(), function(session) {
      time_passes(w, session)
    })
    limits <- nrow(w$data) * cbind(found$flop_a_row / peaks[1], found$bytes_a_row / peaks[2])
    found$limit <- c("arithmetic", "memory")[max.col(limits, "first")]
    found$of_limit <- pmax(limits[, 1], limits[, 2]) / found$seconds
    cat(sprintf("\n%s, %d rows\n", label[1], nrow(w$data)))
    print(found, digits = 2, row.names = FALSE)
  }
}
