# Weighs the nodes of a rule and mixes their moments.

effective_size <- function(weights) 1 / sum(weights^2)

normalised <- function(log_weights) {
  weights <- exp(log_weights - max(log_weights))
  weights / sum(weights)
}

integrate_posterior <- function(frozen, count) {
  proposal <- profile_posterior(frozen)
  refit <- !frozen$model$constant_weights && !freezing_serves(frozen, extreme_nodes(proposal))
  wanted <- count / 2
  for (last in c(FALSE, FALSE, FALSE, TRUE)) {
    rule <- lattice_rule(proposal, count)
    log_weights <- rule$log_ratios - frozen_criteria(frozen, rule$nodes)
    if (!any(is.finite(log_weights))) {
      abort("numerical", "The information matrix is singular at every node of the cubature rule.")
    }
    rule$weights <- normalised(log_weights)
    if (last || effective_size(rule$weights) >= wanted) {
      rule <- mix_rule(frozen, rule, refit, reweigh = refit)
      if (last || effective_size(rule$weights) >= wanted) break
    }
    count <- next_prime(4 * count)
  }
  if (effective_size(rule$weights) < wanted) {
    warn(
      "cubature",
      paste(
        "The effective sample size of %d nodes is only %.1f, so the cubature covariance is rough.",
        "Try more `nodes` in `cubature_covariance()`."
      ),
      nrow(rule$nodes),
      effective_size(rule$weights)
    )
  }
  rule
}

mix_sigma_points <- function(frozen, nodes, weights) {
  rule <- list(nodes = nodes, weights = weights)
  mix_rule(frozen, rule, refit = !frozen$model$constant_weights, reweigh = FALSE)
}

# Adds the `covariance` to a rule. With `reweigh`, its weights become those of the refitted
# criterion. Only one batch of nodes has its matrices in memory at a time.
mix_rule <- function(frozen, rule, refit, reweigh) {
  # No refit could raise a weight this small to any importance.
  used <- which(rule$weights > if (reweigh) 1e-10 else 0)
  log_weights <- replace(rep(-Inf, length(rule$weights)), used, log(rule$weights[used]))
  total <- NULL
  for (own in node_batches(frozen, used)) {
    rho <- rule$nodes[own, , drop = FALSE]
    nodes <- frozen_nodes(frozen, rho, own)
    if (refit) {
      nodes <- refit_nodes(frozen, nodes, weighing = reweigh)
    }
    if (reweigh) {
      log_weights[own] <- rule$log_ratios[own] - nodes$criteria
    }
    total <- merge_moments(total, node_moments(frozen, nodes, log_weights[own]))
  }
  replace(
    rule,
    c("weights", "covariance", "refitted"),
    list(normalised(log_weights), total$covariance, refit)
  )
}

node_moments <- function(frozen, nodes, log_weights) {
  if (anyNA(nodes$beta)) {
    node_failure(nodes, which(is.na(nodes$beta[1, ]))[1], "has a singular information matrix")
  }
  weights <- normalised(log_weights)
  matrices <- with_couplings(frozen$model, nodes$grams %||% frozen$gram, nodes$sp)
  diagonals <- frozen$model$penalties %*% nodes$sp
  list(
    log_mass = max(log_weights) - log(max(weights)),
    mean = drop(nodes$beta %*% weights),
    covariance = mix_nodes(matrices, diagonals, nodes$beta, weights, frozen$scale, frozen$settings)
  )
}

merge_moments <- function(a, b) {
  if (is.null(a)) {
    return(b)
  }
  share <- normalised(c(a$log_mass, b$log_mass))
  list(
    log_mass = max(a$log_mass, b$log_mass) - log(max(share)),
    mean = share[1] * a$mean + share[2] * b$mean,
    covariance = share[1] *
      a$covariance +
      share[2] * b$covariance +
      prod(share) * tcrossprod(a$mean - b$mean)
  )
}
