# Tests leave nothing in the user's own cache.
withr::local_options(
  fastgam.cache_dir = getOption("fastgam.cache_dir", file.path(tempdir(), "kernels")),
  fastgam.threads = 2,
  .local_envir = teardown_env()
)
