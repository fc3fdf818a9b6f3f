# Turns a converged working model into the fields of a gam.

# The one pass that returns rows. inst/kernels/modes.h sets the order of its results.
fitted_rows <- function(engine, model, fit, post, response) {
  keep <- c(linear.predictors = 1L, fitted.values = 2L, residuals = 3L, weights = 4L, hat = 5L)
  pass <- list(
    mode = "fitted",
    blocks = model$blocks,
    coef = raw_coefficients(model, fit$beta),
    form = raw_covariance(model, post),
    scale = exp(fit$log_scale),
    theta = fit$theta,
    keep = c(keep, if (response$family$variant == "custom") c(row.deviance = 6L, row.score = 7L))
  )
  found <- if (has_sharded_rows(response)) {
    sharded_fitted_rows(engine, pass, response)
  } else {
    do.call(run_pass, c(list(engine), pass))
  }
  names(found$sums) <- fitted_sums
  found
}

fitted_sums <- c("deviance", "pearson", "skew", "loglik", "adrift", "least", "adrift_leverage")

# An extended family reports the criterion's scale. The others report Fletcher's (2012) estimate,
# which unlike gam()'s does not count rows of weight zero.
reported_scale <- function(engine, model, fit, rows, response, edf) {
  family <- response$family
  if (model$scale > 0) {
    return(model$scale)
  }
  skew <- if (family$variant != "tabulated" || is_extended(family$object)) {
    rows$sums[["skew"]]
  } else if (has_sharded_rows(response)) {
    over_fitted(engine, rows$pass, fitted_skew)
  } else {
    fitted_skew(response, rows)
  }
  n <- response$n_used
  scale <- rows$sums[["pearson"]] / (n - edf) / (1 + max(-0.9, skew / n))
  # An exact fit leaves no residuals.
  if (is_extended(family$object) || !isTRUE(scale > 0)) exp(fit$log_scale) else scale
}

# The AIC of the family object, before the model's degrees of freedom are added. It is at the
# criterion's scale, or under GCV at the reported one.
family_aic <- function(engine, model, fit, sums, response, reported) {
  family <- response$family
  loglik <- sums[["loglik"]]
  if (family$quasi) {
    return(NA_real_)
  }
  if (family$distribution == "gaussian") {
    # gaussian()$aic has its own variance in place of the criterion's.
    n <- response$n_used
    weight <- response$weight_sum %||% sum(response$prior %||% n)
    own <- if (model$scale > 0) model$scale * weight else sums[["deviance"]]
    scale <- exp(fit$log_scale)
    loglik <- loglik + (sums[["deviance"]] / scale - n - n * log(own / n / scale)) / 2
  } else if (model$method == "GCV.Cp" && !identical(family[["scale"]], reported)) {
    coef <- raw_coefficients(model, fit$beta)
    loglik <- run_pass(
      engine,
      "fitted",
      model$blocks,
      coef,
      scale = family[["scale"]] %||% reported
    )$sums[fitted_sums == "loglik"]
  }
  -2 * loglik + 2 * is.null(family[["scale"]])
}

# The fields that the kind of family decides: the rows, the family, the deviances and the AIC.
family_fields <- function(engine, design, model, fit, rows, response, scale) {
  family <- fitted_family(response$family, fit$theta)
  fields <- c(rows$outputs, list(family = family, deviance = rows$sums[["deviance"]]))
  if (response$family$variant == "tabulated") {
    own_scale <- if (model$method == "GCV.Cp") scale else exp(fit$log_scale)
    own <- if (has_sharded_rows(response)) {
      sharded_tabulated_summary(engine, design, fit, rows, family, response, own_scale)
    } else {
      tabulated_summary(family, response, rows$outputs, own_scale, design$intercept)
    }
    fields$family$family <- own[["family"]] %||% family$family
    own <- own[intersect(names(own), c("deviance", "null.deviance", "aic"))]
    fields[names(own)] <- own
  }
  fields$aic <- fields[["aic"]] %||% family_aic(engine, model, fit, rows$sums, response, scale)
  fields$null.deviance <- fields[["null.deviance"]] %||%
    null_deviance(engine, design, response, family, fit$theta)

  # For these the engine's deviance is -2 log-likelihood.
  ceiling <- -rows$sums[["least"]]
  if (response$family$variant == "custom" && has_sharded_rows(response)) {
    ceiling <- response_total(engine, response, total_ceiling)
  } else if (response$family$variant == "custom") {
    ceiling <- custom_ceiling(family, response$y, response$prior)
    fields$row.deviance <- fields$row.deviance + ceiling
    fields$fitted.values <- family$linkinv(fields$linear.predictors)
  }
  fields$deviance <- fields$deviance + sum(ceiling)
  fields$null.deviance <- fields$null.deviance + sum(ceiling)
  if (response$n_used < length(response$y)) {
    fields$residuals[response$prior == 0] <- NA
  }
  fields
}

