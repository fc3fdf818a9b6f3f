# Turns a converged working model into the fields of a gam.

# The one pass that returns rows. inst/kernels/modes.h sets the order of its results.
fitted_rows <- function(engine, model, fit, post) {
  found <- run_pass(
    engine,
    "fitted",
    model$blocks,
    coef = block_times(model$maps, fit$beta),
    form = block_sandwich(model$maps, post$covariance),
    parameters = exp(fit$log_scale),
    keep = c(linear.predictors = 1L, fitted.values = 2L, residuals = 3L, weights = 4L, hat = 5L)
  )
  names(found$sums) <- c("deviance", "pearson", "skew", "loglik", "adrift")
  found
}

# Fletcher's (2012) estimate. Unlike gam(), it does not count rows of weight zero.
estimate_scale <- function(sums, n_used, edf) {
  sums[["pearson"]] / (n_used - edf) / (1 + max(-0.9, sums[["skew"]] / n_used))
}

# The AIC of the family object, before the model's degrees of freedom are added.
family_aic <- function(family, model, fit, sums, response) {
  loglik <- sums[["loglik"]]
  if (family$family == "gaussian") {
    # gaussian()$aic has its own variance in place of the criterion's.
    n <- response$n_used
    own <- if (model$scale > 0) model$scale * sum(response$prior %||% n) else sums[["deviance"]]
    scale <- exp(fit$log_scale)
    loglik <- loglik + (sums[["deviance"]] / scale - n - n * log(own / n / scale)) / 2
  }
  -2 * loglik + 2 * is.null(family_traits[[family$family]]$scale)
}

# The deviance with only an intercept. As in gam(), the offset counts if the model has both.
null_deviance <- function(engine, design, response, family, session) {
  ones <- design$blocks[1]
  mean <- if (is.null(response$prior)) {
    .Call(ffi_summarise, response$y, session$threads)[["mean"]]
  } else {
    drop(crossprod(response$prior, response$y)) / sum(response$prior)
  }
  level <- family$linkfun(mean)
  if (!is.finite(level)) {
    return(0)
  }
  if (!is.null(response$offset)) {
    if (!design$intercept) {
      return(sum(family$dev.resids(response$y, rep(mean, engine$n), response$prior %||% 1)))
    }
    null <- list(
      blocks = ones,
      maps = list(cbind("(Intercept)" = 1)),
      sp = numeric(),
      links = integer()
    )
    model <- working_model(null, engine, family, fixed_scale(family, 0), 1)
    level <- block_times(model$maps, fit_working_model(model, engine, session$control)$beta)
  }
  run_pass(engine, "newton", ones, coef = cbind(level))$sums[1]
}

fit_fields <- function(engine, design, model, fit, response, family, session) {
  post <- posterior(model, fit)
  rows <- fitted_rows(engine, model, fit, post)
  sums <- rows$sums
  edf <- sum(post$edf)
  scale <- if (model$scale > 0) model$scale else estimate_scale(sums, response$n_used, edf)
  if (!isTRUE(scale > 0)) {
    scale <- exp(fit$log_scale)
  } # An exact fit leaves no residuals.
  fields <- covariance_fields(model, fit, post, scale)
  names(fields$edf) <- names(fields$edf1) <- design$names
  constant <- function(value) .Call(ffi_constant, value, engine$n, session$threads)
  if (response$n_used < engine$n) {
    rows$outputs$residuals[response$prior == 0] <- NA
  }
  free <- design$sp < 0
  warn_about_fit(fit, sums[["adrift"]], family)

  c(
    rows$outputs,
    fields,
    list(
      coefficients = stats::setNames(drop(block_times(model$forward, fit$beta)), design$names),
      y = response$y,
      prior.weights = response$prior %||% constant(1),
      offset = response$offset %||% constant(0),
      deviance = sums[["deviance"]],
      null.deviance = null_deviance(engine, design, response, family, session),
      df.null = response$n_used - 1,
      df.residual = response$n_used - edf,
      aic = family_aic(family, model, fit, sums, response) + 2 * edf,
      sig2 = scale,
      scale = scale,
      scale.estimated = model$scale == 0,
      reml.scale = exp(fit$log_scale),
      sp = stats::setNames(exp(fit$rho), names(design$sp)[free]),
      gcv.ubre = c(REML = fit$criterion),
      method = "REML",
      optimizer = c("outer", "newton"),
      rank = length(fit$beta),
      iter = fit$passes,
      converged = fit$converged,
      boundary = FALSE
    ),
    if (sum(free) < length(fit$sp)) list(full.sp = stats::setNames(fit$sp, names(design$links))),
    if (length(fit$gradient) > 0) {
      list(
        outer.info = list(
          conv = if (fit$converged) "full convergence" else "iteration limit reached",
          iter = fit$iterations,
          grad = fit$gradient,
          hess = fit$hessian
        )
      )
    }
  )
}

warn_about_fit <- function(fit, adrift, family) {
  if (!fit$converged) {
    warn(
      "convergence",
      "The fit had not converged after %d iterations, so its results are unreliable.",
      fit$iterations
    )
  }
  if (adrift > 0 && family$family %in% c("binomial", "poisson")) {
    warn(
      "separation",
      paste(
        "The data are separated: %.0f rows are fitted at the limit of the response's range.",
        "Some coefficients have no finite estimate, and their standard errors mean nothing."
      ),
      adrift
    )
  }
}

# The fields that describe the model and its data. Like gam(), this cuts every formula's link to
# the caller's workspace, which saveRDS() would otherwise write out.
model_fields <- function(parsed, design, rows, family, data) {
  detach_from_caller <- function(x) `environment<-`(x, globalenv())
  frame <- rows$frame
  terms <- attr(frame, "terms") <- detach_from_caller(attr(frame, "terms"))
  listing <- function(names) {
    stats::reformulate(
      if (length(names) > 0) vapply(lapply(names, as.name), deparse, "", backtick = TRUE) else "1",
      env = globalenv()
    )
  }
  prediction <- structure(listing(parsed$predictors), full = listing(all.vars(terms)))
  null_dimensions <- vapply(design$smooths, function(smooth) as.double(smooth$null.space.dim), 0)
  list(
    family = mgcv::fix.family.ls(mgcv::fix.family.var(mgcv::fix.family.link(family))),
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
    var.summary = summarise_variables(rows, parsed, data)
  )
}
