# The shell command that runs `code` in a new R process, with the package loaded.
r_process_command <- function(code, envir = parent.frame()) {
  lines <- c("library(fastgam)", deparse(code, control = "digits17"))
  script <- withr::local_tempfile(lines = lines, .local_envir = envir)
  paste(
    paste0("R_TESTS= R_LIBS=", shQuote(paste(.libPaths(), collapse = ":"))),
    shQuote(file.path(R.home("bin"), "Rscript")),
    shQuote(script)
  )
}
