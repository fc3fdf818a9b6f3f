# The cubature covariance of a fit with eliminated levels. It integrates over the smoothing
# parameters of the shared terms, on the quadratic model that is left once the levels are profiled
# out. The levels' own, which so many levels determine well, are linearised as in gam().

# Returns the rule, whose `covariance` is the whole fit's. `object` needs only its fields.
level_cubature <- function(object, count, session) {
  own <- object$eliminated
  model <- own$model
  fit <- own$fit
  shared <- seq_len(nrow(own$post$schur))
  in_levels <- colSums(utils::tail(model$pooled_penalties, nrow(own$columns))) > 0
  held <- seq_along(fit$rho) %in% (model$owner[in_levels] + 1)
  factors <- corrected_factors(
    model,
    fit,
    own$post,
    outer_uncertainty(fit),
    object$sig2,
    which(held)
  )
  rule <- list(nodes = matrix(0, 1, 0), weights = 1, refitted = FALSE)
  if (!all(held)) {
    beta <- fit$beta[shared] - (model$centre[shared] %||% 0)
    frozen <- list(
      model = shared_model(model, shared, !in_levels, held),
      beta = beta,
      rho = fit$rho[!held],
      scale = object$sig2,
      settings = node_settings(session),
      gram = own$post$schur,
      hessian = own$post$schur,
      score = drop(own$post$penalty$shared %*% beta)
    )
    rule <- integrate_posterior(frozen, count)
    factors$middle[shared, shared] <- factors$middle[shared, shared] +
      rule$covariance -
      object$sig2 * own$post$factors$middle
  }
  nodes <- matrix(fit$rho, nrow(rule$nodes), length(held), byrow = TRUE)
  nodes[, !held] <- rule$nodes
  replace(rule, c("nodes", "covariance"), list(nodes, reported_covariance(factors, model)))
}

# The model of the `shared` columns and their `penalties`, without the `held` smoothing parameters.
shared_model <- function(model, shared, penalties, held) {
  list(
    maps = shared_part(model$forward),
    penalties = model$pooled_penalties[shared, penalties, drop = FALSE],
    coupled = model$coupled,
    couplings = pick_blocks(model$couplings, penalties),
    fixed = model$fixed[penalties],
    owner = c(-1L, cumsum(!held) - 1L)[model$owner[penalties] + 2],
    constant_weights = TRUE
  )
}
