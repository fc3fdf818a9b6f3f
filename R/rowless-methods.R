#' Fits that keep no rows
#'
#' A fit to shards, or one with `fastgam_control(keep_data = FALSE)`, has the further class
#' `fastgam_rowless`. Its size does not grow with the data. Beyond the knots it holds only each
#' variable's range, mean and median, and the total weight of each combination of factor levels.
#'
#' [summary()], [anova()], [AIC()], [BIC()], [nobs()], [vcov()], [predict()] on new data and
#' [vis.gam()] give what they give with the rows. So does emmeans, where a covariate is held at its
#' mean or its range; give any other value with `at`. [plot()] has no rug, and shows a smooth of two
#' variables over the whole of their ranges.
#'
#' Whatever needs the rows, such as [residuals()], [fitted()], `predict()` without `newdata`,
#' partial residuals, the sandwich covariance and [gam.check()], is an error of class
#' `fastgam_error_no_rows`.
#'
#' @param object,x A fit that keeps no rows.
#' @param residuals,rug,too.far,all.terms As for [mgcv::plot.gam()]. The first three need the rows.
#' @param ... Passed to mgcv's method.
#' @return What the method for a `gam` returns.
#' @examples
#' control <- fastgam_control(keep_data = FALSE)
#' fit <- fastgam(Ozone ~ s(Wind) + s(Temp), Gamma("log"), airquality, control = control)
#' summary(fit)
#' try(residuals(fit))
#' @name fastgam_rowless
NULL

as_ordinary <- function(object) `class<-`(object, setdiff(class(object), "fastgam_rowless"))

#' @export
length.fastgam_count <- function(x) attr(x, "count")

# mgcv takes the residual degrees of freedom from the length of the response.
with_row_count <- function(object) {
  if (!is_rowless(object)) {
    return(object)
  }
  object$y <- structure(numeric(), class = "fastgam_count", count = object$aggregates$n)
  object$family$no.r.sq <- TRUE
  as_ordinary(object)
}

with_totals <- function(summary, object) {
  summary$n <- object$aggregates$n
  summary$family <- object$family
  if (is.null(object$family$no.r.sq) && !is.null(object$aggregates$unexplained)) {
    summary$r.sq <- 1 - object$aggregates$unexplained * (summary$n - 1) / summary$residual.df
  }
  summary
}

#' @rdname fastgam_rowless
#' @export
summary.fastgam_rowless <- function(object, ...) {
  with_totals(summary(with_row_count(object), ...), object)
}

#' @rdname fastgam_rowless
#' @importFrom stats anova
#' @export
anova.fastgam_rowless <- function(object, ...) {
  fits <- Filter(function(x) inherits(x, "glm"), list(object, ...))
  if (length(unique(vapply(fits, function(fit) as.double(nobs(fit)), 0))) > 1) {
    abort("argument", "The models were not all fitted to the same number of rows.")
  }
  result <- do.call(anova, lapply(list(object, ...), with_row_count))
  if (length(fits) == 1) with_totals(result, object) else result
}

#' @rdname fastgam_rowless
#' @importFrom stats nobs
#' @export
nobs.fastgam_rowless <- function(object, ...) object$aggregates$n_used

# Rows that fill each variable's range and have every level.
spanning_rows <- function(object) {
  count <- max(200, vapply(object$model, nlevels, 0))
  columns <- Map(
    object$model,
    names(object$model),
    seq_along(object$model),
    f = function(x, name, j) {
      if (is.factor(x)) {
        return(`attributes<-`(rep_len(seq_len(nlevels(x)), count), attributes(x)))
      }
      range <- object$aggregates$ranges[[name]] %||% matrix(0, 2, NCOL(x))
      share <- c(0, 1, (seq_len(count - 2) * sqrt(j + pi)) %% 1)
      values <- outer(1 - share, range[1, ]) + outer(share, range[2, ])
      if (is.matrix(x)) {
        values
      } else if (is.logical(x)) {
        drop(values) > 0.5
      } else {
        drop(values)
      }
    }
  )
  structure(as_frame(columns, count), terms = attr(object$model, "terms"))
}

#' @rdname fastgam_rowless
#' @export
# nolint start: object_name_linter.
plot.fastgam_rowless <- function(
  x,
  residuals = FALSE,
  rug = FALSE,
  too.far = 0,
  all.terms = FALSE,
  ...
) {
  # nolint end
  asked <- c(residuals = !isFALSE(residuals), rug = isTRUE(rug), too.far = any(too.far > 0))
  if (any(asked)) {
    check_has_rows(x, sprintf("`%s` in `plot()`", names(asked)[asked][1]))
  }
  labels <- unlist(lapply(c(x$pterms), attr, "term.labels"))
  if (all.terms && any(grepl("(", labels, fixed = TRUE))) {
    check_has_rows(x, "Plotting a parametric term that transforms its variable")
  }
  x$model <- spanning_rows(x)
  x$call$data <- NULL
  plot(as_ordinary(x), rug = FALSE, too.far = 0, all.terms = all.terms, ...)
}

#' @importFrom stats residuals
#' @export
residuals.fastgam_rowless <- function(object, ...) check_has_rows(object, "`residuals()`")

#' @importFrom stats fitted
#' @export
fitted.fastgam_rowless <- function(object, ...) check_has_rows(object, "`fitted()`")

#' @importFrom stats weights
#' @export
weights.fastgam_rowless <- function(object, ...) check_has_rows(object, "`weights()`")

#' @importFrom stats model.frame
#' @export
model.frame.fastgam_rowless <- function(formula, ...) check_has_rows(formula, "`model.frame()`")

#' @importFrom stats influence
#' @export
influence.fastgam_rowless <- function(model, ...) check_has_rows(model, "`influence()`")

#' @importFrom stats hatvalues
#' @export
hatvalues.fastgam_rowless <- function(model, ...) check_has_rows(model, "`hatvalues()`")

#' @importFrom stats cooks.distance
#' @export
cooks.distance.fastgam_rowless <- function(model, ...) check_has_rows(model, "`cooks.distance()`")
