# Each of these needs one cached file of its kind, and returns how many it compiled. A library that
# the cache cannot take goes to the session's folder, so each test has a `tag` for its own source.
cached_kinds <- list(
  cubin = function(tag) {
    options <- asNamespace("fastgam")$cuda_options()
    key <- list(source = "triangle.cu", definitions = paste("//", tag), architecture = 90)
    count <- function() .Call(asNamespace("fastgam")$ffi_gpu_counters)[["compilations"]]
    before <- count()
    .Call(asNamespace("fastgam")$ffi_cuda_compile, options, key)
    count() - before
  },
  so = function(tag) {
    before <- asNamespace("fastgam")$compiled$libraries
    family <- custom_family("tagged", bquote(y * eta - exp(eta) + .(tag)), quote(exp(eta)))
    stopifnot(abs(pirls_rows(family, 3, 0, device = "cpu")$grad_eta - 2) < 1e-12)
    asNamespace("fastgam")$compiled$libraries - before
  }
)

local_cache <- function(kind, envir = parent.frame()) {
  if (kind == "cubin") {
    skip_without_nvrtc()
  }
  folder <- withr::local_tempdir("a cache's [folder]", .local_envir = envir)
  withr::local_options(fastgam.cache_dir = folder, .local_envir = envir)
  folder
}

for (kind in names(cached_kinds)) {
  use <- cached_kinds[[kind]]

  test_that(paste("a damaged", kind, "file is compiled again, once"), {
    folder <- local_cache(kind)
    expect_identical(c(use(1), use(1)), 1:0)
    file <- list.files(folder, full.names = TRUE)
    bytes <- readBin(file, "raw", file.size(file))
    damaged <- list(
      raw(),
      bytes[seq_len(length(bytes) / 2)],
      replace(bytes, 1:8, as.raw(255)),
      replace(bytes, length(bytes), !bytes[length(bytes)])
    )
    for (contents in damaged) {
      unlink(list.files(folder, full.names = TRUE), expand = FALSE)
      writeBin(contents, file)
      expect_identical(expect_silent(c(use(1), use(1))), 1:0)
    }

    unlink(folder, recursive = TRUE, expand = FALSE)
    expect_identical(c(use(1), use(1)), 1:0)
    expect_length(list.files(folder), 1)

    # Nothing can be renamed over a folder.
    unlink(list.files(folder, full.names = TRUE), expand = FALSE)
    dir.create(file)
    expect_identical(expect_silent(use(1)), 1L)
    expect_false(any(grepl(paste0(kind, "\\."), list.files(folder))))
  })

  test_that(paste("a", kind, "cache that cannot be written to is still read"), {
    folder <- local_cache(kind)
    use(2)
    files <- list.files(folder, full.names = TRUE)
    withr::with_options(list(fastgam.cache_dir = file.path(files, "below a file")), {
      expect_identical(expect_silent(use(3)), 1L)
    })
    Sys.chmod(folder, "555")
    withr::defer(Sys.chmod(folder, "755"))
    expect_identical(use(2), 0L)
    skip_if(file.access(folder, 2) == 0, "this user can write anywhere")
    expect_identical(expect_silent(use(4)), 1L)
    expect_identical(list.files(folder, full.names = TRUE), files)
  })

  test_that(paste("processes that write one", kind, "file together leave it whole"), {
    skip_on_cran()
    folder <- local_cache(kind)
    arrivals <- withr::local_tempdir()
    command <- r_process_command(bquote({
      options(fastgam.cache_dir = .(folder))
      use <- .(use)
      file.create(tempfile(tmpdir = .(arrivals)))
      due <- Sys.time() + 60
      while (length(list.files(.(arrivals))) < 3 && Sys.time() < due) {
        Sys.sleep(0.01)
      }
      use(5)
      cat("reused:", use(5) == 0, "\n")
    }))
    said <- system(paste(strrep(paste(command, "& "), 3), "wait"), intern = TRUE)
    expect_length(unlist(regmatches(said, gregexpr("TRUE", said))), 3)
    expect_identical(use(5), 0L)
    expect_match(list.files(folder), paste0("\\.", kind, "$"))
  })
}

test_that("a cached module follows the kernels' sources", {
  local_cache("cubin")
  compiled <- function(options) {
    before <- compilations()
    compile_module("triangle.cu", options = options)
    compilations() - before
  }
  options <- cuda_options()
  expect_identical(c(compiled(options), compiled(options)), 1:0)
  options$sources[["special.h"]] <- paste(options$sources[["special.h"]], "\n")
  expect_identical(compiled(options), 1L)
  options$sources[["triangle.cu"]] <- "#error no good"
  expect_error(compiled(options), "no good", class = "fastgam_error_device")
})

test_that("the cache's folder must be a path", {
  withr::local_options(fastgam.cache_dir = FALSE)
  expect_error(cache_folder(), "fastgam.cache_dir", class = "fastgam_error_argument")
})

test_that("pruning the cache keeps the newest modules and other files", {
  folder <- withr::local_tempdir()
  files <- file.path(folder, c(sprintf("%016d.cubin", 1:3), "notes.txt"))
  file.create(files)
  Sys.setFileTime(files, Sys.time() - c(300, 200, 100, 400))
  prepare_cache(folder, keep = 2)
  expect_identical(file.exists(files), c(FALSE, TRUE, TRUE, TRUE))
})
