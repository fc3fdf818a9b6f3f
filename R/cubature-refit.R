# Refits at the nodes of a cubature rule, with the scale and theta held at the fit's.

# Whether refitting at the rows of `rho` bears out the frozen model. docs/cubature.md has the
# errors that these limits leave.
freezing_serves <- function(frozen, rho) {
  isTRUE(all(freezing_errors(frozen, rho) < c(spread = 0.015, shift = 0.05, criterion = 0.1)))
}

# The largest errors of the frozen model in the log of any standard error, in any estimate as a
# share of its standard error, and in the criterion.
freezing_errors <- function(frozen, rho) {
  guess <- frozen_nodes(frozen, rho, sprintf("\"%s\"", c("roughest", "smoothest")))
  found <- refit_nodes(frozen, guess, weighing = TRUE, probing = TRUE)
  errors <- vapply(
    seq_len(nrow(rho)),
    function(m) {
      root <- chol(frozen$gram + penalty_matrix(frozen$model, guess$sp[, m]))
      whiten <- function(x) backsolve(root, x, transpose = TRUE)
      change <- whiten(t(whiten(found$grams[[m]] - frozen$gram)))
      c(
        max(abs(eigen(change, symmetric = TRUE, only.values = TRUE)$values)) / 2,
        sqrt(sum((root %*% (found$beta[, m] - guess$beta[, m]))^2) / frozen$scale),
        abs(found$criteria[m] - guess$criteria[m])
      )
    },
    numeric(3)
  )
  apply(errors, 1, max)
}

# The sums at all the columns of `beta`. A step's squared length over its `unit` is the mean square
# change in eta, in units over which the weights bend, or in standard deviations if that is more.
node_pass <- function(frozen, mode, beta, gram) {
  model <- frozen$model
  coef <- block_times(model$maps, beta + (model$centre %||% 0))
  most <- if (frozen$variant == "tabulated") {
    1
  } else if (gram && identical(frozen$engine$device, "cpu")) {
    # A CPU adds every tile to every X'WX, so it takes as many as stay in its cache.
    max(1, 2^18 %/% nrow(coef)^2)
  } else {
    Inf
  }
  passes <- lapply(split(seq_len(ncol(coef)), (seq_len(ncol(coef)) - 1) %/% most), function(own) {
    at <- coef[, own, drop = FALSE]
    run_pass(frozen$engine, mode, model$blocks, at, gram = gram, theta = frozen$theta)
  })
  each <- function(name) pluck(unname(passes), name)
  sums <- matrix(unlist(each("sums")), 3)
  list(
    deviances = sums[1, ],
    units = pmin(sums[2, ]^2 / sums[3, ], frozen$scale * model$n_used, na.rm = TRUE),
    scores = block_times(model$maps, do.call(cbind, each("scores")), transpose = TRUE),
    grams = if (gram) do.call(c, lapply(each("gram"), working_grams, model$maps))
  )
}

# Matrices side by side in `raw` become a list of them in the working basis.
working_grams <- function(raw, maps) {
  q <- nrow(raw)
  lapply(spans(rep(q, ncol(raw) / q)), function(own) {
    block_sandwich(maps, raw[, own, drop = FALSE], transpose = TRUE)
  })
}

node_failure <- function(nodes, m, problem) {
  abort(
    "convergence",
    "Node %s, at the log smoothing parameters %s, %s.",
    nodes$numbers[m],
    paste(signif(nodes$rho[m, ], 4), collapse = ", "),
    problem
  )
}

# Replaces the frozen `beta` of the nodes by the true ones and adds their `grams`, with Fisher's
# weights. With `weighing` it replaces their `criteria` too, and needs less precision.
refit_nodes <- function(frozen, nodes, weighing, probing = FALSE) {
  converged <- if (weighing) {
    function(decrements, units) decrements < 1e-3 * frozen$scale & decrements < 1e-7 * units
  } else {
    function(decrements, units) decrements < 1e-15 * units
  }
  nodes$grams <- vector("list", ncol(nodes$beta))
  if (!probing) {
    nodes$beta <- chord_steps(frozen, nodes, converged)
  }
  nodes <- newton_steps(frozen, nodes, converged, weighing)
  for (m in which(lengths(nodes$grams) == 0)) {
    nodes <- refit_alone(frozen, nodes, m)
  }
  nodes$grams <- Map(reported_gram, list(frozen), nodes$grams, matrix_columns(nodes$sp))
  nodes
}

