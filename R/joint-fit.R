# Fits a model with several linear predictors. Each has its own design and working model, and the
# engine sees them stacked: see src/core/joint.h.

fit_joint <- function(parsed, rows, response, options, criterion, data, session) {
  if (!is.null(options$penalties) || !is.null(rows$frame[["(offset)"]])) {
    abort(
      "unsupported",
      "With a list of formulas, `paraPen` and `offset` are not supported. Use `offset()` terms."
    )
  }
  family <- response$family
  response$offset <- NULL
  response$trials <- if (is_sharded(rows)) {
    prepare_joint_parts(rows, family$object)
  } else {
    read_score(family$object, rows)
  }
  check_spec_sizes(parsed$specs, rows)
  margins <- new_margins()
  started <- lapply(parsed$parts, start_design, rows, options, margins, session)
  offsets <- lapply(started, function(design) formula_offset(design$pterms, rows))
  blocks <- stack_blocks(started, offsets, margins)
  check_size(
    vapply(blocks, block_columns, 0, margins = margins),
    rep("The formulas' largest term", length(blocks))
  )
  open <- function(family) {
    open_model_engine(
      session,
      rows,
      margins,
      replace(response, "family", list(family)),
      blocks,
      20
    )
  }
  engine <- open(family)
  designs <- lapply(started, finish_design, rows, engine, replace(options, "sp", list(NULL)))
  wanted <- deviation_sizes(family$object)
  given <- share_sp(
    options$sp,
    c(vapply(designs, function(design) length(design$sp), 0), length(wanted))
  )
  designs <- Map(
    function(design, sp) {
      replace(design, "sp", list(replace(design$sp, design$sp < 0, sp[design$sp < 0])))
    },
    designs,
    given[seq_along(designs)]
  )

  session$stage <- "Estimating the coefficients and smoothing parameters"
  models <- predictor_models(designs, offsets, engine, response, criterion)
  model <- stack_models(models, blocks)
  predictors <- function() list(models = models, offsets = offsets, beta = fit$beta)
  if (length(wanted) > 0) {
    # The rigid fit is the pilot that places the link deviation, and the start of the flexible one.
    fit <- fit_working_model(model, engine, session$control)
    if (is_sharded(rows)) {
      pilot <- sharded_index(rows, predictors())
    } else {
      eta <- joint_predictors(engine, models, offsets, fit$beta)
      rows$frame[["(index)"]] <- rigid_index(eta, response$trials)
      pilot <- rows$frame
    }
    added <- deviation_design(family$object, pilot, designs, given[[length(given)]])
    family$object$deviations <- added$smooths
    close_engine(engine)
    engine <- open(describe_joint(family$object))
    model <- stack_models(c(models, list(deviation_model(added, response$n_used))), blocks)
    model$beta[seq_along(fit$beta)] <- fit$beta
    model$safe_beta <- model$beta
    added$smooths <- unname(added$smooths)
    designs <- c(designs, list(added))
  }
  design <- stack_designs(designs)
  model <- centre_penalty(model, design, options$prior_mean)
  fit <- fit_working_model(model, engine, session$control)

  session$stage <- "Computing fitted values and covariances"
  fields <- c(
    joint_fit_fields(engine, design, model, fit, response, family$object, predictors(), session),
    model_fields(parsed, design, rows, data),
    list(offset = offsets, device = engine$device)
  )
  if (options$covariance == "cubature") {
    fields <- with_cubature(fields, engine, model, fit, response, session)
  }
  recentre_fields(with_formula_lists(fields, parsed, designs[seq_along(models)]), design$recentring)
}

share_sp <- function(sp, counts) {
  sp <- check_sp(sp %||% rep(-1, sum(counts)), sum(counts), "the model")
  lapply(spans(counts), function(own) sp[own])
}

# Each predictor starts as a constant, at a weight that is the same for every row.
predictor_models <- function(designs, offsets, engine, response, criterion) {
  family <- response$family
  overall <- overall_response(engine, response)
  start <- joint_families[[family$distribution]]$start(family, overall$y, overall$weights)
  if (!all(is.finite(unlist(start)))) {
    abort(
      "response",
      paste(
        "The response `%s` gives the %s family no starting values: it lacks a category, is",
        "constant, or has a mean that the link does not allow."
      ),
      response$name,
      family$object$family
    )
  }
  Map(
    function(design, offset, level, weight) {
      level <- level - offset_mean(engine, offset)
      constant_start <- function(request) {
        gram <- weight *
          run_pass(engine, "start", request$blocks, gram = TRUE, stride = request$stride)$gram
        list(gram = gram, scores = gram[, 1] * level)
      }
      model <- working_model(
        design,
        list(n = engine$n, relay = constant_start),
        c(response, list(level = level)),
        criterion
      )
      replace(model, "has_offset", !is.null(offset))
    },
    designs,
    offsets,
    start$levels,
    start$weights
  )
}

joint_predictors <- function(engine, models, offsets, beta) {
  own <- spans(vapply(models, function(model) length(model$beta), 0))
  columns <- Map(
    function(model, at, offset) {
      run_pass(
        engine,
        "predict",
        model$blocks,
        block_times(model$maps, beta[at]),
        keep = 1L
      )$outputs[[1]] +
        (offset %||% 0)
    },
    models,
    own,
    offsets
  )
  do.call(cbind, columns)
}
