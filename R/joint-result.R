# Turns a converged model with several linear predictors into the fields of a gam.

# gam() reports the observed information, made positive semidefinite if it is not.
nearest_information <- function(model, fit) {
  size <- sqrt(diag(fit$gram + penalty_matrix(model, fit$sp)))
  scaled <- fit$gram / outer(size, size)
  if (is_positive_definite(scaled)) {
    return(fit$gram)
  }
  parts <- eigen(scaled, symmetric = TRUE)
  if (min(parts$values) >= 0) {
    fit$gram
  } else {
    tcrossprod(size * parts$vectors * rep(sqrt(pmax(parts$values, 0)), each = length(size)))
  }
}

joint_fit_fields <- function(engine, design, model, fit, response, family, predictors, session) {
  fit$gram <- nearest_information(model, fit)
  # gam() counts gamma once here, and not once for each unpenalised coefficient.
  fit$criterion <- fit$criterion - (model$null_dimension - 1) * log(model$gamma) / 2
  post <- posterior(model, fit)
  coefficients <- drop(block_times(model$forward, fit$beta))
  family <- with_deviation_coefficients(family, design$smooths, coefficients)
  overall <- overall_response(engine, response)
  found <- if (has_sharded_rows(response)) {
    as.list(over_parts(
      engine$pool,
      part_joint_sums,
      predictors,
      family,
      overall,
      combine = add_up
    ))
  } else {
    eta <- do.call(joint_predictors, c(list(engine), predictors))
    joint_row_fields(response, eta, family, overall, session)
  }
  fields <- c(
    found[names(found) != "loglik"],
    shared_fields(engine, design, model, fit, post, response, 1, session),
    list(family = family, aic = 2 * (sum(post$edf) - found$loglik))
  )
  with_verdict(fields, is_jointly_separated(model, fit, post$covariance))
}

# The fields that come from the rows, and their `loglik`.
joint_row_fields <- function(response, eta, family, overall, session) {
  y <- response$y
  weights <- response$prior %||% rep(1, length(y))
  risk <- NULL
  if (inherits(family, "marginal_slope")) {
    found <- conditional_risk(family, eta, response$trials, FALSE, session)
    risk <- found$risk
    failures <- weights * (1 - y)
    loglik <- sum(weights * y * found$log_risk) +
      sum((failures * log(-expm1(found$log_risk)))[failures > 0])
  } else {
    loglik <- -sum(joint_rows(
      session,
      describe_joint(family),
      eta,
      list(y = y, prior = response$prior),
      1
    )) /
      2
  }
  finished <- joint_families[[family$family]]$finish(family, eta, y, weights, overall, loglik, risk)
  c(
    stats::setNames(finished, c("fitted.values", "deviance", "null.deviance")),
    list(linear.predictors = eta, loglik = loglik)
  )
}

# The fields in which a gam has one entry for each formula.
with_formula_lists <- function(fields, parsed, designs) {
  each <- function(get) lapply(designs, get)
  columns <- spans(vapply(designs, function(design) length(design$names), 0L))
  nsdf <- unlist(each(function(design) ncol(design$maps[[1]])))
  fields$formula <- structure(
    lapply(parsed$parts, function(part) detach_from_caller(part$formula)),
    lpi = structure(columns, overlap = FALSE)
  )
  if (!is.null(fields$family[["deviations"]][["deviation"]])) {
    fields$pred.formula <- with_index_variable(fields$pred.formula)
  }
  fields$pterms <- each(function(design) detach_from_caller(design$pterms))
  fields$assign <- each(function(design) design$assign)
  fields$xlevels <- each(function(design) stats::.getXlevels(design$pterms, fields$model))
  fields$min.edf <- fields$min.edf + sum(nsdf[-1])
  fields$nsdf <- structure(nsdf, pstart = vapply(columns, min, 0))
  fields
}
