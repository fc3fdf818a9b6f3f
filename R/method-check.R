#' Diagnostics for a large fit
#'
#' Runs [mgcv::gam.check()] on a random sample of the fitted rows. That function also accepts a
#' fastgam fit, but plots every row and simulates ten responses for each.
#'
#' The residual plots and the test of each basis dimension use the sample. The convergence report
#' and the degrees of freedom are those of the whole fit. Use [set.seed()] to repeat a sample.
#' Rows of weight zero, on which `gam.check()` fails, are left out.
#'
#' @inheritParams predict.fastgam
#' @param rows The most rows to use. For a fit with no more, the result is that of `gam.check()`.
#' @param ... Passed to `gam.check()`.
#' @return The positions of the sampled rows in the model frame, invisibly.
#' @examples
#' fit <- fastgam(Ozone ~ s(Wind) + s(Temp), Gamma("log"), airquality)
#' fastgam_check(fit)
#' @export
fastgam_check <- function(object, rows = 10000, ...) {
  check_fit(object)
  rows <- check_count(rows, "rows", .Machine$integer.max)
  chosen <- which(object$prior.weights > 0)
  n <- length(chosen)
  if (n > rows) {
    chosen <- chosen[sort(sample.int(n, rows))]
    cat(sprintf("Residuals are from a sample of %d of the %d rows.\n", rows, n))
  }
  if (length(chosen) < nrow(object$model)) {
    object <- keep_fitted_rows(object, chosen)
  }
  mgcv::gam.check(with_vector_family(object), ...)
  invisible(chosen)
}

# Not for users' hands: summary() and others would take the sample's size for the fit's.
keep_fitted_rows <- function(object, chosen) {
  fields <- setdiff(row_fields, c("offset", "na.action"))
  object[fields] <- lapply(object[fields], take_rows, chosen)
  object$model <- object$model[chosen, , drop = FALSE]
  object$na.action <- NULL
  object
}

check_fit <- function(object) {
  if (!inherits(object, "fastgam")) {
    abort("argument", "`object` must be a fit from `fastgam()`, not a %s.", class(object)[1])
  }
  check_has_rows(object, "This diagnostic")
}
