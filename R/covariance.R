# Covariances and degrees of freedom, at unit scale and in the working basis until the last step.
# docs/methods.md has the formulas.

posterior <- function(model, fit) {
  penalised <- fit$gram + penalty_matrix(model, fit$sp)
  root <- explaining("numerical", "The fit's information matrix is singular", chol(penalised))
  covariance <- chol2inv(root)
  influence <- times(covariance, fit$gram)
  reported <- block_between(model$forward, influence, model$inverse)
  edf <- diag(reported)
  list(
    root = root,
    covariance = covariance,
    influence = influence,
    F = reported,
    edf = edf,
    edf1 = 2 * edf - rowSums(reported * t(reported))
  )
}

# The fields of a gam that describe its coefficients' uncertainty.
covariance_fields <- function(model, fit, post, scale) {
  to_gam <- function(covariance) block_sandwich(model$forward, covariance)
  root <- block_on_right(gram_root(fit$gram), model$inverse)
  fields <- list(
    Vp = scale * to_gam(post$covariance),
    Ve = scale * to_gam(symmetric_outer(post$influence, post$covariance)),
    edf = post$edf,
    edf1 = post$edf1,
    F = post$F,
    R = rbind(root, matrix(0, ncol(root) - nrow(root), ncol(root)))
  )
  if (length(fit$gradient) == 0 || model$method == "GCV.Cp") {
    return(fields)
  }
  correction <- smoothing_uncertainty(model, fit, post$root, scale)
  corrected <- scale * post$covariance + correction$covariance
  half <- block_times(model$forward, corrected)
  edf2 <- rowSums(half * block_times(model$inverse, fit$gram, transpose = TRUE)) / scale
  c(
    fields,
    list(
      Vc = block_on_right(half, model$forward, transpose = TRUE, symmetric = TRUE),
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

half_upper <- function(size) {
  weights <- rep(rep(c(1, 0.5, 0), size), rbind(seq_len(size) - 1, 1, size - seq_len(size)))
  matrix(weights, size)
}

# The correction of Wood, Pya and Saefken (2016) for having estimated the smoothing parameters.
smoothing_uncertainty <- function(model, fit, root, scale) {
  result <- outer_uncertainty(fit, if (is.null(attr(model$blocks, "predictors"))) 0.1 else 0.02)
  result$covariance <- tcrossprod(fit$jacobian %*% t(result$plain))
  rho <- seq_along(fit$rho)
  if (length(rho) == 0) {
    return(result)
  }

  # The second part differentiates the Cholesky factor of X'WX + S.
  whitening <- gam_whitening(model$inverse, root)
  p <- nrow(root)
  triangle <- half_upper(p)
  changes <- vapply(
    rho,
    function(j) {
      sp <- fit$sp * (model$owner == j - 1)
      diagonal <- drop(model$penalties %*% sp)
      own <- diagonal > 0
      rows <- whitening[own, , drop = FALSE]
      pulled <- if (length(model$coupled) > 0) {
        times(penalty_matrix(model, sp)[own, own, drop = FALSE], rows)
      } else {
        diagonal[own] * rows
      }
      triangle * symmetric_cross(rows, pulled)
    },
    numeric(p^2)
  )
  own <- rho + length(fit$theta)
  dim(changes) <- c(p^2, length(rho))
  mixed <- times(changes, t(chol(result$sp_covariance[own, own])))
  dim(mixed) <- c(p, p * length(rho))
  result$covariance <- result$covariance +
    scale * block_sandwich(list(whitening), symmetric_outer(mixed))
  result
}
