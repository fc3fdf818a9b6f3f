# Whether a fit can be trusted, and how it says so.

probability_links <- c("logit", "probit", "cloglog", "cauchit")

# `sums` are the fitted pass's. Rows that are adrift have reached the limit of the response's range.
# An outlier can do that alone; in separated data they are many, or some coefficient rests on them.
is_separated <- function(sums, model, fit, family) {
  many <- sums[["adrift"]] > model$n_used / 10
  decisive <- sums[["adrift_leverage"]] > 0.2
  if (family$object$link[1] == "cauchit" && is_at_rest(fit) && sums[["deviance"]] > 2 * log(2)) {
    # In so heavy a tail any steep curve has such rows. Less deviance allows no wrong row.
    return(FALSE)
  }
  if (family$distribution %in% c("binomial", "poisson", "negative binomial", "tweedie")) {
    return(family$link != "power" && (many || decisive))
  }
  if (family$distribution == "ordered" || family$object$link[1] %in% probability_links) {
    return(many || decisive)
  }
  # In unknown units, every row's weight may be small.
  family$distribution == "other" &&
    model$scale > 0 &&
    (many || (decisive && fit$gram[1] > 1e-3 * model$n_used))
}

# Working columns have a mean square of 1, so a large variance means that the rows which bear on a
# coefficient have no weight left. One outlier can do that too, but then the steps come to an end.
is_jointly_separated <- function(model, fit, covariance) {
  model$separable && !is_at_rest(fit) && any(diag(covariance)[rowSums(model$penalties) == 0] > 1e3)
}

is_at_rest <- function(fit) fit$converged && !fit$adrift

# The optimiser stops when the fitted means do. Estimates that are on their way to infinity, or
# whose deviance has overflowed, have not converged for all that.
with_verdict <- function(fields, separated) {
  overflowed <- isTRUE(is.infinite(fields$deviance))
  fields$separated <- separated
  fields$converged <- fields$converged && !separated && !overflowed
  if (!is.null(fields[["outer.info"]]) && (separated || overflowed)) {
    fields$outer.info$conv <- if (separated) "data separated" else "step failed"
  }
  if (!fields$converged) {
    warn(c(if (separated) "separation", "convergence"), "%s", fit_problem(fields))
  }
  fields
}

# NULL for a sound fit.
fit_problem <- function(fit) {
  if (isTRUE(fit[["separated"]])) {
    paste(
      "The data are separated: rows are fitted at the limit of the response's range.",
      "Some coefficients have no finite estimate, and their standard errors mean nothing."
    )
  } else if (isTRUE(fit[["boundary"]])) {
    paste(
      "The fit stopped at the edge of the range that the link allows, so its results are",
      "unreliable. Use a link that keeps every mean valid, such as the log or the logit."
    )
  } else if (isFALSE(fit[["converged"]])) {
    "The fit has not converged, so its results are unreliable."
  }
}

print_problem <- function(problem) {
  if (!is.null(problem)) writeLines(c("", strwrap(paste("Warning:", problem))))
}

#' @export
print.fastgam <- function(x, ...) {
  NextMethod()
  print_problem(fit_problem(x))
  invisible(x)
}

# `result` is a summary or an analysis of deviance, of the `fits`.
with_problem <- function(result, fits) {
  problem <- unique(unlist(lapply(fits, fit_problem)))
  if (is.null(problem)) {
    return(result)
  }
  structure(result, problem = problem, class = union("fastgam_unreliable", class(result)))
}

#' @export
print.fastgam_unreliable <- function(x, ...) {
  NextMethod()
  print_problem(attr(x, "problem"))
  invisible(x)
}

#' @export
anova.fastgam <- function(object, ...) {
  with_problem(NextMethod(), Filter(function(x) inherits(x, "fastgam"), list(object, ...)))
}
