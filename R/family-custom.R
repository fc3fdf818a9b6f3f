#' Define a family by its log-likelihood
#'
#' Makes a family for [fastgam()] from one row's log-likelihood. fastgam differentiates it, and
#' compiles the result for the CPU or the GPU on first use. Compiled code is cached by its content,
#' in the folder that [gpu_info()] describes.
#'
#' The log-likelihood is complete as written: the scale is 1, and a row's prior weight multiplies
#' it. Standard errors come from the observed information. Without a C compiler, `loglik` is
#' evaluated in R, which is slower, and `code` is an error. Nothing is compiled by `predict()` or
#' `summary()`, so a saved fit works anywhere.
#'
#' @section Expressions:
#' `loglik` may use `y`, `eta`, `mu` (which is `linkinv`), and any single number that the caller can
#' see, whose value is copied at once. It may have braces with assignments, arithmetic, comparisons,
#' `!`, `&`, `|`, `if` with `else`, and `ifelse`, `abs`, `pmin`, `pmax`, `exp`, `expm1`, `log`,
#' `log1p`, `sqrt`, `sin`, `cos`, `atan`, `sinh`, `cosh`, `tanh`, `gamma`, `lgamma`, `lfactorial`,
#' `lchoose`, `lbeta`, `plogis`, `pnorm`, `dnorm` and `dpois`. The gamma functions need a positive
#' argument. `linkinv` follows the same rules. The others may use any function of base R or stats.
#'
#' @section C code:
#' `code` is the body of a function of `const double y` and `const double eta`. It must assign to
#' the doubles `loglik`, `d1`, `d2`, `d3` and `d4`: the log-likelihood and its first four
#' derivatives in `eta`. Where `eta` is out of range it sets `loglik` to a value that is not finite,
#' or returns before setting it. It must be both C and CUDA C: use local variables and the functions
#' of `<math.h>`, with no includes, allocation or state. It runs on many threads, and a crash in it
#' is a crash of R. Before each fit, its derivatives are checked against finite differences.
#'
#' Code that only assigns arithmetic to doubles, with no functions but `exp`, `expm1`, `log`,
#' `log1p`, `sqrt`, `fabs`, `erfc`, `sin`, `cos` and `atan`, runs on a vector of rows at once. Other
#' code, such as any with a branch, runs row by row on the CPU, which is slower.
#'
#' @param name The family's name, for printing.
#' @param loglik The log-likelihood, as a quoted expression or a one-sided formula.
#' @param linkinv The mean, likewise, in `eta`. It gives fitted values and predictions.
#' @param code In place of `loglik`, a string of C.
#' @param saturated The greatest log-likelihood that a row can have, in `y`. Without it the deviance
#'   is -2 times the log-likelihood, and the deviance explained means nothing.
#' @param valid Whether a response is allowed, in `y`. Without it, a response is valid where the
#'   log-likelihood is finite.
#' @param start A first guess at `eta`, in `y`. Without it the fit starts from the best constant.
#' @return An object of class `c("custom_family", "family")`.
#' @seealso `vignette("custom-families")`
#' @examples
#' # Counts that are only recorded when they are not zero.
#' truncated <- custom_family(
#'   "zero-truncated Poisson",
#'   loglik = quote(y * eta - log(expm1(exp(eta))) - lfactorial(y)),
#'   linkinv = quote(exp(eta) / -expm1(-exp(eta))),
#'   valid = quote(y >= 1)
#' )
#' truncated
#' \donttest{
#' withr::with_options(list(fastgam.cache_dir = tempdir()), {
#'   summary(fastgam(carb ~ s(hp), truncated, mtcars))
#' })
#' }
#' @export
custom_family <- function(
  name,
  loglik = NULL,
  linkinv,
  code = NULL,
  saturated = NULL,
  valid = NULL,
  start = NULL
) {
  if (!is.character(name) || length(name) != 1 || is.na(name)) {
    abort("argument", "`name` must be one string.")
  }
  if (is.null(loglik) == is.null(code)) {
    abort("argument", "Give either `loglik` or `code`.")
  }
  if (!is.null(code) && (!is.character(code) || anyNA(code))) {
    abort("argument", "`code` must be a string of C.")
  }
  if (missing(linkinv) || is.null(linkinv)) {
    abort("argument", "`linkinv` is needed, such as `quote(exp(eta))`.")
  }
  caller <- parent.frame()
  linkinv <- capture_expression(linkinv, "linkinv", "eta", caller)
  of_response <- function(given, what) {
    if (!is.null(given)) as_row_function(capture_expression(given, what, "y", caller), "y")
  }
  graph <- new_graph()
  scope <- list2env(list(y = quote(y), eta = quote(eta)))
  scope$mu <- add_expression(graph, linkinv, list2env(list(eta = quote(eta))))
  rate <- graph_as_r(graph, list(add_slope(graph, scope$mu)))
  family <- list(
    family = name,
    link = paste("inverse of", deparse1(linkinv)),
    linkinv = as_row_function(linkinv, "eta"),
    mu.eta = as_row_function(bquote(.(rate)[[1]]), "eta"),
    residuals = custom_residuals,
    saturated = of_response(saturated, "saturated"),
    valid = of_response(valid, "valid"),
    start = of_response(start, "start")
  )
  rows <- if (is.null(code)) {
    generate_rows(graph, capture_expression(loglik, "loglik", c("y", "eta", "mu"), caller), scope)
  } else {
    list(source = wrap_code(code))
  }
  structure(c(family, rows), class = c("custom_family", "family"))
}

