# The kernels' sources, the cache of compiled code, and compiling a custom family for the CPU.

compiled <- new.env(parent = emptyenv())
compiled$libraries <- 0L

kernel_sources <- function() {
  if (is.null(compiled$sources)) {
    files <- list.files(system.file("kernels", package = "fastgam"), full.names = TRUE)
    # The caches' keys follow this order, so it must not follow the locale.
    files <- sort(files, method = "radix")
    texts <- vapply(files, function(file) readChar(file, file.size(file), useBytes = TRUE), "")
    compiled$sources <- stats::setNames(texts, basename(files))
  }
  compiled$sources
}

prepare_cache <- function(folder, keep = 200) {
  dir.create(folder, showWarnings = FALSE, recursive = TRUE)
  ours <- "^([0-9a-f]{16}\\.cubin|[0-9a-f]{32}-[0-9a-f]{32}\\.so)"
  files <- list.files(folder, ours, full.names = TRUE)
  unlink(files[order(file.mtime(files), decreasing = TRUE)][-seq_len(keep)], expand = FALSE)
  folder
}

cache_folder <- function() {
  folder <- getOption("fastgam.cache_dir", tools::R_user_dir("fastgam", "cache"))
  if (!is.character(folder) || length(folder) != 1 || is.na(folder) || !nzchar(folder)) {
    abort("argument", "The option `fastgam.cache_dir` must be the path of a folder.")
  }
  folder <- path.expand(folder)
  if (!identical(folder, compiled$cache) || !dir.exists(folder)) {
    compiled$cache <- prepare_cache(folder)
  }
  compiled$cache
}

simd_flags <- c(
  avx512 = "-DFG_LANES=8 -mavx512f -mavx512dq -mavx512vl -mfma",
  avx2 = "-DFG_LANES=4 -mavx2 -mfma",
  baseline = "-DFG_LANES=2"
)

text_digest <- function(text) {
  file <- tempfile()
  on.exit(unlink(file))
  writeLines(text, file, useBytes = TRUE)
  unname(tools::md5sum(file))
}

# The path of the library for a custom family's source, or NULL if that would need a compiler and
# there is none. A library's name ends with its own digest, so that a damaged one is never loaded.
custom_library <- function(source, simd) {
  flags <- paste(simd_flags[[simd]], "-fno-math-errno -Werror=implicit-function-declaration")
  headers <- kernel_sources()[endsWith(names(kernel_sources()), ".h")]
  key <- text_digest(c(R.version$platform, R.home(), flags, headers, source))
  folders <- c(cache_folder(), tempdir())
  found <- list.files(folders, paste0("^", key, "-[0-9a-f]{32}\\.so$"), full.names = TRUE)
  digests <- suppressWarnings(tools::md5sum(found))
  found <- found[basename(found) == sprintf("%s-%s.so", key, digests)]
  if (length(found) > 0) {
    return(found[1])
  }
  if (!has_compiler()) {
    return(NULL)
  }

  work <- tempfile()
  dir.create(work)
  on.exit(unlink(work, recursive = TRUE))
  built <- build_library(
    work,
    c(headers, family.c = source, Makevars = paste("PKG_CFLAGS =", flags))
  )
  compiled$libraries <- compiled$libraries + 1L
  for (path in file.path(folders, sprintf("%s-%s.so", key, tools::md5sum(built)))) {
    if (publish(built, path)) {
      return(path)
    }
  }
  abort("compile", "The compiled family could not be written to %s.", quoted(folders))
}

# The same, looked for once in a session, which may open an engine for every shard on every pass.
session_library <- function(session, source, simd) {
  if (!source %in% names(session$libraries)) {
    session$libraries <- c(
      session$libraries,
      stats::setNames(list(custom_library(source, simd)), source)
    )
  }
  session$libraries[[source]]
}

# Copies a file so that other processes see all of it or none, and says whether it could. Process
# numbers repeat among containers that share a folder, so the copy has a random name.
publish <- function(file, path) {
  partial <- tempfile(paste0(basename(path), "."), dirname(path))
  on.exit(unlink(partial, expand = FALSE))
  suppressWarnings(
    file.copy(file, partial) && file.size(partial) == file.size(file) && file.rename(partial, path)
  )
}

r_command <- function(folder, ...) {
  command <- c(
    "cd",
    shQuote(folder),
    "&& R_TESTS=",
    shQuote(file.path(R.home("bin"), "R")),
    "CMD",
    ...
  )
  suppressWarnings(system(paste(c(command, "2>&1"), collapse = " "), intern = TRUE))
}

# R needs make even to say which compiler it has.
has_compiler <- function() {
  nzchar(Sys.which(Sys.getenv("MAKE", "make"))) &&
    nzchar(Sys.which(sub(" .*", "", r_command(tempdir(), "config CC")[1])))
}

build_library <- function(folder, files) {
  for (name in names(files)) {
    writeLines(files[[name]], file.path(folder, name), useBytes = TRUE)
  }
  log <- r_command(folder, "SHLIB family.c")
  built <- file.path(folder, "family.so")
  if (!file.exists(built)) {
    shown <- log[max(1, grep("-c family.c", log, fixed = TRUE) + 1):length(log)]
    abort("compile", "The custom family did not compile.\n%s", paste(shown, collapse = "\n"))
  }
  built
}
