#' The row quantities of one PIRLS step
#'
#' Runs the engine's row kernel on given responses and linear predictors. The score is computed
#' directly from `eta` and the mean is never clamped, so both stay right far into the tails.
#'
#' @inheritParams fastgam
#' @param y,eta The responses and linear predictors, of one length. A binomial response is a
#'   proportion.
#' @param weights Prior weights: one, or one for each row.
#' @param curvature Which weight becomes `w_solver`.
#' @param scale The scale, which is 1/shape for the Gamma family. It divides the score and the
#'   weights alike, and so leaves the working responses alone. The deviance is unscaled.
#' @return A data frame with a row for each `y`:
#' \describe{
#'   \item{`mu`}{The mean.}
#'   \item{`grad_eta`}{The score: the derivative of the log-likelihood in `eta`.}
#'   \item{`w_fisher`, `w_hessian`}{The expected and the observed information in `eta`.}
#'   \item{`w_solver`}{The one that `curvature` names, floored at 1e-12 for factorisation.}
#'   \item{`z_fisher`, `z_hessian`}{The working responses, `eta + grad_eta / w`, or `eta` where
#'     that is undefined.}
#'   \item{`deviance`}{The row's weighted deviance.}
#'   \item{`status`}{The sum of 1 if `eta` is beyond 700 either way, 2 if `mu` is at its
#'     floating-point limit, 4 if the working response for `curvature` is undefined, 8 if `y` is
#'     missing or invalid for the family, and 16 if the weight is zero. With 8 or 16, the score,
#'     weights and deviance are zero.}
#' }
#' @examples
#' pirls_rows(binomial("probit"), y = c(1, 1, 0), eta = c(0.5, -10, 40))
#' @export
pirls_rows <- function(
  family,
  y,
  eta,
  weights = 1,
  curvature = c("fisher", "observed"),
  scale = 1,
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads")
) {
  family <- describe_family(as_family(family, parent.frame()))
  if (family$variant == "joint") {
    abort("unsupported", "`pirls_rows()` needs a family with one linear predictor.")
  }
  fisher <- check_choice(curvature, "curvature", c("fisher", "observed")) == "fisher"
  scale <- check_positive(scale, "scale")
  n <- length(y)
  y <- check_row_vector(y, "y", n)
  eta <- check_row_vector(eta, "eta", n)
  weights <- check_row_vector(if (length(weights) == 1) rep(weights, n) else weights, "weights", n)

  with_session(device, threads, fastgam_control(), function(session) {
    rows <- new_rows(list(eta = eta, weights = weights), session$threads)
    for (name in names(rows$frame)) {
      if (count_missing(rows, name) > 0 || has_infinite(rows, name)) {
        abort("argument", "`%s` must be finite, with no missing values.", name)
      }
    }
    if (column_range(rows, "weights")[1] < 0) {
      abort("argument", "`weights` must not be negative.")
    }
    result <- detail_rows(session, family, y, eta, weights, scale, fisher)[1:9]
    result$status <- as.integer(result$status)
    if (family$variant == "custom") {
      used <- weights * (result$status < 8)
      result$mu <- family$object$linkinv(eta)
      result$deviance <- result$deviance + custom_ceiling(family$object, y, used)
    }
    list2DF(result, n)
  })
}

# Those columns, then the derivatives in eta of the observed weight and of the expected one.
detail_rows <- function(
  session,
  family,
  y,
  eta,
  weights = NULL,
  scale = 1,
  fisher = TRUE,
  device = NULL
) {
  columns <- c(
    c("mu", "grad_eta", "w_fisher", "w_hessian", "w_solver", "z_fisher", "z_hessian", "deviance"),
    c("status", "w1", "w2", "fisher1")
  )
  rows <- list(family = family, y = as.double(y), prior = weights, offset = eta)
  engine <- open_engine(session, length(y), new_margins(), rows, device = device)
  keep <- stats::setNames(seq_along(columns), columns)
  run_pass(engine, "detail", scale = scale, fisher = fisher, keep = keep)$outputs
}

check_row_vector <- function(x, name, n) {
  if (!is.numeric(x) && !is.logical(x)) {
    abort("argument", "`%s` must be numeric, not %s.", name, class(x)[1])
  }
  if (length(x) != n) {
    abort("argument", "`%s` has length %d, but `y` has length %d.", name, length(x), n)
  }
  as.double(x)
}
