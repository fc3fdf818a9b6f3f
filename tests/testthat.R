library(testthat)
library(fastgam)

results <- as.data.frame(test_check("fastgam"))

# helper-devices.R has already failed if the GPU itself is missing.
skipped <- results$test[results$skipped & endsWith(results$test, "[cuda]")]
if (nzchar(Sys.getenv("FASTGAM_REQUIRE_GPU")) && length(skipped) > 0) {
  stop("These tests were skipped on the GPU:\n", paste(skipped, collapse = "\n"))
}
