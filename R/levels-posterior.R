# Covariances and degrees of freedom with eliminated levels, in the working basis and at unit scale.
# docs/many-levels.md has the formulas.
#
# A covariance is kept in factors, as diag(0, block) + U middle U' + extra extra'. U has a group of
# columns for each of the `loadings` P, with P B in the levels' rows. In the shared rows the first
# group is an identity and the rest are zero. `tops` has each group's shared rows of G U.

level_posterior <- function(model, fit) {
  settings <- model$algebra
  gram <- new_level_gram(fit$gram, settings$width)
  penalty <- split_penalty(model, fit$sp)
  roots <- inverse_roots(shift_blocks(gram$blocks, penalty$level))
  schur <- gram$corner - gather_levels(gram, list(roots), settings)
  root <- inverse <- schur
  if (length(schur) > 0) {
    root <- explaining(
      "numerical",
      "The fit's information matrix is singular",
      chol(schur + penalty$shared)
    )
    inverse <- chol2inv(root)
  }
  block <- cross_blocks(roots)
  post <- list(
    penalty = penalty,
    roots = roots,
    schur = schur,
    root = root,
    factors = list(gram = gram, block = block, loadings = list(-block), middle = inverse)
  )
  post$frequentist <- frequentist_factors(post, settings)
  post$edf <- influence_diagonal(model, c(post$factors, list(tops = list(schur))))
  post$edf1 <- 2 * post$edf - influence_diagonal(model, post$frequentist)
  post
}

# A (G + S2) A, where A is the posterior's covariance and S2 is the penalty on the `shared` columns
# and level `slots` that are flagged.
frequentist_factors <- function(post, settings, shared = FALSE, slots = FALSE) {
  own <- post$factors
  inverse <- own$middle
  pulled <- scale_blocks(own$block, sqrt(post$penalty$level * !slots))
  gathered <- gather_levels(own$gram, list(t_blocks(pulled)), settings)
  inner <- post$schur + post$penalty$shared * shared - gathered
  information <- shift_blocks(own$gram$blocks, post$penalty$level * slots)
  list(
    gram = own$gram,
    block = times_blocks(own$block, information, own$block),
    loadings = c(own$loadings, list(times_blocks(pulled, t_blocks(pulled)))),
    middle = rbind(cbind(inverse %*% inner %*% inverse, inverse), cbind(inverse, 0 * inverse)),
    tops = list(post$schur, gathered)
  )
}

# `start` plus the blocks on the diagonal of the levels' rows of U middle V', where V has `others`
# as loadings.
spread_factors <- function(factors, start, others, settings) {
  parts <- list(start = start, left = factors$loadings, middle = factors$middle, right = others)
  .Call(ffi_level_spread, factors$gram$values, parts, settings)
}

# The diagonal of a covariance times G, in gam()'s basis and order.
influence_diagonal <- function(model, factors) {
  gram <- factors$gram
  settings <- model$algebra
  shared <- seq_len(nrow(gram$corner))
  # Those of G U.
  loadings <- lapply(factors$loadings, function(loading) times_blocks(gram$blocks, loading))
  loadings[[1]] <- shift_blocks(loadings[[1]], 1)

  corner <- factors$middle[shared, , drop = FALSE] %*% do.call(rbind, factors$tops)
  own <- block_diagonals(
    spread_factors(factors, times_blocks(factors$block, gram$blocks), loadings, settings)
  )
  if (!is.null(factors$extra)) {
    product <- gram_times(gram, factors$extra, settings)
    corner <- corner +
      tcrossprod(factors$extra[shared, , drop = FALSE], product[shared, , drop = FALSE])
    own <- own + rowSums(factors$extra * product)[length(shared) + seq_along(own)]
  }
  diagonal <- numeric(length(model$layout$shared) + length(own))
  diagonal[model$layout$columns] <- own
  diagonal[model$layout$shared] <- diag(block_between(
    shared_part(model$forward),
    corner,
    shared_part(model$inverse)
  ))
  diagonal
}

scale_factors <- function(factors, scale) {
  factors$block <- scale * factors$block
  factors$middle <- scale * factors$middle
  factors$extra <- if (!is.null(factors$extra)) sqrt(scale) * factors$extra
  factors
}

