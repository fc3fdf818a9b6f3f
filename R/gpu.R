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