# An expression with the values of the caller's numbers in place of their names, so that a saved fit
# needs nothing of the workspace.
capture_expression <- function(given, what, inputs, caller) {
  if (inherits(given, "formula") && length(given) == 2) {
    caller <- environment(given)
    given <- given[[2]]
  }
  if (is.expression(given) && length(given) == 1) {
    given <- given[[1]]
  }
  if (
    inherits(given, "formula") ||
      !(is.call(given) || is.name(given) || (is.numeric(given) && length(given) == 1))
  ) {
    abort("argument", "`%s` must be a quoted expression, such as `quote(exp(eta))`.", what)
  }
  free <- setdiff(free_names(given), inputs)
  values <- for_names(free, function(name) {
    value <- get0(name, caller)
    if (!(is.numeric(value) || is.logical(value)) || length(value) != 1) {
      abort("family", "`%s` in `%s` must be %s or a single number.", name, what, quoted(inputs))
    }
    call("<-", as.name(name), as.vector(value))
  })
  if (length(values) == 0) given else as.call(c(as.name("{"), unname(values), given))
}

# The variables that an expression reads before it assigns them.
free_names <- function(code, assigned = new.env()) {
  if (!is.call(code)) {
    return(if (is.name(code)) setdiff(as.character(code), c(names(assigned), "")))
  }
  if (is.name(code[[1]]) && as.character(code[[1]]) %in% c("<-", "=")) {
    free <- free_names(code[[3]], assigned)
    assigned[[deparse1(code[[2]])]] <- TRUE
    return(free)
  }
  unique(unlist(lapply(as.list(code)[-1], free_names, assigned)))
}

as_row_function <- function(code, input) {
  body <- bquote(rep_len(.(code), length(.(as.name(input)))))
  as.function(c(stats::setNames(alist(x = ), input), body), envir = asNamespace("stats"))
}

# The `source` for the compilers, and the same `derivatives` as R code.
generate_rows <- function(graph, loglik, scope) {
  values <- list(add_expression(graph, loglik, scope))
  for (order in 1:4) {
    values[[order + 1]] <- add_slope(graph, values[[order]])
  }
  if (identical(values[[2]], 0)) {
    abort("family", "`loglik` does not depend on `eta`.")
  }
  lines <- c(
    '#include "custom.h"',
    "FG_ROW fg_jet fg_custom_loglik(fg_real y, fg_real eta) {",
    graph_as_c(graph, values),
    "}"
  )
  list(source = paste(lines, collapse = "\n"), derivatives = graph_as_r(graph, values))
}

#' @export
print.custom_family <- function(x, ...) {
  cat("\nFamily:", x$family, "\nLink function:", x$link, "\n")
  if (is.null(x$saturated)) {
    cat("The deviance is -2 log-likelihood, as the family has no saturated log-likelihood.\n")
  }
  cat("\n")
  invisible(x)
}

# The fit keeps each row's deviance and score, so that none of these compiles anything.
custom_residuals <- function(object, type = "deviance", ...) {
  types <- c("deviance", "pearson", "scaled.pearson", "working", "response")
  switch(
    check_choice(type, "type", types),
    # Without the saturated log-likelihood, the Pearson residual is the nearest thing.
    deviance = if (is.null(object$family$saturated)) {
      custom_residuals(object, "pearson")
    } else {
      sign(object$row.score) * sqrt(pmax(object$row.deviance, 0))
    },
    working = object$residuals,
    response = object$y - object$fitted.values,
    object$prior.weights * object$row.score / sqrt(pmax(object$weights, .Machine$double.xmin))
  )
}

describe_custom <- function(family) {
  family_description("custom", source = family$source, canonical = TRUE, object = family, scale = 1)
}

# The same family, evaluated in R.
tabulate_custom <- function(described) {
  derivatives <- described$object$derivatives
  if (is.null(derivatives)) {
    abort("compile", "A family given as `code` needs a C compiler on the CPU, and R has none here.")
  }
  rows <- function(y, eta, weights, theta, wanted) {
    d <- eval(derivatives, list(y = y, eta = eta), asNamespace("stats"))
    fisher <- ifelse(d[[3]] > 0, 0.01, -1) * d[[3]]
    list(
      mu = eta,
      deviance = -2 * d[[1]],
      score = d[[2]],
      fisher = fisher,
      w = -d[[3]],
      w1 = -d[[4]],
      w2 = -d[[5]],
      fisher1 = -d[[4]]
    )
  }
  saturated <- function(...) numeric(3)
  replace(described, c("variant", "rows", "saturated"), list("tabulated", rows, saturated))
}

# Twice the weighted saturated log-likelihood of each row, or 0.
custom_ceiling <- function(family, y, weights) {
  if (is.null(family$saturated)) {
    return(0)
  }
  used <- (weights %||% 1) > 0
  ceiling <- explaining("family", "`saturated` failed", family$saturated(y))
  if (!all(is.finite(ceiling[used]))) {
    abort("family", "`saturated` is not finite at y = %g.", y[used & !is.finite(ceiling)][1])
  }
  2 * replace(ceiling, !used, 0) * (weights %||% 1)
}
