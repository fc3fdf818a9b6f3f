# Covariances and degrees of freedom, at unit scale and in the working basis until the last step.
# docs/methods.md has the formulas.

posterior <- function(model, fit) {
  root <- cholesky(
    fit$gram + penalty_matrix(model, fit$sp),
    "The fit's information matrix is singular"
  )
  covariance <- cholesky_inverse(root)
  half_influence <- block_times(model$forward, times(covariance, fit$gram))
  influence <- block_on_right(half_influence, model$inverse)
  edf <- diag(influence)
  list(
    root = root,
    covariance = covariance,
    half_influence = half_influence,
    F = influence,
    edf = edf,
    edf1 = 2 * edf - product_diagonal(influence, influence)
  )
}

# The fields of a gam that describe its coefficients' uncertainty. A `half` has its rows in gam()'s
# basis, and its columns still in the working one.
covariance_fields <- function(model, fit, post, scale) {
  finish <- function(half) block_on_right(half, model$forward, transpose = TRUE, symmetric = TRUE)
  half <- scale * block_times(model$forward, post$covariance)
  root <- block_on_right(gram_root(fit$gram, square = TRUE), model$inverse)
  aliased <- ncol(root) - nrow(root)
  fields <- list(
    Vp = finish(half),
    Ve = symmetric_outer(post$half_influence, half),
    edf = post$edf,
    edf1 = post$edf1,
    F = post$F,
    R = if (aliased > 0) rbind(root, matrix(0, aliased, ncol(root))) else root
  )
  if (length(fit$gradient) == 0 || model$method == "GCV.Cp") {
    return(fields)
  }
  correction <- smoothing_uncertainty(model, fit, post$root, scale)
  half <- half + block_times(model$forward, correction$covariance)
  edf2 <- product_diagonal(half, block_on_right(fit$gram, model$inverse)) / scale
  c(
    fields,
    list(
      Vc = finish(half),
      edf2 = if (isTRUE(sum(edf2) <= sum(post$edf1))) edf2 else post$edf1,
      V.sp = correction$sp_covariance,
      db.drho = block_times(model$forward, fit$jacobian)
    )
  )
}

# The outer parameters' covariance with a ridge, `sp_covariance`, and a `plain` root without.
outer_uncertainty <- function(fit, ridge = 0.1) {
  decomposition <- eigen(fit$hessian, symmetric = TRUE)
  values <- pmax(decomposition$values, 0)
  vectors <- t(decomposition$vectors)
  list(
    sp_covariance = crossprod(vectors / sqrt(values + ridge)),
    plain = vectors[, seq_along(fit$outer), drop = FALSE] * ifelse(values > 0, 1 / sqrt(values), 0)
  )
}

# The inverse of the Cholesky factor that crossprod(root) has in gam()'s basis and order, taken back
# to the working basis.
gam_whitening <- function(inverse, root) {
  inverse <- lapply(inverse, function(block) {
    rank <- nrow(block)
    if (ncol(block) == rank) {
      block
    } else {
      block[, qr(block, tol = 1e-12)$pivot[seq_len(rank)], drop = FALSE]
    }
  })
  divide_by_triangle(as_dense(inverse), block_on_right(root, inverse))
}

# The correction of Wood, Pya and Saefken (2016) for having estimated the smoothing parameters.
smoothing_uncertainty <- function(model, fit, root, scale) {
  result <- outer_uncertainty(fit, if (is.null(attr(model$blocks, "predictors"))) 0.1 else 0.02)
  result$covariance <- symmetric_outer(tcrossprod(fit$jacobian, result$plain))
  rho <- seq_along(fit$rho)
  if (length(rho) == 0) {
    return(result)
  }

  # The second part differentiates the Cholesky factor of X'WX + S.
  whitening <- gam_whitening(model$inverse, root)
  sp <- fit$sp * outer(model$owner, rho - 1, `==`)
  rates <- if (length(model$coupled) > 0) {
    apply(sp, 2, penalty_matrix, model = model)
  } else {
    model$penalties %*% sp
  }
  own <- rho + length(fit$theta)
  spread <- .Call(
    ffi_factor_spread,
    whitening,
    rates,
    scale * result$sp_covariance[own, own, drop = FALSE]
  )
  result$covariance <- result$covariance + block_sandwich(list(whitening), spread)
  result
}
