# Compiles a C file of this folder with `flags`, and returns its function `name`.
compile_yardstick <- function(file, name, flags = "-march=native -funroll-loops") {
  folder <- tempfile()
  dir.create(folder)
  file.copy(file, folder)
  before <- setwd(folder)
  on.exit(setwd(before))
  writeLines(paste(c("PKG_CFLAGS", "PKG_LIBS"), "= $(SHLIB_OPENMP_CFLAGS)", flags), "Makevars")
  stopifnot(tools::Rcmd(c("SHLIB", basename(file)), stdout = FALSE) == 0)
  library <- sub("\\.c$", .Platform$dynlib.ext, basename(file))
  getNativeSymbolInfo(name, dyn.load(file.path(folder, library)))
}