# smoothing_uncertainty(), with the levels first in the Cholesky factor that it differentiates.
# It allows for theta and for the smoothing parameters numbered in `rho`.
corrected_factors <- function(model, fit, post, spread, scale, rho = seq_along(fit$rho)) {
  factors <- post$factors
  parts <- lapply(rho, function(j) {
    split_penalty(model, fit$sp * (model$owner == j - 1))
  })
  touching <- which(vapply(parts, function(part) any(part$level > 0), NA))
  pulled <- lapply(parts[touching], function(part) {
    t_blocks(scale_blocks(factors$block, sqrt(part$level)))
  })
  own <- length(fit$theta) + rho
  covariance <- spread$sp_covariance[own, own, drop = FALSE]

  triangle <- half_upper(model$algebra$width)
  changes <- lapply(parts[touching], function(part) {
    inner <- times_blocks(scale_blocks(post$roots, part$level), t_blocks(post$roots))
    times_blocks(t_blocks(post$roots), inner * c(triangle))
  })
  for (change in mix_changes(changes, covariance[touching, touching, drop = FALSE])) {
    factors$block <- factors$block + times_blocks(change, t_blocks(change))
  }

  d <- nrow(post$root)
  factors$loadings <- c(factors$loadings, lapply(pulled, cross_blocks))
  gathered <- lapply(pulled, function(root) gather_levels(factors$gram, list(root), model$algebra))
  factors$tops <- c(list(post$schur), gathered)
  factors$middle <- as_dense(list(factors$middle, diag(0, d * length(touching))))
  whitening <- if (d > 0) gam_whitening(shared_part(model$inverse), post$root) else post$root
  changes <- lapply(seq_along(parts), function(j) {
    rate <- Reduce(`+`, gathered[touching == j], parts[[j]]$shared)
    top <- whitening %*% (half_upper(d) * crossprod(whitening, rate %*% whitening))
    rbind(top, kronecker(cbind(-(touching == j)), whitening))
  })
  for (change in mix_changes(changes, covariance)) {
    factors$middle <- factors$middle + tcrossprod(change)
  }
  outer <- c(seq_along(fit$theta), own)
  extra <- tcrossprod(fit$jacobian[, outer, drop = FALSE], spread$plain[, outer, drop = FALSE])
  c(scale_factors(factors, scale), list(extra = extra))
}

# Combinations of `changes` whose squares add up to their products weighted by `covariance`.
mix_changes <- function(changes, covariance) {
  lapply(seq_along(changes), function(i) Reduce(`+`, Map(`*`, changes, chol(covariance)[i, ])))
}

reported_covariance <- function(factors, model) {
  forward <- recentre_shared(model, shared_matrix(model$forward))
  covariance <- new_level_covariance(factors, model$layout, forward)
  if (model$layout$dense) as.matrix(covariance) else covariance
}

# What the tests of summary() and the cubature covariance need of a working model.
saved_model_fields <- c(
  c("layout", "forward", "inverse", "recentring", "centre", "algebra"),
  c("pooled_penalties", "coupled", "couplings", "owner", "fixed")
)

# The fields of a gam that describe its coefficients' uncertainty, and what `eliminated` adds.
level_covariance_fields <- function(model, fit, post, scale) {
  layout <- model$layout
  to_gam <- function(factors) reported_covariance(factors, model)
  fields <- list(
    Vp = to_gam(scale_factors(post$factors, scale)),
    Ve = to_gam(scale_factors(post$frequentist, scale)),
    edf = post$edf,
    edf1 = post$edf1,
    F = if (layout$dense) dense_influence(model, post),
    R = if (layout$dense) dense_root(model, post$factors$gram),
    eliminated = c(
      layout,
      list(
        post = post[c("penalty", "roots", "schur", "root", "factors")],
        model = model[intersect(saved_model_fields, names(model))],
        fit = fit[names(fit) != "gram"]
      )
    )
  )
  if (length(fit$gradient) == 0 || model$method == "GCV.Cp") {
    return(fields)
  }
  spread <- outer_uncertainty(fit)
  corrected <- corrected_factors(model, fit, post, spread, scale)
  edf2 <- influence_diagonal(model, corrected) / scale
  c(
    fields,
    list(
      Vc = to_gam(corrected),
      edf2 = if (isTRUE(sum(edf2) <= sum(post$edf1))) edf2 else post$edf1,
      V.sp = spread$sp_covariance,
      db.drho = level_coefficients(model, fit$jacobian)
    )
  )
}

# A G, which is I - A S.
dense_influence <- function(model, post) {
  forward <- shared_matrix(model$forward)
  layout <- model$layout
  inverse <- shared_matrix(model$inverse)
  covariance <- new_level_covariance(post$factors, layout, forward)
  left <- covariance_factor(covariance, seq_len(nrow(covariance)))
  right <- 0 * left
  right[, layout$shared] <- post$penalty$shared %*% inverse
  right[, layout$columns] <- times_blocks(
    left[, layout$columns, drop = FALSE],
    diag(post$penalty$level, nrow(layout$columns))
  )
  influence <- crossprod(left, -post$factors$middle %*% right)
  cells <- block_cells(layout$columns)
  influence[cells] <- influence[cells] + times_blocks(post$factors$block, post$factors$gram$blocks)
  influence[layout$shared, layout$shared] <- influence[layout$shared, layout$shared] +
    forward %*% inverse
  influence
}

# A matrix whose cross-product is G.
dense_root <- function(model, gram) {
  layout <- model$layout
  inverse <- shared_matrix(model$inverse)
  roots <- inverse_roots(gram$blocks, 1e-13)
  across <- loaded_rows(gram, list(roots))
  p <- length(layout$shared) + length(layout$columns)
  root <- matrix(0, p, p)
  root[block_cells(layout$columns)] <- times_blocks(roots, gram$blocks)
  root[layout$columns, layout$shared] <- crossprod(across, inverse)
  if (nrow(inverse) > 0) {
    # What is left is singular, with rounding errors that pivoting would mistake for columns.
    rest <- eigen(gram$corner - tcrossprod(across), symmetric = TRUE)
    root[layout$shared[seq_len(nrow(inverse))], layout$shared] <- sqrt(pmax(rest$values, 0)) *
      crossprod(rest$vectors, inverse)
  }
  root
}

half_upper <- function(size) {
  weights <- rep(rep(c(1, 0.5, 0), size), rbind(seq_len(size) - 1, 1, size - seq_len(size)))
  matrix(weights, size)
}
