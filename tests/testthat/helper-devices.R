devices <- c("cpu", if (gpu_info()$available) "cuda")

# On a machine that is meant to have a GPU, skipping its tests would hide that it has none.
if (nzchar(Sys.getenv("FASTGAM_REQUIRE_GPU")) && !"cuda" %in% devices) {
  stop("The tests require a GPU. ", gpu_info()$reason)
}

# The test runs once on each device that this machine has.
test_on_devices <- function(description, code) {
  code <- substitute(code)
  if (!inherits(code, "{")) {
    code <- call("{", code)
  }
  for (device in devices) {
    withr::with_options(
      list(fastgam.device = device),
      eval(bquote(test_that(.(paste0(description, " [", device, "]")), .(code))), parent.frame())
    )
  }
}

# Calls `check()` on every instruction set of the CPU, and on the GPU.
on_every_kernel <- function(check) {
  for (simd in .Call(ffi_cpu_info)$simd) {
    withr::with_options(list(fastgam.device = "cpu", fastgam.simd = simd), check())
  }
  if ("cuda" %in% devices) withr::with_options(list(fastgam.device = "cuda"), check())
}

skip_without_gpu <- function() testthat::skip_if_not("cuda" %in% devices, "no GPU")

# Runs `work(session)` on the device that the options name.
in_session <- function(work, control = fastgam_control()) {
  with_session(getOption("fastgam.device", "cpu"), 2, control, work)
}

# Runs `code` with one of the package's functions replaced.
with_replaced <- function(name, replacement, code) {
  original <- utils::getFromNamespace(name, "fastgam")
  on.exit(utils::assignInNamespace(name, original, "fastgam"))
  utils::assignInNamespace(name, replacement, "fastgam")
  code
}

# Makes the engine's `count`-th poll call `event()`, as if the user had acted just then.
with_event_at_poll <- function(count, event, code) {
  poll <- function() if ((count <<- count - 1) == 0) event()
  with_replaced("progress_callback", function(session) poll, code)
}
