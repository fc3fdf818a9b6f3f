library(testthat)
library(fastgam)

test_check("fastgam")
