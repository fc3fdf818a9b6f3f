#' @rdname row_hessian
#' @export
row_hessian.fastgam <- function(
  designs,
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads"),
  ...
) {
  check_no_dots("row_hessian", list(...))
  object <- designs
  check_has_rows(object, "`row_hessian()`")
  object$na.action <- attr(object$model, "na.action") <- NULL
  x <- unname(predict(object, type = "lpmatrix", device = device, threads = threads))
  weights <- with_session(device, threads, fastgam_control(), function(session) {
    if (is_joint(object)) {
      return(fitted_joint_rows(object, "hessian", session))
    }
    family <- describe_family(object$family)
    cbind(
      detail_rows(
        session,
        family,
        object$y,
        object$linear.predictors,
        object$prior.weights,
        object$sig2
      )$w_hessian
    )
  })
  r <- round(sqrt(ncol(weights)))
  columns <- if (is_joint(object)) predictor_columns(object) else list(seq_len(ncol(x)))
  row_hessian(
    lapply(columns, function(own) x[, own, drop = FALSE]),
    `dim<-`(t(weights), c(r, r, nrow(x))),
    device,
    threads
  )
}
