# The working model of a finished fit, rebuilt from its model frame and mgcv's objects alone.

freeze_saved_fit <- function(fit, session) {
  rows <- new_rows(fit$model, session$threads)
  family <- describe_family(fit$family)
  response <- read_response(rows, family)
  response$family[c("theta", "estimate")] <- list(family$theta, FALSE)
  criterion <- list(method = "REML", scale = fit$sig2, gamma = 1)
  rebuild <- if (is_joint(fit)) rebuild_joint else rebuild_single
  built <- rebuild(fit, rows, response, criterion, session)
  model <- built$model
  model$fixed <- unname(fit$full.sp %||% fit$sp)
  model$centre <- working_centre(model, names(fit$coefficients), fit[["prior_mean"]])
  state <- list(beta = block_times(model$inverse, fit$coefficients), rho = unname(log(fit$sp)))
  freeze(built$engine, model, state, family, fit$sig2, session)
}

# About as much work as the nodes take, for the choice of device.
refit_passes <- 20

rebuild_single <- function(fit, rows, response, criterion, session) {
  margins <- new_margins()
  design <- saved_design(fit, rows, margins, session)
  engine <- open_engine(session, nrow(rows$frame), margins, response, design$blocks, refit_passes)
  if (response$family$variant == "custom") {
    response[c("guess", "level")] <- list(fit$linear.predictors, 0)
  }
  list(engine = engine, model = working_model(design, engine, response, criterion))
}

rebuild_joint <- function(fit, rows, response, criterion, session) {
  margins <- new_margins()
  response$offset <- NULL
  response$trials <- read_score(fit$family, rows)
  # These smooths do not record which smoothing parameters the call fixed.
  with_fixed <- function(design) {
    design$sp[] <- ifelse(names(design$sp) %in% names(fit$sp), -1, 1)
    design
  }
  designs <- lapply(seq_along(fit$pterms), function(k) {
    with_fixed(saved_design(predictor_view(fit, k, NULL), rows, margins, session))
  })
  offsets <- lapply(fit$pterms, formula_offset, rows)
  blocks <- stack_blocks(designs, offsets, margins)
  engine <- open_engine(session, nrow(rows$frame), margins, response, blocks, refit_passes)
  models <- predictor_models(designs, offsets, engine, response, criterion)
  deviations <- Filter(function(smooth) inherits(smooth, "fastgam_deviation.smooth"), fit$smooth)
  if (length(deviations) > 0) {
    added <- with_fixed(index_penalties(list(), deviations, 0, NULL))
    added$names <- names(fit$coefficients)[-unlist(predictor_columns(fit))]
    models <- c(models, list(deviation_model(added, response$n_used)))
  }
  list(engine = engine, model = stack_models(models, blocks))
}

# The design that build_design() returns, as far as working_model() needs it.
saved_design <- function(fit, rows, margins, session) {
  parametric <- parametric_design(fit$pterms, rows, margins, fit$contrasts)
  terms <- lapply(smooths_by_term(fit$smooth, rows), function(smooths) {
    c(list(smooths = smooths), place_smooth(smooths[[1]], rows, margins, session))
  })
  smooths <- lapply(terms, function(term) lapply(term$smooths, reported_penalties, ncol(term$map)))
  design <- index_penalties(
    saved_parametric_penalties(fit[["paraPen"]]),
    as.list(unlist(smooths, recursive = FALSE)),
    ncol(parametric$map),
    sp = NULL
  )
  design$blocks <- c(parametric$blocks, pluck(terms, "block"))
  design$maps <- c(list(parametric$map), unlist(lapply(terms, term_maps, rows), recursive = FALSE))
  design
}

# A term with a factor `by` has a smooth for each level, and they share its block.
smooths_by_term <- function(smooths, rows) {
  continues <- function(i) {
    stem <- function(smooth) sub(paste0(smooth$by, smooth$by.level), "", smooth$label, fixed = TRUE)
    level <- function(smooth) by_position(smooth, rows)[1]
    i > 1 &&
      level(smooths[[i]]) > level(smooths[[i - 1]]) &&
      identical(smooths[[i]]$by, smooths[[i - 1]]$by) &&
      identical(stem(smooths[[i]]), stem(smooths[[i - 1]]))
  }
  unname(split(as.list(smooths), cumsum(!vapply(seq_along(smooths), continues, NA))))
}

saved_parametric_penalties <- function(saved) {
  lapply(unname(split(seq_along(saved$S), as.integer(saved$off))), function(own) {
    list(
      label = saved$full.sp.names[own[1]],
      S = saved$S[own],
      rank = saved$rank[own],
      sp = saved$sp[own],
      first.para = saved$off[own[1]],
      last.para = saved$off[own[1]] + nrow(saved$S[[own[1]]]) - 1
    )
  })
}

# A t2() term keeps the penalties of the basis that it was fitted in, but reports its coefficients
# in another (R/term-t2.R). They share the `size` unconstrained coefficients, up to the constant,
# which is the last of them.
reported_penalties <- function(smooth, size) {
  constrained <- isTRUE(attr(smooth, "nCons") > 0) && is.null(attr(smooth, "del.index"))
  if (!inherits(smooth, "t2.smooth") || !constrained) {
    return(smooth)
  }
  unconstrained <- constrain(smooth, diag(size))
  null_size <- prod(vapply(smooth$margin, function(margin) margin$null.space.dim, 0))
  null <- seq_len(size) > size - null_size
  fitted <- unconstrained[-size, , drop = FALSE]
  if (null_size > 1) {
    # Only `select` penalises these, and it does so equally in any orthonormal basis.
    means <- qr.Q(qr(unconstrained), complete = TRUE)[null, size]
    free <- unconstrained[null, , drop = FALSE]
    free[null_size, ] <- free[null_size, ] - drop(means %*% free) / means[null_size]
    fitted[null[-size], ] <- qr.qty(qr(means), free)[-1, ]
  }
  replace(
    smooth,
    "S",
    list(lapply(smooth$S, function(penalty) crossprod(fitted, penalty %*% fitted)))
  )
}
