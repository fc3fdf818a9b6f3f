#' Covariance that integrates over the smoothing parameters
#'
#' Gives the posterior covariance of the coefficients by the law of total covariance: the mean of
#' their covariance given the smoothing parameters, plus the covariance of their estimate. mgcv's
#' `Vc` approximates this by linearising about the estimated smoothing parameters, which fails
#' when a term shrinks to a line.
#'
#' The posterior of the smoothing parameters is the restricted likelihood, with `gamma = 1`
#' whatever criterion chose the fit, times the wide prior that `vignette("cubature")` describes.
#' The scale, the family's parameters and any fixed smoothing parameters stay as they are in the
#' fit. The rule is deterministic, and the result is positive semidefinite.
#'
#' The nodes of a Gaussian model with the identity link need no passes over the data. For other
#' models two extreme nodes are refitted, and all the rest are too unless those show that the
#' fit's own weights serve as well. A node that cannot be refitted is an error of class
#' `fastgam_error_convergence`.
#'
#' Where a fit eliminates the levels of a factor (see [fastgam_control()]), only the smoothing
#' parameters of other terms are integrated over, with the weights frozen, and the rest are
#' linearised. A model of up to 500 coefficients that has its rows is treated in full.
#'
#' @param fit A fit from [fastgam()] that keeps its rows. For one that will not, as on shards, use
#'   `fastgam(covariance = "cubature")`.
#' @param nodes The number of nodes to start with, from 7 to 100,000. While their effective sample
#'   size is below half of this, about four times as many are tried, up to three times.
#' @param log_sp Sigma points to use in place of the rule: a matrix of log smoothing parameters
#'   between -300 and 300, with a row for each point and the columns of `fit$sp`. The model is
#'   refitted at exactly these.
#' @param weights The weights of the sigma points, which are scaled to sum to one. By default they
#'   are equal.
#' @inheritParams total_covariance
#' @return A matrix with a row and a column for each coefficient, and these attributes:
#'   \item{nodes}{the log smoothing parameters, a row for each node}
#'   \item{weights}{their weights, which sum to one}
#'   \item{ess}{the effective sample size, `1 / sum(weights^2)`}
#'   \item{refitted}{whether each node was refitted from the rows}
#' @seealso The `covariance` argument of [fastgam()], which makes this the fit's `Vc`.
#' @examples
#' fit <- fastgam(mpg ~ s(wt, k = 5) + s(qsec, k = 5), data = mtcars)
#' covariance <- cubature_covariance(fit)
#' attr(covariance, "ess")
#' sqrt(cbind(Vp = diag(fit$Vp), Vc = diag(fit$Vc), cubature = diag(covariance)))
#'
#' points <- rbind(log(fit$sp) - 1, log(fit$sp) + 1)
#' sqrt(diag(cubature_covariance(fit, log_sp = points)))
#' @export
cubature_covariance <- function(
  fit,
  nodes = 127,
  log_sp = NULL,
  weights = NULL,
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads")
) {
  if (!inherits(fit, "fastgam")) {
    abort("argument", "`fit` must come from `fastgam()`.")
  }
  check_has_rows(fit, "Unlike `fastgam(covariance = \"cubature\")`, `cubature_covariance()`")
  nodes <- check_number(nodes, "nodes", "a whole number from 7 to 100,000", function(x) {
    x >= 7 && x <= 1e5 && x == round(x)
  })
  if (!is.null(log_sp)) {
    log_sp <- check_log_sp(log_sp, names(fit$sp))
    weights <- check_node_weights(weights, nrow(log_sp))
  } else if (!is.null(weights)) {
    abort("argument", "`weights` belong to sigma points, so they need `log_sp`.")
  }
  control <- replace(as_control(fit$control), "progress", interactive())
  with_session(device, threads, control, function(session) {
    if (length(fit$sp) == 0) {
      return(describe_rule(
        fit$Vp,
        fit,
        list(nodes = matrix(0, 1, 0), weights = 1, refitted = FALSE)
      ))
    }
    if (!is.null(fit[["eliminated"]]) && is.null(log_sp) && !is_worth_widening(fit)) {
      rule <- level_cubature(fit, nodes, session)
      return(describe_rule(rule$covariance, fit, rule))
    }
    check_dense(fit, "`log_sp`")
    frozen <- freeze_saved_fit(fit, session)
    session$stage <- "Integrating over the smoothing parameters"
    rule <- if (is.null(log_sp)) {
      integrate_posterior(frozen, nodes)
    } else {
      mix_sigma_points(frozen, log_sp, weights)
    }
    describe_rule(block_sandwich(frozen$model$forward, rule$covariance), fit, rule)
  })
}

check_log_sp <- function(log_sp, names) {
  if (is.data.frame(log_sp)) {
    log_sp <- as.matrix(log_sp)
  }
  if (is.numeric(log_sp) && is.null(dim(log_sp))) {
    log_sp <- if (length(names) == 1) matrix(log_sp) else t(log_sp)
  }
  if (!is_finite_matrix(log_sp) || nrow(log_sp) == 0 || any(abs(log_sp) > 300)) {
    abort("argument", "`log_sp` must be a matrix of numbers between -300 and 300.")
  }
  if (ncol(log_sp) != length(names)) {
    abort(
      "argument",
      "`log_sp` has %d columns, but the fit estimated %d smoothing parameters.",
      ncol(log_sp),
      length(names)
    )
  }
  if (setequal(colnames(log_sp), names) && !anyDuplicated(names)) {
    log_sp <- log_sp[, match(names, colnames(log_sp)), drop = FALSE]
  }
  matrix(as.double(log_sp), nrow(log_sp))
}

rule_fields <- function(rule, fit) {
  list(
    nodes = `colnames<-`(rule$nodes, names(fit$sp)),
    weights = rule$weights,
    ess = effective_size(rule$weights),
    refitted = rule$refitted
  )
}

describe_rule <- function(covariance, fit, rule) {
  covariance <- label_covariance(covariance, names(fit$coefficients))
  attributes(covariance) <- c(attributes(covariance), rule_fields(rule, fit))
  covariance
}

# The `fields` of a fit in progress, with the cubature covariance as their Vc.
with_cubature <- function(fields, engine, model, fit, response, session) {
  if (model$n_rho == 0) {
    return(fields)
  }
  session$stage <- "Integrating over the smoothing parameters"
  count <- formals(cubature_covariance)$nodes
  if (is.null(model$layout)) {
    frozen <- freeze(engine, model, fit, response$family, fields$sig2, session)
    rule <- integrate_posterior(frozen, count)
    fields$Vc <- block_sandwich(model$forward, rule$covariance)
  } else if (is.null(engine$pool) && is_worth_widening(fields)) {
    frozen <- freeze_saved_fit(c(fields, list(prior_mean = model[["prior_mean"]])), session)
    rule <- integrate_posterior(frozen, count)
    fields$Vc <- block_sandwich(frozen$model$forward, rule$covariance)
  } else {
    rule <- level_cubature(fields, count, session)
    fields$Vc <- rule$covariance
  }
  c(fields, list(cubature = rule_fields(rule, fields)))
}

# Nodes with eliminated levels are never refitted. While dense algebra is affordable, a model is
# treated as if it had none.
is_worth_widening <- function(fit) fit$eliminated$dense && length(fit$coefficients) <= 500