# The criterion as gam() reports it. The engine has GCV and UBRE in units of log-likelihood.
criterion_fields <- function(model, fit) {
  method <- model$method
  value <- fit$criterion
  slope <- 1
  if (method == "GCV.Cp") {
    known <- model$scale > 0
    method <- if (known) "UBRE" else "GCV"
    value <- if (known) {
      model$scale * (2 * value / model$n_used - 1)
    } else {
      exp(2 * value / model$n_used)
    }
    slope <- 2 * (if (known) model$scale else value) / model$n_used
  }
  list(
    gcv.ubre = stats::setNames(value, model$method),
    method = method,
    reml.scale = if (model$method == "GCV.Cp") NA_real_ else exp(fit$log_scale),
    optimizer = c("outer", "newton"),
    iter = fit$passes,
    converged = is_at_rest(fit),
    boundary = fit$boundary,
    outer.info = if (length(fit$gradient) > 0) {
      list(
        conv = if (is_at_rest(fit)) {
          "full convergence"
        } else if (fit$boundary || fit$adrift) {
          "step failed"
        } else {
          "iteration limit reached"
        },
        iter = fit$iterations,
        grad = slope * fit$gradient,
        hess = slope * fit$hessian
      )
    }
  )
}

fit_fields <- function(engine, design, model, fit, response, session) {
  post <- if (is.null(model$layout)) posterior(model, fit) else level_posterior(model, fit)
  rows <- fitted_rows(engine, model, fit, post, response)
  edf <- sum(post$edf)
  scale <- reported_scale(engine, model, fit, rows, response, edf)
  fields <- c(
    family_fields(engine, design, model, fit, rows, response, scale),
    shared_fields(engine, design, model, fit, post, response, scale, session),
    list(offset = response$offset %||% constant_rows(0, response, session))
  )
  fields$aic <- fields$aic + 2 * edf
  if (fields$method == "UBRE") {
    # A custom family's deviance gains its saturated part only at the end.
    fields$gcv.ubre <- fields$gcv.ubre + (fields$deviance - rows$sums[["deviance"]]) / model$n_used
  }
  with_verdict(fields, is_separated(rows$sums, model, fit, response$family))
}

constant_rows <- function(value, response, session) {
  .Call(ffi_constant, value, length(response$y), session$threads)
}

# The fields that do not depend on the number of linear predictors.
shared_fields <- function(engine, design, model, fit, post, response, scale, session) {
  describe <- if (is.null(model$layout)) covariance_fields else level_covariance_fields
  fields <- describe(model, fit, post, scale)
  names(fields$edf) <- names(fields$edf1) <- design$names
  free <- design$sp < 0
  c(
    fields,
    criterion_fields(model, fit),
    list(
      coefficients = stats::setNames(reported_coefficients(model, fit$beta), design$names),
      y = response$y,
      prior.weights = response$prior %||% constant_rows(1, response, session),
      df.null = response$n_used - !is_extended(response$family$object),
      df.residual = response$n_used - sum(post$edf),
      sig2 = scale,
      scale = scale,
      scale.estimated = model$scale == 0,
      sp = stats::setNames(exp(fit$rho), names(design$sp)[free]),
      full.sp = if (sum(free) < length(fit$sp)) stats::setNames(fit$sp, names(design$links)),
      rank = length(fit$beta)
    )
  )
}

# Called as a function, `environment<-` would change the caller's own formula.
detach_from_caller <- function(x) {
  environment(x) <- globalenv()
  x
}

# The fields that describe the model and its data. Like gam(), this cuts every formula's link to
# the caller's workspace, which saveRDS() would otherwise write out.
model_fields <- function(parsed, design, rows, data) {
  frame <- rows$frame
  terms <- attr(frame, "terms") <- detach_from_caller(attr(frame, "terms"))
  listing <- function(names) {
    eval(call("~", join_calls("+", lapply(names, as.name)) %||% 1), globalenv())
  }
  prediction <- structure(listing(parsed$predictors), full = listing(all.vars(terms)))
  null_dimensions <- vapply(design$smooths, function(smooth) as.double(smooth$null.space.dim), 0)
  list(
    formula = detach_from_caller(parsed$formula),
    terms = terms,
    pterms = detach_from_caller(design$pterms),
    pred.formula = prediction,
    model = frame,
    na.action = attr(frame, "na.action"),
    smooth = design$smooths,
    paraPen = describe_parametric_penalties(design),
    nsdf = ncol(design$maps[[1]]),
    assign = design$assign,
    contrasts = design$contrasts,
    xlevels = stats::.getXlevels(design$pterms, frame),
    cmX = design$means,
    min.edf = ncol(design$maps[[1]]) + sum(null_dimensions),
    var.summary = rows$var_summary %||% summarise_variables(rows, parsed, data)
  )
}
