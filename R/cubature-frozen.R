# A fit's quadratic expansion, which gives the coefficients and the criterion at any smoothing
# parameters without the rows. Everything is in the working basis, and coefficients are measured
# from the model's `centre`, if it has one.

# `fit` has beta, rho and theta, and may have the gram. The result adds the `score` and the
# `hessian` of half the deviance there, and the `offset` that the deviance adds to the criterion.
freeze <- function(engine, model, fit, family, scale, session) {
  frozen <- list(
    engine = engine,
    model = model,
    beta = drop(fit$beta) - (model$centre %||% 0),
    rho = fit$rho,
    theta = fit$theta,
    scale = scale,
    control = session$control,
    settings = node_settings(session),
    variant = family$variant
  )
  pass <- function(mode, gram) node_pass(frozen, mode, cbind(frozen$beta), gram)
  found <- pass("newton", gram = is.null(fit$gram) || !model$canonical)
  observed <- found$grams[[1]] %||% fit$gram
  gram <- fit$gram %||% if (model$canonical) observed else pass("fisher", TRUE)$grams[[1]]
  sp <- node_sp(model, rbind(fit$rho))
  # Negative weights could make the observed information indefinite under a light penalty.
  hessian <- Find(is_semidefinite, c(list(observed), if (!model$canonical) list(gram)))
  c(
    frozen,
    list(
      gram = reported_gram(frozen, gram, sp),
      hessian = hessian %||% pass("fisher", TRUE)$grams[[1]],
      score = drop(found$scores),
      offset = found$deviances / (2 * scale)
    )
  )
}

# The information that a fit's Vp would use.
reported_gram <- function(frozen, gram, sp) {
  plain <- frozen$variant != "joint" || is_semidefinite(gram)
  if (plain) gram else nearest_information(frozen$model, list(gram = gram, sp = sp))
}

is_semidefinite <- function(x) {
  is_positive_definite(x + diag(1e-9 * abs(diag(x)) + 1e-100, nrow(x)))
}

# The smoothing parameter of each penalty, in a column for each row of `rho`.
node_sp <- function(model, rho) {
  sp <- matrix(model$fixed, length(model$fixed), nrow(rho))
  free <- model$owner >= 0
  sp[free, ] <- exp(t(rho))[model$owner[free] + 1, ]
  sp
}

# Each node's penalty times its column of `beta`.
penalty_times <- function(model, sp, beta) {
  product <- (model$penalties %*% sp) * beta
  own <- model$coupled + 1
  for (j in seq_len(if (length(own) > 0) nrow(sp) else 0)) {
    rest <- matrix(model$couplings[(j - 1) * length(own)^2 + seq_len(length(own)^2)], length(own))
    product[own, ] <- product[own, ] +
      (rest %*% beta[own, , drop = FALSE]) * rep(sp[j, ], each = length(own))
  }
  product
}

# log|S|+ at each node, or NaN.
penalty_log_dets <- function(model, sp) {
  diagonals <- model$penalties %*% sp
  own <- model$coupled + 1
  alone <- setdiff(which(rowSums(model$penalties) > 0), own)
  log_dets <- colSums(log(diagonals[alone, , drop = FALSE]))
  if (length(own) == 0) {
    return(log_dets)
  }
  rests <- matrix(model$couplings, ncol = nrow(sp)) %*% sp
  diagonals <- diagonals[own, , drop = FALSE]
  log_dets + .Call(ffi_solve_nodes, rests, diagonals, diagonals, list(threads = 1))$log_dets
}

# `grams` is one matrix for all the nodes, or a list of one for each. The result is the `matrices`
# of src/core/nodes.h: those, plus whatever each node's penalty has off its diagonal.
with_couplings <- function(model, grams, sp) {
  grams <- unlist(grams, use.names = FALSE)
  own <- model$coupled + 1
  if (length(own) > 0) {
    grams <- array(grams, c(rep(nrow(model$penalties), 2), ncol(sp)))
    grams[own, own, ] <- grams[own, own, ] + c(matrix(model$couplings, ncol = nrow(sp)) %*% sp)
  }
  grams
}

# Newton's `steps` from each column of `beta`, where half the deviance has the gradient -`scores`
# and the Hessian `grams`. With them go their `decrements`, the `log_dets` of the penalised
# Hessians, and the `roughness` of `beta`.
node_steps <- function(frozen, sp, beta, scores, grams) {
  model <- frozen$model
  pull <- penalty_times(model, sp, beta)
  found <- .Call(
    ffi_solve_nodes,
    with_couplings(model, grams, sp),
    model$penalties %*% sp,
    scores - pull,
    frozen$settings
  )
  found$solutions[, !is.finite(found$log_dets)] <- NA
  list(
    steps = found$solutions,
    decrements = colSums(found$solutions * (scores - pull)),
    log_dets = found$log_dets,
    roughness = colSums(beta * pull)
  )
}

# Batches of the nodes `numbers`, each of whose matrices fit in 64 MB.
node_batches <- function(frozen, numbers) {
  columns <- sum(vapply(frozen$model$maps, nrow, 0))
  split(numbers, (seq_along(numbers) - 1) %/% max(1, min(128, 2^23 %/% columns^2)))
}

# The frozen `beta` and `criteria` at each row of `rho`. The criteria leave out `frozen$offset`.
frozen_nodes <- function(frozen, rho, numbers = seq_len(nrow(rho))) {
  model <- frozen$model
  sp <- node_sp(model, rho)
  # Starting from coefficients that are already shrunk keeps a huge penalty from cancelling.
  information <- diag(frozen$hessian)
  origin <- frozen$beta * information / (information + model$penalties %*% sp)
  scores <- frozen$score - frozen$hessian %*% (origin - frozen$beta)
  found <- node_steps(frozen, sp, origin, scores, frozen$hessian)
  beta <- origin + found$steps
  change <- beta - frozen$beta
  movements <- colSums(change * (frozen$hessian %*% change))
  deviances <- movements -
    2 * colSums(frozen$score * change) +
    colSums(beta * penalty_times(model, sp, beta))
  list(
    numbers = numbers,
    rho = rho,
    sp = sp,
    beta = beta,
    movements = movements,
    criteria = (deviances / frozen$scale + found$log_dets - penalty_log_dets(model, sp)) / 2
  )
}

# A node so extreme that rounding makes it singular has no weight.
frozen_criteria <- function(frozen, rho) {
  criteria <- lapply(node_batches(frozen, seq_len(nrow(rho))), function(own) {
    frozen_nodes(frozen, rho[own, , drop = FALSE])$criteria
  })
  criteria <- unlist(criteria, use.names = FALSE)
  replace(criteria, is.na(criteria), Inf)
}
