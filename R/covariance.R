# Covariances and degrees of freedom, at unit scale and in the working basis until the last step.
# docs/methods.md has the formulas.

posterior <- function(model, fit) {
  penalised <- fit$gram + penalty_matrix(model, fit$sp)
  root <- explaining("numerical", "The fit's information matrix is singular", chol(penalised))
  covariance <- chol2inv(root)
  influence <- covariance %*% fit$gram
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
  root <- t(block_times(transposed(model$inverse), t(gram_root(fit$gram))))
  fields <- list(
    Vp = scale * to_gam(post$covariance),
    Ve = scale * to_gam(post$influence %*% post$covariance),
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
  edf2 <- diag(block_between(model$forward, corrected %*% fit$gram, model$inverse)) / scale
  c(
    fields,
    list(
      Vc = to_gam(corrected),
      edf2 = if (sum(edf2) > sum(post$edf1)) post$edf1 else edf2,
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
  inverse <- as_dense(inverse)
  p <- nrow(inverse)
  if (ncol(inverse) > p) {
    inverse <- inverse[, qr(inverse, tol = 1e-12)$pivot[seq_len(p)], drop = FALSE]
  }
  t(backsolve(qr.R(qr(root %*% inverse, tol = 0)), t(inverse), transpose = TRUE))
}

half_upper <- function(size) upper.tri(diag(size)) + diag(0.5, size)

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
      penalty <- penalty_matrix(model, fit$sp * (model$owner == j - 1))
      own <- diag(penalty) > 0
      rows <- whitening[own, , drop = FALSE]
      pulled <- if (length(model$coupled) > 0) {
        penalty[own, own] %*% rows
      } else {
        diag(penalty)[own] * rows
      }
      triangle * crossprod(rows, pulled)
    },
    numeric(p^2)
  )
  own <- rho + length(fit$theta)
  mixed <- changes %*% t(chol(result$sp_covariance[own, own]))
  dim(mixed) <- c(p, p * length(rho))
  result$covariance <- result$covariance +
    scale * whitening %*% tcrossprod(tcrossprod(mixed), whitening)
  result
}
