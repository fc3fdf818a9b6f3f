#' Covariance of the coefficients of a fastgam fit
#'
#' Gives what [mgcv::vcov.gam()] gives. The sandwich estimate takes one pass over the rows, without
#' the model matrix. The other estimates are stored in the fit.
#'
#' As in `vcov.gam()`, the sandwich estimate leaves the prior weights out of each row's score, so it
#' suits only a fit without weights or binomial totals.
#'
#' @inheritParams predict.fastgam
#' @param sandwich Whether to estimate the variance of the scores from the residuals, which is
#'   robust to a wrong variance function.
#' @param freq Whether to give the frequentist covariance, which leaves out the smoothing bias, in
#'   place of the Bayesian one.
#' @param dispersion A scale to use in place of the fit's.
#' @param unconditional Whether the Bayesian covariance allows for the uncertainty of the smoothing
#'   parameters. It has no effect with `sandwich` or `freq`.
#' @return A matrix with a row and a column for each coefficient, or for a fit with very many levels
#'   a [fastgam_covariance].
#' @examples
#' fit <- fastgam(Ozone ~ Solar.R + s(Wind), poisson(), airquality)
#' sqrt(diag(vcov(fit)))[1:2]
#' sqrt(diag(vcov(fit, sandwich = TRUE)))[1:2]
#' @importFrom stats vcov
#' @export
vcov.fastgam <- function(
  object,
  sandwich = FALSE,
  freq = FALSE,
  dispersion = NULL,
  unconditional = FALSE,
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads"),
  ...
) {
  check_flag(freq, "freq")
  check_flag(unconditional, "unconditional")
  rescale <- check_positive(dispersion %||% object$sig2, "dispersion") / object$sig2
  covariance <- if (check_flag(sandwich, "sandwich")) {
    check_has_rows(object, "The sandwich covariance")
    check_dense(object, "The sandwich covariance")
    bias <- if (freq) 0 else object$Vp - object$Ve
    sandwich_covariance(object, device, threads) + bias
  } else if (freq) {
    object$Ve
  } else {
    (if (unconditional) object$Vc) %||% object$Vp
  }
  label_covariance(scale_covariance(covariance, rescale), names(object$coefficients))
}

# Vp X' diag(score^2) X Vp, inflated for the degrees of freedom that the fit took up.
sandwich_covariance <- function(object, device, threads) {
  root <- (if (is_joint(object)) joint_score_root else score_root)(object, device, threads)
  symmetric_outer(block_on_right(object$Vp, list(root), transpose = TRUE)) /
    (1 - sum(object$edf) / length(object$y))
}

joint_score_root <- function(object, device, threads) {
  with_session(device, threads, fastgam_control(cache_mb = 0), function(session) {
    scores <- fitted_joint_rows(object, "score", session)
    views <- predictor_views(object)
    designs <- predictor_designs(views, new_rows(object$model, session$threads), session)
    total <- 0
    for (chunk in row_chunks(nrow(scores))) {
      own <- scores[chunk$rows, , drop = FALSE]
      leading <- lapply(seq_along(views), function(k) {
        predict_matrix(views[[k]], designs[[k]], chunk) * own[, k]
      })
      total <- total +
        crossprod(do.call(cbind, c(leading, list(own[, -seq_along(views), drop = FALSE]))))
    }
    gram_root(total)
  })
}

score_root <- function(object, device, threads) {
  family <- object$family
  mu <- object$fitted.values
  rate <- family$mu.eta(object$linear.predictors)
  score <- if (inherits(family, "custom_family")) {
    object$prior.weights * object$row.score
  } else if (is_extended(family)) {
    family$Dd(object$y, mu, family$getTheta(), object$prior.weights)$Dmu * rate / 2
  } else {
    (object$y - mu) * rate / family$variance(mu)
  }
  model_matrix_root(object, (score / object$sig2)^2, device, threads)
}
