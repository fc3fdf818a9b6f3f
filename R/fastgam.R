#' Fit a generalized additive model
#'
#' Fits the model that `mgcv::gam(method = "REML")` fits, with the same bases, penalties and
#' criterion, on several CPU threads or on a GPU. Nothing is discretised or approximated from a
#' subsample, and the model matrix is never stored.
#'
#' @section Models:
#' The families are those of the stats package with any link; mgcv's [negbin()], [nb()],
#' [Tweedie()], [tw()], [betar()], [scat()] and [ocat()]; and any made by [custom_family()]. Any
#' other family with one linear predictor is evaluated by its own R functions, which is slower.
#' [gaulss()], [gammals()], [multinom()] and [marginal_slope()] take a list of formulas.
#'
#' A binomial response may be 0/1, logical, a factor whose first level is failure, a proportion with
#' the trials as `weights`, or `cbind(successes, failures)`. `multinom()` takes a factor too, and
#' `ocat()` an ordered one.
#'
#' The terms are any parametric ones, `offset()`, [s()], [te()], [ti()] and [t2()], with all of
#' mgcv's bases and any that another package registers. `vignette("from-mgcv")` lists what is
#' supported and what differs. Any other family, term or argument is an error that names it.
#'
#' Rows of weight zero do not count in the scale's degrees of freedom, as in [glm()] and unlike in
#' `gam()`.
#'
#' @section Limits:
#' A model may have 10,000 columns, a term 8 variables and a radial basis 20,000 knots; `ocat()` 64
#' categories, and `multinom()` 33. With one linear predictor, the random effects and
#' factor smooths of one factor count only one level's columns, however many levels it has: see
#' [fastgam_control()]. A model that cannot fit in memory is refused before it starts.
#'
#' @section Conditions:
#' Every error has the class `fastgam_error` and a more specific one, such as
#' `fastgam_error_response` or `fastgam_error_device`. A fit that has not converged gives a
#' warning of class `fastgam_warning_convergence`, and has `converged = FALSE`; its `print()`,
#' `summary()` and `anova()` say why. That includes a fit to separated data, which also has
#' `separated = TRUE` and the warning class `fastgam_warning_separation`. If the only cause is some
#' levels without events, the other estimates still stand under REML and ML. Every warning has the
#' class `fastgam_warning`.
#'
#' @param formula A formula, or a list of them, as for [mgcv::gam()].
#' @param family A family object, a function that returns one, or the function's name.
#' @param data A data frame, list or environment. Variables that it lacks are taken from the
#'   formula's environment. For data larger than memory, an Arrow dataset or query, or a list of
#'   shards, each a data frame or a function that returns one: see [fastgam_shards].
#' @param weights Prior weights, none negative.
#' @param subset The rows to use.
#' @param na.action What to do about missing values; by default, the option `na.action`.
#' @param offset An offset for the fit. Unlike an `offset()` term, it is left out of predictions.
#' @param method The criterion for the smoothing parameters: `"REML"` (or `bam()`'s name for it,
#'   `"fREML"`), `"ML"`, or `"GCV.Cp"`, which is UBRE if the scale is known. As in `gam()`, mgcv's
#'   extended families take REML in place of `"GCV.Cp"`, and a list of formulas always does.
#' @param knots A list of knots, named by variable.
#' @param sp One smoothing parameter for each penalty. A negative one is estimated.
#' @param select Whether to penalise each smooth's null space too, so that it can vanish.
#' @param gamma A number above 1 gives smoother fits: the sample size counts as `n / gamma`.
#' @param scale The scale, if positive. At 0 it is the family's own if it has one, and is otherwise
#'   estimated. Under `"GCV.Cp"` a negative one is estimated for the binomial and Poisson too.
#' @param paraPen Penalties on parametric terms, as for [mgcv::gam()] but without `L`.
#' @param prior_mean A vector named by coefficient, on which the penalty is centred: it becomes
#'   `(b - prior_mean)' S (b - prior_mean)`. A coefficient that is not named has a prior mean of
#'   zero, and one that no penalty involves is unaffected. A smooth's coefficients belong to its
#'   basis, which depends on the data unless its `knots` and constraint are fixed.
#' @param covariance How `Vc`, which `unconditional = TRUE` uses, allows for the uncertainty of the
#'   smoothing parameters: `"laplace"` linearises as `gam()` does, and `"cubature"` integrates with
#'   [cubature_covariance()], whose attributes become the fit's `cubature`. The AIC is the same for
#'   both.
#' @param cluster A cluster from [parallel::makeCluster()] or `mirai::make_cluster()`, whose workers
#'   are to hold the rows: see [fastgam_shards].
#' @param discrete,nthreads For calls written for `bam()`. `nthreads` stands for `threads`, and
#'   `discrete` has no effect, since the fit is always exact.
#' @param control Settings from [fastgam_control()].
#' @param device `"cpu"`, `"cuda"`, or `"auto"` for whichever should be faster, counting the time
#'   to start the GPU. Once the GPU is chosen, a failure there is an error.
#' @param threads The number of CPU threads; by default, OpenMP's. A forked process uses one. The
#'   result is the same, bit for bit, for any number.
#' @param ... Any other argument is an error.
#' @return An object of class `c("fastgam", "gam", "glm", "lm")`: see [mgcv::gamObject]. It also
#'   has `device`, which says where the fit ran, and `format_version`. Its `iter` counts passes
#'   over the data, and its vectors of rows have no names.
#' @seealso [predict.fastgam()], [gpu_info()]
#' @examples
#' fit <- fastgam(Ozone ~ s(Solar.R) + te(Wind, Temp), Gamma("log"), airquality)
#' summary(fit)
#' plot(fit, pages = 1, scheme = 2)
#' @export
fastgam <- function(
  formula,
  family = gaussian(),
  data = NULL,
  weights = NULL,
  subset = NULL,
  na.action = getOption("na.action"), # nolint: object_name_linter.
  offset = NULL,
  method = "REML",
  knots = NULL,
  sp = NULL,
  select = FALSE,
  gamma = 1,
  scale = 0,
  paraPen = NULL, # nolint: object_name_linter.
  control = fastgam_control(),
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads"),
  ...,
  prior_mean = NULL,
  covariance = c("laplace", "cubature"),
  cluster = NULL,
  discrete = NULL,
  nthreads = NULL
) {
  call <- match.call()
  check_no_dots("fastgam", match.call(expand.dots = FALSE)$...)
  if (missing(threads) && !is.null(nthreads)) {
    threads <- check_count(nthreads[1], "nthreads", 1024)
  }
  family <- describe_family(as_family(family, parent.frame()))
  method <- choose_method(method, family)
  criterion <- list(
    method = method,
    scale = fixed_scale(family, scale, method),
    gamma = check_positive(gamma, "gamma")
  )
  options <- list(
    knots = check_knots(knots),
    sp = sp,
    select = check_flag(select, "select"),
    penalties = paraPen,
    prior_mean = check_prior_mean(prior_mean),
    covariance = check_choice(covariance, "covariance", c("laplace", "cubature"))
  )
  control <- as_control(control)
  if (is.matrix(data)) {
    data <- as.data.frame(data)
  }
  check_cluster(cluster)
  sharded <- is_shard_source(data)
  if (sharded && isTRUE(control$keep_data)) {
    abort("argument", "A fit to shards keeps no rows, so `keep_data` cannot be TRUE.")
  }
  joint <- family$variant == "joint"
  heading <- if (sharded) source_heading(data, formula) else data
  parsed <- if (joint) parse_formulas(formula, family, heading) else parse_formula(formula, heading)

  with_session(device, threads, control, function(session) {
    if (sharded || !is.null(cluster)) {
      open_pool(session, cluster, threads)
    }
    rows <- if (sharded) {
      sharded_model_rows(parsed, data, call, na.action, session)
    } else {
      model_rows(parsed, data, call, na.action, session$threads)
    }
    response <- read_response(rows, family)
    fit <- if (joint) fit_joint else fit_single
    fields <- c(
      fit(parsed, rows, response, options, criterion, data, session),
      list(call = call, control = control, prior_mean = prior_mean, format_version = format_version)
    )
    fit <- structure(compact(fields), class = c("fastgam", "gam", "glm", "lm"))
    if (control$keep_data %||% !sharded) fit else without_data(fit, rows, response, parsed, data)
  })
}

