# Reads `name=value` settings from the command line.

arguments <- commandArgs(trailingOnly = TRUE)
setting <- function(name, default) {
  given <- grep(paste0("^", name, "="), arguments, value = TRUE)
  if (length(given) > 0) strsplit(sub(".*=", "", given[1]), ",")[[1]] else default
}
threads <- as.integer(setting("threads", parallel::detectCores()))
