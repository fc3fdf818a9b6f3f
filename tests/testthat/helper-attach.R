# With TESTTHAT_PARALLEL, helpers are read before R has attached its usual packages.
library(methods)
library(stats)
