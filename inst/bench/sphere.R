# Times the functions for the sphere beside their peers, and fails if one misses its target.
#
#   Rscript sphere.R [threads=2] [devices=cpu,cuda] [repeats=5] [rows=2e5] [k=200] [part ...]
#
# The parts are
#   matrices  sphere_kernel(), sphere_basis() and sphere_centers(), beside tcrossprod() making a
#             matrix of the same size on one thread
#   fits      fastgam() with bs = "sphere" and with bs = "sos", beside a discrete bam() with "sos"
#   solve     penalized_solve() on the basis, beside qr.solve() on the augmented matrix
#
# The time is the median of the calls after the first; a first call of over 3 s is not repeated.
# No gc() comes between them: it would shrink R's heap, and so force a full collection in each.
# Run it with OPENBLAS_NUM_THREADS=1, which is the peers' setting. The targets are for the default
# sizes.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
suppressPackageStartupMessages(library(fastgam))

n <- as.numeric(setting("rows", 2e5))
k <- as.numeric(setting("k", 200))
devices <- setting("devices", c("cpu", if (gpu_info()$available) "cuda"))
set.seed(1)
d <- data.frame(lat = asin(runif(n, -1, 1)) * 180 / pi, lon = runif(n, -180, 180))
d$y <- cos(d$lat * pi / 180)^2 * sin(3 * d$lon * pi / 180) + sin(4 * d$lat * pi / 180) + rnorm(n)
points <- as.matrix(d[c("lat", "lon")])
centers <- sphere_centers(points, k)

# The `time` of `run()`, and the `summary` of its result.
measure <- function(run, summary = function(result) NULL) {
  first <- system.time(result <- run())[["elapsed"]]
  result <- summary(result)
  repeats <- if (first > 3) 0 else as.integer(setting("repeats", 5))
  later <- vapply(seq_len(repeats), function(i) system.time(run(), FALSE)[["elapsed"]], 0)
  list(time = if (repeats > 0) median(later) else first, summary = result)
}

# A row for each device. `run` takes `device` and `threads`, and `targets` has the seconds allowed.
compare <- function(task, peer, run, targets = NULL, summary = function(result) NULL) {
  rows <- lapply(devices, function(device) {
    ours <- measure(function() run(device = device, threads = threads), summary)
    data.frame(
      task = task,
      device = device,
      peer_s = peer$time,
      fastgam_s = ours$time,
      speedup = peer$time / ours$time,
      target_s = unname(c(targets, none = NA_real_)[device]),
      rms_from_peer = if (is.null(peer$summary)) NA else sqrt(mean((ours$summary - peer$summary)^2))
    )
  })
  do.call(rbind, rows)
}

time_matrices <- function() {
  left <- matrix(rnorm(3 * n), n)
  right <- matrix(rnorm(3 * k), k)
  peer <- measure(function() tcrossprod(left, right))
  kernel <- function(...) sphere_kernel(points, centers, ...)
  rbind(
    compare("sphere_kernel", peer, kernel, c(cpu = peer$time, cuda = 0.12)),
    compare("sphere_kernel, lmax = 2000", peer, function(...) kernel(lmax = 2000, ...)),
    compare("sphere_kernel, lmax = Inf", peer, function(...) kernel(lmax = Inf, ...)),
    compare("sphere_basis", peer, function(...) sphere_basis(points, centers, ...)),
    compare(
      "sphere_centers",
      peer,
      function(...) sphere_centers(points, k, ...),
      c(cpu = peer$time / 4)
    )
  )
}

time_fits <- function() {
  formula <- function(basis) eval(bquote(y ~ s(lat, lon, bs = .(basis), k = .(k))))
  fit <- function(basis) function(...) fastgam(formula(basis), data = d, ...)
  bam <- function() mgcv::bam(formula("sos"), data = d, discrete = TRUE, nthreads = threads)
  peer <- measure(bam, fitted)
  rbind(
    compare("fit, sphere", peer, fit("sphere"), peer$time / c(cpu = 20, cuda = 100), fitted),
    compare("fit, sos", peer, fit("sos"), summary = fitted)
  )
}

time_solve <- function() {
  basis <- sphere_basis(points, centers)
  penalty <- 1e-3 * basis$S
  peer <- measure(
    function() qr.solve(rbind(basis$X, chol(penalty)), c(d$y, numeric(k - 1)), tol = 1e-14),
    function(coef) basis$X %*% coef
  )
  solve <- function(...) penalized_solve(basis$X, d$y, penalty, ...)
  compare("penalized_solve", peer, solve, summary = function(fit) basis$X %*% fit$coefficients)
}

parts <- list(matrices = time_matrices, fits = time_fits, solve = time_solve)
chosen <- grep("=", arguments, value = TRUE, invert = TRUE)
if (length(chosen) > 0) {
  parts <- parts[match.arg(chosen, names(parts), several.ok = TRUE)]
}
cat(R.version.string, "| mgcv", format(packageVersion("mgcv")), "|", threads, "threads\n")
results <- do.call(rbind, lapply(parts, function(part) part()))
options(width = 160)
print(results, digits = 3, row.names = FALSE)
# bam() rounds the coordinates to a grid, and "sos" is another basis than "sphere".
if (any(results$rms_from_peer > 0.1, na.rm = TRUE)) {
  stop("The answers differ.")
}
if (n == 2e5 && k == 200 && any(results$fastgam_s > results$target_s, na.rm = TRUE)) {
  stop("A time is over its target.")
}
