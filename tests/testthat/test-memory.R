held <- function() {
  c(.Call(ffi_arena_account, 0L)["live"], .Call(ffi_gpu_counters)["allocations"])
}

# Calls that between them reach each part of the C code that takes memory.
memory_users <- function() {
  d <- joint_data(300, "slope")
  d$count <- simulate_data(300, other_families$nb())$y
  points <- cbind(160 * d$x - 80, 360 * d$z - 180)
  grid <- rbind(Matrix::Diagonal(30), Matrix::bandSparse(29, 30, 0:1))
  blocks <- array(diag(2), c(2, 2, 300))
  list(
    function() coef(fastgam(count ~ f + s(x) + s(z, u, k = 8), nb(), d)),
    function() fastgam(y ~ te(x, z, k = 3), binomial("probit"), d, covariance = "cubature")$Vc,
    function() {
      coef(fastgam(
        u ~ s(x, bs = "cr"),
        Gamma(),
        d,
        method = "GCV.Cp",
        control = list(solver = "pcg")
      ))
    },
    function() coef(fastgam(list(y ~ x, ~z), marginal_slope(~prs, 2), d)),
    function() sphere_basis(points, sphere_centers(points, 9)),
    function() penalized_solve(cbind(1, d$x), d$u, diag(2)),
    function() solve(sparse_qr(grid), matrix(1, 59, 3)),
    function() pcg_solve(row_hessian(list(cbind(1, d$x)), blocks), 1:3)$x
  )
}

test_on_devices("a failed allocation anywhere is a clear error, and leaks nothing", {
  withr::defer(.Call(ffi_arena_account, 0L))
  withr::local_seed(1)
  for (work in memory_users()) {
    expected <- work()
    .Call(ffi_arena_account, 1000000L)
    work()
    requests <- 1e6 - .Call(ffi_arena_account, 0L)[["countdown"]]
    gc()
    before <- held()
    tries <- as.integer(Sys.getenv("FASTGAM_FAILED_ALLOCATIONS", "40"))
    outcomes <- vapply(
      sample(requests, min(requests, tries)),
      function(request) {
        .Call(ffi_arena_account, request)
        tryCatch(
          identical(work(), expected),
          fastgam_error_memory = function(e) TRUE,
          fastgam_error_device = function(e) grepl("Free some GPU memory", conditionMessage(e))
        )
      },
      NA
    )
    gc()
    expect_true(all(outcomes))
    expect_identical(held(), before)
    expect_identical(work(), expected)
  }
})

resident_mb <- function() {
  gc()
  as.numeric(gsub("\\D", "", grep("^VmRSS", readLines("/proc/self/status"), value = TRUE))) / 1024
}

# What the process gains in `megabytes` over a thousand fits, and what is held `before` and `after`.
many_fits <- function(d) {
  fit <- function() fastgam(y ~ f + s(x, bs = "cr"), poisson(), d, threads = 1)
  events <- list(function() NULL, function() stop("no"), function() {
    tools::pskill(Sys.getpid(), tools::SIGINT)
  })
  rounds <- function(count) {
    for (i in seq_len(count)) {
      tryCatch(
        with_event_at_poll(1 + i %% 7, events[[1 + i %% 3]], fit()),
        error = identity,
        interrupt = identity
      )
    }
  }
  rounds(200)
  before <- list(resident_mb(), held())
  rounds(1000)
  list(megabytes = resident_mb() - before[[1]], before = before[[2]], after = held())
}

# In a process of its own, since the resident size also moves with what earlier tests left.
test_on_devices("a thousand fits, with errors and interrupts among them, leave memory flat", {
  skip_on_cran()
  skip_if_not(file.exists("/proc/self/status") && !nzchar(Sys.getenv("ASAN_OPTIONS")))
  file <- withr::local_tempfile()
  names <- c("many_fits", "resident_mb", "held", "with_event_at_poll", "with_replaced")
  code <- lapply(mget(names, inherits = TRUE), `environment<-`, baseenv())
  options <- options()[c("fastgam.device", "fastgam.cache_dir")]
  saveRDS(list(code = code, options = options, d = simulate_data(400, poisson())), file)
  command <- r_process_command(bquote({
    given <- readRDS(.(file))
    options(given$options)
    inside <- new.env(parent = asNamespace("fastgam"))
    list2env(lapply(given$code, `environment<-`, inside), inside)
    saveRDS(inside$many_fits(given$d), .(file))
  }))
  expect_identical(system(command), 0L)
  found <- readRDS(file)
  expect_lt(found$megabytes, 5)
  expect_identical(found$after, found$before)
})
