# Compiles a file of inst/kernels, which takes NVRTC but no GPU.
compile_module <- function(source, definitions = "", options = cuda_options()) {
  .Call(
    ffi_cuda_compile,
    options,
    list(source = source, definitions = definitions, architecture = 90)
  )
}

compilations <- function() .Call(ffi_gpu_counters)[["compilations"]]

# The project's own checks require NVRTC, so that no kernel goes uncompiled.
skip_without_nvrtc <- function() {
  problem <- tryCatch(compile_module("tiles.cu"), fastgam_error_device = conditionMessage)
  absent <- !is.null(problem) && grepl("was not found", problem)
  testthat::skip_if(absent && Sys.getenv("FASTGAM_REQUIRE_NVRTC") == "", "no NVRTC")
}