# The fields of a fit with one linear predictor.
fit_single <- function(parsed, rows, response, options, criterion, data, session) {
  built <- build_design(parsed, rows, response, options, session)
  if (response$family$variant == "custom") {
    response <- c(response, start_custom(built$engine, built$design$blocks[1], response, session))
  }
  model <- if (is.null(built$design$layout)) {
    working_model(built$design, built$engine, response, criterion)
  } else {
    level_model(built$design, built$engine, response, criterion, session)
  }
  check_enough_rows(model, response$n_used)
  model <- centre_penalty(model, built$design, options$prior_mean)
  session$stage <- "Estimating the coefficients and smoothing parameters"
  fit <- fit_working_model(model, built$engine, session$control)
  session$stage <- "Computing fitted values and covariances"
  fields <- c(
    fit_fields(built$engine, built$design, model, fit, response, session),
    model_fields(parsed, built$design, rows, data),
    list(device = built$engine$device)
  )
  if (options$covariance == "cubature") {
    fields <- with_cubature(fields, built$engine, model, fit, response, session)
  }
  recentre_fields(fields, built$design$recentring)
}

check_enough_rows <- function(model, n_used) {
  if (model$scale == 0 && n_used <= model$gamma * model$null_dimension) {
    abort(
      "data",
      "%d rows are not enough to estimate the scale and %d unpenalised coefficients%s.",
      n_used,
      model$null_dimension,
      if (model$gamma > 1) sprintf(" with `gamma = %g`", model$gamma) else ""
    )
  }
}
