#' Describe the GPU
#'
#' Reports the GPU that `device = "cuda"` would use, or why there is none. fastgam uses the first
#' device that CUDA lists; choose another with the environment variable `CUDA_VISIBLE_DEVICES`.
#'
#' NVRTC and cuBLAS are looked for in `CUDA_HOME`, in the toolkit found at installation, on the
#' system's library path and in `/usr/local/cuda`. Compiled kernels are cached in
#' `tools::R_user_dir("fastgam", "cache")`, or in the folder named by the option
#' `fastgam.cache_dir`; the newest 200 are kept, and deleting them is safe.
#'
#' A fit uploads its rows once if they take at most half of the GPU's free memory, and otherwise
#' streams them on each pass, to the same answer. To leave room for other work, set the option
#' `fastgam.gpu_mb` to the number of megabytes that a fit may count as free.
#'
#' @return A list with `available`. If that is `FALSE` it has the `reason`. Otherwise it has the
#'   device's `name`, its `memory` in bytes and its `architecture` (90 for `sm_90`), and the CUDA
#'   versions of the `driver` and of `nvrtc` (12040 for 12.4).
#' @examples
#' gpu_info()
#' @export
gpu_info <- function() {
  info <- tryCatch(
    c(list(available = TRUE), .Call(ffi_gpu_info, Sys.getenv("CUDA_HOME"))),
    fastgam_error_device = function(e) list(available = FALSE, reason = conditionMessage(e))
  )
  structure(info, class = "fastgam_gpu_info")
}

#' @export
print.fastgam_gpu_info <- function(x, ...) {
  version <- function(code) sprintf("%d.%d", code %/% 1000, code %% 1000 %/% 10)
  writeLines(
    if (x$available) {
      sprintf(
        "%s: %.0f GiB, sm_%d, driver for CUDA %s, NVRTC %s",
        x$name,
        x$memory / 2^30,
        x$architecture,
        version(x$driver),
        version(x$nvrtc)
      )
    } else {
      paste("No GPU can be used.", x$reason)
    }
  )
  invisible(x)
}

require_gpu <- function() {
  info <- gpu_info()
  if (!info$available) {
    abort("device", "`device = \"cuda\"` needs a GPU. %s\nUse `device = \"cpu\"`.", info$reason)
  }
}

cuda_options <- function() {
  list(
    home = Sys.getenv("CUDA_HOME"),
    cache = cache_folder(),
    memory = 2^20 * check_positive(getOption("fastgam.gpu_mb", 1e9), "fastgam.gpu_mb"),
    sources = kernel_sources()
  )
}

# Seconds for `passes` passes on each device, roughly fitted to docs/performance.md. The CPU works
# on a row's nonzeros and the GPU on all its columns, after starting up and uploading.
device_costs <- function(n, margins, blocks, passes, threads) {
  of_margins <- function(field) vapply(margins, function(margin) margin[[field]], 0)
  of_blocks <- function(sizes) sum(vapply(blocks, function(block) prod(sizes[block]), 0))
  nonzeros <- of_blocks(of_margins("width"))
  columns <- of_blocks(of_margins("columns"))
  radial <- Filter(function(margin) margin$kind == "radial", margins)
  radial_work <- sum(vapply(radial, function(margin) length(margin$coef), 0))
  inputs <- sum(vapply(margins, function(margin) max(length(margin$x), 1), 0))
  starting <- if (.Call(ffi_gpu_counters)[["started"]]) 0.015 else 1
  c(
    cpu = n *
      (passes * (2e-8 + 1.2e-11 * nonzeros^2 + 6e-10 * nonzeros) + 4e-11 * radial_work) /
      threads^0.65,
    cuda = starting + n * (1e-9 * (inputs + 5) + passes * (3e-11 * columns + 5e-14 * columns^2))
  )
}

choose_device <- function(session, n, margins, blocks, passes) {
  if (session$device != "auto") {
    return(session$device)
  }
  # Only the passes would move, and the algebra on levels takes about as long as they do.
  if (any(unlist(blocks) < 0)) {
    return("cpu")
  }
  costs <- device_costs(n, margins, blocks, passes, session$threads)
  if (costs[["cpu"]] <= costs[["cuda"]]) {
    return("cpu")
  }
  info <- gpu_info()
  bytes <- 8 * n * (4 + sum(vapply(margins, function(margin) max(length(margin$x), 1), 0)))
  if (info$available && bytes < info$memory / 2) "cuda" else "cpu"
}
