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
  with_session(device, threads, fastgam_control(cache_mb = 0), function(session) {
    rows <- new_rows(object$model, session$threads)
    views <- if (is_joint(object)) predictor_views(object) else list(object)
    x <- Map(predict_matrix, views, predictor_designs(views, rows, session))
    row_hessian(x, fitted_row_blocks(object, session), device, threads)
  })
}

# The observed information of each fitted row, in its own coordinates.
fitted_row_blocks <- function(object, session) {
  entries <- if (is_joint(object)) {
    t(fitted_joint_rows(object, "hessian", session))
  } else {
    family <- describe_family(object$family)
    eta <- object$linear.predictors
    rbind(detail_rows(session, family, object$y, eta, object$prior.weights, object$sig2)$w_hessian)
  }
  r <- round(sqrt(nrow(entries)))
  `dim<-`(entries, c(r, r, ncol(entries)))
}
