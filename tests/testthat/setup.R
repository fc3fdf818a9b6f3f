# Tests leave nothing in the user's own cache, and use the GPU only where they ask for it.
withr::local_options(
  fastgam.cache_dir = getOption("fastgam.cache_dir", file.path(tempdir(), "kernels")),
  fastgam.device = "cpu",
  fastgam.threads = 2,
  .local_envir = teardown_env()
)
