# `message` is a sprintf() format, so users' text goes in `...`.
abort <- function(class, message, ...) {
  classes <- c(paste0("fastgam_error_", class), "fastgam_error")
  stop(errorCondition(sprintf(message, ...), class = classes))
}

warn <- function(class, message, ...) {
  classes <- c(paste0("fastgam_warning_", class), "fastgam_warning")
  warning(warningCondition(sprintf(message, ...), class = classes))
}

# Gives an error from R or mgcv our class, and says where it arose.
explaining <- function(class, context, code) {
  withCallingHandlers(code, error = function(e) {
    if (!inherits(e, "fastgam_error")) abort(class, "%s: %s", context, conditionMessage(e))
  })
}

# Called from C, once the engine has returned.
engine_failure <- function(class, message) {
  switch(
    class,
    memory = abort(class, "There is not enough memory for this model."),
    numerical = abort(
      class,
      "The fit broke down. %s\nCheck for extreme values and separation, or use a smaller `k`.",
      message
    ),
    internal = abort(class, "Internal error in fastgam: %s", message),
    abort(class, "%s", message)
  )
}

quoted <- function(x, most = 5) {
  shown <- paste0("`", x[seq_len(min(length(x), most))], "`", collapse = ", ")
  if (length(x) > most) paste(shown, "and", length(x) - most, "more") else shown
}

check_number <- function(x, name, must, valid) {
  if (!is.numeric(x) || length(x) != 1 || is.na(x) || !valid(x)) {
    abort("argument", "`%s` must be %s.", name, must)
  }
  as.double(x)
}

check_positive <- function(x, name) {
  check_number(x, name, "one positive number", function(x) x > 0 && is.finite(x))
}

check_count <- function(x, name, most) {
  check_number(x, name, sprintf("a whole number from 1 to %d", most), function(x) {
    x >= 1 && x <= most && x == round(x)
  })
}

check_flag <- function(x, name) {
  if (!isTRUE(x) && !isFALSE(x)) {
    abort("argument", "`%s` must be TRUE or FALSE.", name)
  }
  x
}

# As match.arg(), with a classed error.
check_choice <- function(x, name, choices) {
  if (identical(x, choices)) {
    x <- choices[1]
  }
  found <- if (is.character(x) && length(x) == 1) pmatch(x, choices) else NA
  if (is.na(found)) {
    abort("argument", "`%s` must be one of %s, not %s.", name, quoted(choices, 10), deparse1(x))
  }
  choices[found]
}

check_no_dots <- function(caller, dots) {
  if (length(dots) == 0) {
    return(invisible())
  }
  given <- names(dots) %||% character(length(dots))
  given[given == ""] <- "(unnamed)"
  abort("unsupported", "`%s()` does not support the argument %s.", caller, quoted(given))
}
