#' Concurvity of a large fit
#'
#' Gives what [mgcv::concurvity()] gives: how much of each term the other terms could stand in for,
#' from 0 to 1. That function also accepts a fastgam fit, but forms its model matrix. This one takes
#' one pass over the rows and does not.
#'
#' As in `concurvity()`, the rows are not weighted, and the term `para` is only the first parametric
#' column, usually the intercept. With `full`, the other parametric columns count among the terms
#' that could stand in.
#'
#' @inheritParams predict.fastgam
#' @param full Whether to compare each term with all the others together, or with each in turn.
#' @return With `full`, a matrix with a column for each term and a row for each measure: `worst`
#'   over all the term's coefficients, `observed` at the fitted ones, and `estimate`, an average
#'   over its columns. Otherwise a list with a matrix for each measure, which says how much of the
#'   column's term the row's term could stand in for.
#' @examples
#' fit <- fastgam(Ozone ~ s(Wind) + s(Temp), Gamma("log"), airquality)
#' fastgam_concurvity(fit)
#' @export
fastgam_concurvity <- function(
  object,
  full = TRUE,
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads")
) {
  check_fit(object)
  check_flag(full, "full")
  if (length(object$smooth) == 0) {
    abort("argument", "The model has no smooth terms, so it has no concurvity.")
  }
  if (is_joint(object)) {
    abort("unsupported", "Concurvity is not defined across several linear predictors.")
  }
  terms <- lapply(object$smooth, function(smooth) smooth$first.para:smooth$last.para)
  names(terms) <- labels_of(object$smooth)
  terms <- c(if (object$nsdf > 0) list(para = 1L), terms)

  # The measures are angles between columns, which the root has in common with the model matrix.
  root <- model_matrix_root(object, NULL, device, threads)
  span <- function(columns) orthonormal_basis(root[, columns, drop = FALSE])
  share <- function(own, basis) {
    share_in_span(root[, own, drop = FALSE], object$coefficients[own], basis)
  }
  if (full) {
    return(vapply(terms, function(own) share(own, span(-own)), numeric(3)))
  }
  pairs <- lapply(lapply(terms, span), function(basis) vapply(terms, share, numeric(3), basis))
  for_names(rownames(pairs[[1]]), function(measure) {
    table <- do.call(rbind, lapply(pairs, function(pair) pair[measure, , drop = FALSE]))
    rownames(table) <- names(terms)
    `diag<-`(table, 1)
  })
}

# A column that depends on the others is left out: its direction would be rounding error.
orthonormal_basis <- function(x) {
  decomposition <- qr(x, tol = 1e-9)
  qr.qy(decomposition, diag(1, nrow(x), decomposition$rank))
}

# How much of the squared length of `x %*% b` lies in the span of `basis`.
share_in_span <- function(x, b, basis) {
  inside <- crossprod(basis, x)
  cosines <- crossprod(basis, orthonormal_basis(x))
  c(
    worst = if (length(cosines) > 0) norm(cosines, "2")^2 else 0,
    observed = sum((inside %*% b)^2) / sum((x %*% b)^2),
    estimate = sum(inside^2) / sum(x^2)
  )
}
