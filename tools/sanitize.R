# Runs the tests in a folder, with the first two calls of each entry point under gctorture().

arguments <- commandArgs(trailingOnly = TRUE)
inside <- asNamespace("fastgam")

# It goes to a cluster's workers inside the package's functions, so it keeps its own counts.
tortured_call <- local({
  calls <- lapply(getDLLRegisteredRoutines("fastgam")$.Call, function(entry) 0)
  function(entry, ...) {
    list(...)
    calls[[entry$name]] <<- calls[[entry$name]] + 1
    if (calls[[entry$name]] <= 2 && Sys.getpid() == getOption("tortured_process", 0)) {
      before <- gctorture(TRUE)
      on.exit(gctorture(before))
    }
    .Call(entry, ...)
  }
})
options(tortured_process = Sys.getpid())

for (name in ls(inside)) {
  original <- inside[[name]]
  if (is.function(original) && !isS4(original) && ".Call" %in% all.names(body(original))) {
    body(original) <- do.call(substitute, list(body(original), list(.Call = tortured_call)))
    unlockBinding(name, inside)
    inside[[name]] <- original
  }
}

testthat::test_dir(
  arguments[1],
  if (length(arguments) > 1) arguments[2],
  "check",
  package = "fastgam",
  load_package = "installed"
)
calls <- environment(tortured_call)$calls
cat("Entry points that the package did not call here:", toString(names(calls)[calls == 0]), "\n")
