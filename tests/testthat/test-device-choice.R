with_gpu_of <- function(memory, code) {
  before <- forgone$seconds
  on.exit(forgone$seconds <- before)
  forgone$seconds <- 0
  with_replaced("gpu_info", function() list(available = TRUE, memory = memory), code)
}

test_that("`auto` leaves small fits on the CPU", {
  expect_identical(fastgam(y ~ s(x), data = simulate_data(20000), device = "auto")$device, "cpu")
})

test_that("`auto` takes the faster device that has room, and a named device stands", {
  with_gpu_of(1e9, {
    expect_identical(faster_device("auto", cpu = 9, cuda = 1, bytes = 1e8), "cuda")
    expect_identical(faster_device("auto", cpu = 9, cuda = 1, bytes = 9e8), "cpu")
    expect_identical(faster_device("auto", cpu = 1, cuda = 9, bytes = 1e8), "cpu")
    expect_identical(faster_device("cpu", cpu = 9, cuda = 1, bytes = 1e8), "cpu")
    expect_identical(faster_device("cuda", cpu = 1, cuda = 9, bytes = 9e8), "cuda")
  })
})

test_that("small gains start the GPU once they add up to what that costs", {
  skip_if(.Call(ffi_gpu_counters)[["started"]] == 1, "the GPU has started")
  chosen <- with_gpu_of(1e9, replicate(4, faster_device("auto", cpu = 0.4, cuda = 0.1, bytes = 1)))
  expect_identical(chosen, c("cpu", "cpu", "cuda", "cuda"))
})
