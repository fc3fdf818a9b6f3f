# What every benchmark needs: `name=value` settings from the command line, and a fine clock.

arguments <- commandArgs(trailingOnly = TRUE)
setting <- function(name, default) {
  given <- grep(paste0("^", name, "="), arguments, value = TRUE)
  if (length(given) > 0) strsplit(sub(".*=", "", given[1]), ",")[[1]] else default
}
threads <- as.integer(setting("threads", parallel::detectCores()))

seconds <- function(code) {
  start <- Sys.time()
  force(code)
  as.numeric(Sys.time() - start, units = "secs")
}