# Steps with the frozen Hessian need no X'WX, and so cost a fraction of Newton's. Each node takes
# them for as long as they converge quickly. Returns the coefficients.
chord_steps <- function(frozen, nodes, converged) {
  beta <- nodes$beta
  previous <- nodes$movements
  active <- which(is.finite(previous))
  while (length(active) > 0) {
    at <- beta[, active, drop = FALSE]
    pass <- node_pass(frozen, "newton", at, gram = FALSE)
    found <- node_steps(frozen, nodes$sp[, active, drop = FALSE], at, pass$scores, frozen$hessian)
    rates <- found$decrements / previous[active]
    quick <- which(rates < 0.05 & is.finite(pass$deviances))
    beta[, active[quick]] <- at[, quick] + found$steps[, quick]
    previous[active] <- found$decrements
    # The first rates flatter the later ones, hence the margin.
    done <- converged(10 * rates * found$decrements, pass$units)
    active <- active[quick[!done[quick] & found$decrements[quick] > 0]]
  }
  beta
}

# Whole Newton steps for all the nodes at once. A node for which they fail is left without a gram.
newton_steps <- function(frozen, nodes, converged, weighing) {
  canonical <- frozen$model$canonical
  best <- rep(Inf, ncol(nodes$beta))
  active <- which(is.finite(nodes$movements))
  observed <- integer()
  for (iteration in seq_len(min(12, frozen$control$max_iterations))) {
    if (length(active) == 0) {
      break
    }
    # Only the criterion needs observed weights, and chord steps have usually converged already.
    mode <- if (weighing || canonical || iteration > 1) "newton" else "fisher"
    at <- nodes$beta[, active, drop = FALSE]
    sp <- nodes$sp[, active, drop = FALSE]
    pass <- node_pass(frozen, mode, at, gram = TRUE)
    found <- node_steps(frozen, sp, at, pass$scores, pass$grams)
    values <- pass$deviances + found$roughness
    sound <- is.finite(values + found$decrements) & values <= best[active] + 1e-9 * abs(values)
    done <- sound & converged(found$decrements, pass$units)
    best[active] <- values
    nodes$beta[, active] <- at + found$steps
    nodes$grams[active[done]] <- pass$grams[done]
    nodes$criteria[active] <- node_criteria(frozen, sp, pass, found)
    if (mode == "newton" && !canonical) {
      observed <- c(observed, active[done])
    }
    active <- active[sound & !done]
  }
  if (length(observed) > 0) {
    at <- nodes$beta[, observed, drop = FALSE]
    nodes$grams[observed] <- node_pass(frozen, "fisher", at, gram = TRUE)$grams
  }
  nodes
}

node_criteria <- function(frozen, sp, pass, found) {
  deviances <- pass$deviances + found$roughness - found$decrements
  log_dets <- found$log_dets - penalty_log_dets(frozen$model, sp)
  (deviances / frozen$scale + log_dets) / 2 - frozen$offset
}

# The fitting algorithm itself serves any model, and searches along its steps.
refit_alone <- function(frozen, nodes, m) {
  sp <- nodes$sp[, m, drop = FALSE]
  fit <- tryCatch(fit_at(frozen, sp), fastgam_error_numerical = function(e) NULL)
  if (!isTRUE(fit$converged)) {
    node_failure(nodes, m, "did not converge")
  }
  nodes$beta[, m] <- fit$beta
  nodes$grams[[m]] <- fit$gram
  # The fit's own criterion has another constant.
  pass <- node_pass(frozen, "newton", cbind(fit$beta), gram = TRUE)
  found <- node_steps(frozen, sp, cbind(fit$beta), pass$scores, pass$grams)
  nodes$criteria[m] <- node_criteria(frozen, sp, pass, found)
  if (!is.finite(nodes$criteria[m])) {
    node_failure(nodes, m, "has a singular information matrix")
  }
  nodes
}

fit_at <- function(frozen, sp) {
  centre <- frozen$model$centre %||% 0
  fixed <- list(
    beta = frozen$beta + centre,
    safe_beta = frozen$beta + centre,
    outer = numeric(),
    n_rho = 0,
    fixed = c(sp),
    owner = rep(-1L, length(sp)),
    method = "REML",
    scale = frozen$scale,
    gamma = 1,
    stride = 1
  )
  fit <- fit_working_model(
    replace(frozen$model, names(fixed), fixed),
    holding_theta(frozen$engine, frozen$theta),
    replace(frozen$control, "tolerance", min(frozen$control$tolerance, 1e-8))
  )
  replace(fit, "beta", list(fit$beta - centre))
}

# An engine whose passes are at `theta`, and not at the first guess that it was opened with.
holding_theta <- function(engine, theta) {
  if (is.null(theta)) {
    return(engine)
  }
  run <- engine$relay %||% function(request) .Call(ffi_pass, engine$handle, request)
  replace(engine, "relay", list(function(request) run(replace(request, "theta", list(theta)))))
}
