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

# Each predictor's blocks, and then its offset as one more.
stack_blocks <- function(designs, offsets, margins) {
  parts <- Map(
    function(design, offset) {
      c(design$blocks, if (!is.null(offset)) list(add_margin(margins, stored_margin(list(offset)))))
    },
    designs,
    offsets
  )
  owners <- Map(
    function(part, design, k) ifelse(seq_along(part) > length(design$blocks), -k, k),
    parts,
    designs,
    seq_along(parts)
  )
  structure(unlist(parts, recursive = FALSE), predictors = unlist(owners))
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

stack_models <- function(models, blocks) {
  each <- function(name) lapply(models, function(model) model[[name]])
  joined <- function(name) do.call(c, each(name))
  before <- function(counts) cumsum(c(0L, counts))[seq_along(counts)]
  penalties <- each("penalties")
  coupled <- spans(lengths(each("coupled")))
  couplings <- array(0, c(rep(sum(lengths(coupled)), 2), length(joined("owner"))))
  for (k in seq_along(models)) {
    couplings[coupled[[k]], coupled[[k]], column_spans(penalties)[[k]]] <- models[[k]]$couplings
  }
  stacked <- list(
    blocks = blocks,
    maps = do.call(
      c,
      lapply(models, function(model) c(model$maps, if (model$has_offset) list(matrix(0, 1, 0))))
    ),
    penalties = as_dense(penalties),
    coupled = unlist(Map(`+`, each("coupled"), before(vapply(penalties, nrow, 0L)))),
    couplings = couplings,
    owner = unlist(Map(
      function(owner, shift) owner + shift * (owner >= 0),
      each("owner"),
      before(joined("n_rho"))
    )),
    stride = subsample_stride(models[[1]]$n_used, length(joined("beta"))),
    separable = models[[1]]$separable
  )
  for (name in c("forward", "inverse", "beta", "safe_beta", "outer", "fixed")) {
    stacked[[name]] <- joined(name)
  }
  for (name in c("log_jacobian", "null_dimension", "n_rho")) {
    stacked[[name]] <- sum(joined(name))
  }
  c(stacked, models[[1]][c("n_used", "constant_weights", "canonical", "method", "scale", "gamma")])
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

# One design with gam()'s names and numbering.
stack_designs <- function(designs) {
  each <- function(name) lapply(designs, function(design) design[[name]])
  columns <- spans(lengths(each("names")))
  penalties <- spans(lengths(each("links")))
  parameters <- spans(lengths(each("sp")))
  for (k in seq_along(designs)[-1]) {
    design <- designs[[k]]
    parametric <- seq_along(design[["assign"]])
    design$names[parametric] <- sprintf("%s.%d", design$names[parametric], k - 1)
    design$links[] <- parameters[[k]][design$links]
    design$smooths <- lapply(design$smooths, function(smooth) {
      smooth[c("first.para", "last.para")] <- columns[[k]][c(smooth$first.para, smooth$last.para)]
      if (length(smooth[["S"]]) > 0) {
        smooth[c("first.sp", "last.sp")] <- penalties[[k]][c(smooth$first.sp, smooth$last.sp)]
      }
      smooth
    })
    designs[[k]] <- design
  }
  changes <- Map(function(change, own) change %||% diag(length(own)), each("recentring"), columns)
  stacked <- lapply(
    stats::setNames(nm = c("names", "sp", "links", "smooths", "means")),
    function(name) do.call(c, each(name))
  )
  c(
    stacked,
    designs[[1]][c("pterms", "maps")],
    list(
      contrasts = do.call(c, each("contrasts")),

      recentring = if (any(lengths(each("recentring")) > 0)) as_dense(changes)
    )
  )
}

# gam() reports the observed information, made positive semidefinite if it is not.
nearest_information <- function(model, fit) {
  size <- sqrt(diag(fit$gram + penalty_matrix(model, fit$sp)))
  parts <- eigen(fit$gram / outer(size, size), symmetric = TRUE)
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
  warn_about_fit(fit)
  # Working columns have a mean square of 1, so such a variance means that rows have no weight left.
  if (model$separable && any(diag(post$covariance)[rowSums(model$penalties) == 0] > 1e3)) {
    warn_of_separation("some")
  }
  c(
    found[names(found) != "loglik"],
    shared_fields(engine, design, model, fit, post, response, 1, session),
    list(family = family, aic = 2 * (sum(post$edf) - found$loglik))
  )
}

# The fields that come from the rows, and their `loglik`.
joint_row_fields <- function(response, eta, family, overall, session) {
  described <- describe_joint(family)
  y <- response$y
  weights <- response$prior %||% rep(1, length(y))
  of_rows <- function(rows) {
    drop(joint_rows(session, described, eta, c(rows, list(trials = response$trials)), 1))
  }
  risk <- if (inherits(family, "marginal_slope")) exp(-of_rows(list(y = rep(1, length(y)))) / 2)
  loglik <- -sum(of_rows(list(y = y, prior = response$prior))) / 2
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
  fields$pterms <- each(function(design) detach_from_caller(design$pterms))
  fields$assign <- each(function(design) design$assign)
  fields$xlevels <- each(function(design) stats::.getXlevels(design$pterms, fields$model))
  fields$min.edf <- fields$min.edf + sum(nsdf[-1])
  fields$nsdf <- structure(nsdf, pstart = vapply(columns, min, 0))
  fields
}
