# What `device = "auto"` chooses. The costs are seconds on the GPU machine of docs/performance.md,
# without the work that the host does either way, and are fitted to inst/bench/devices.R.

check_device <- function(device) {
  device <- check_choice(device, "device", c("auto", "cpu", "cuda"))
  if (device == "cuda") {
    require_gpu()
  }
  device
}

# What the GPU would have saved in this process, had it been started.
forgone <- list2env(list(seconds = 0))

# A call pays for starting the GPU if it gains that much, with the calls before it.
faster_device <- function(device, cpu, cuda, bytes) {
  if (device != "auto") {
    return(device)
  }
  if (cpu <= cuda) {
    return("cpu")
  }
  forgone$seconds <- forgone$seconds + cpu - cuda
  if (forgone$seconds < 0.7 && !.Call(ffi_gpu_counters)[["started"]]) {
    return("cpu")
  }
  info <- gpu_info()
  if (info$available && bytes < info$memory / 2) "cuda" else "cpu"
}

# The CPU's time for a row's likelihood.
row_seconds <- function(family) {
  if (family$variant %in% c("composed", "custom")) {
    return(4e-8)
  }
  if (family$variant != "joint") {
    1e-8
  } else if (length(family$theta) == 0) {
    6e-8
  } else {
    2e-6
  }
}

# The CPU works on a row's nonzeros and the GPU on all its columns, after uploading them.
engine_device <- function(session, n, margins, family, blocks, passes) {
  if (session$device != "auto") {
    return(session$device)
  }
  of_margins <- function(field) vapply(margins, function(margin) margin[[field]], 0)
  of_blocks <- function(sizes) sum(vapply(blocks, function(block) prod(sizes[block[block > 0]]), 0))
  nonzeros <- of_blocks(of_margins("width"))
  columns <- of_blocks(of_margins("columns"))
  radial <- Filter(function(margin) margin$kind == "radial", margins)
  radial_work <- sum(vapply(radial, function(margin) length(margin$coef), 0))
  bytes <- 8 * n * (4 + sum(vapply(margins, function(margin) max(length(margin$x), 1), 0)))
  row <- row_seconds(family) + 1.8e-11 * nonzeros^2 + 1.5e-9 * nonzeros + 2e-10 * columns
  busy <- min(session$threads, n / 4000 + 1)
  faster_device(
    "auto",
    cpu = n * (passes * row + 4e-11 * radial_work) / busy^0.7 + 6e-8 * passes * columns^2,
    cuda = 0.002 + 1e-10 * bytes + n * passes * (2e-11 * columns + 3e-14 * columns^2),
    bytes
  )
}

# For the QR factor of a dense matrix.
triangle_device <- function(device, threads, rows, columns) {
  bytes <- 8 * rows * columns
  work <- rows * columns^2
  busy <- min(threads, bytes / 2^22 + 1)
  faster_device(device, 2e-10 * work / busy^0.7, 0.001 + 2e-10 * bytes + 3e-12 * work, 0)
}

# For `columns` right-hand sides, with factors of `values` numbers and of dimensions `shape`.
sparse_device <- function(device, threads, values, shape, columns) {
  reading <- 1.25e-9 * values
  solving <- columns * (4.5e-11 * values + 7.5e-9 * sum(shape)) / min(threads, columns / 16 + 1)^0.8
  faster_device(
    device,
    cpu = sqrt(reading^2 + solving^2), # the two overlap
    cuda = 0.001 + 1e-9 * values + columns * (3e-12 * values + 7e-10 * sum(shape)),
    12 * values
  )
}

# For an upload and then a hundred products.
hessian_device <- function(device, threads, packed) {
  bytes <- 8 * length(packed$panels)
  faster_device(device, 2.2e-9 * bytes / threads^0.75, 0.003 + 2e-10 * bytes, bytes)
}
