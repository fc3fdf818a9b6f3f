# gam()'s model, as dense matrices.
dense_model <- function(fit, envir = parent.frame()) {
  call <- fit$call
  call[[1]] <- quote(mgcv::gam)
  call[c("covariance", "prior_mean")] <- list(NULL)
  call <- call[!vapply(call, is.null, NA)]
  call$fit <- FALSE
  setup <- eval(call, envir)
  p <- ncol(setup$X)
  penalties <- Map(
    function(penalty, first) {
      own <- first - 1 + seq_len(nrow(penalty))
      `[<-`(matrix(0, p, p), own, own, penalty)
    },
    setup$S,
    setup$off
  )
  list(x = setup$X, penalties = penalties, fit = fit)
}

# The fit, its covariance and the REML criterion at `rho`, by Newton's method in plain R. The
# penalties are whitened so that huge ones lose no accuracy.
dense_node <- function(model, rho, beta) {
  fit <- model$fit
  family <- fit$family
  x <- model$x
  penalty <- Reduce(`+`, Map(`*`, model$penalties, exp(rho)))
  score <- function(eta) {
    mu <- family$linkinv(eta)
    (fit$y - mu) * family$mu.eta(eta) / family$variance(mu)
  }
  for (iteration in 1:50) {
    eta <- drop(x %*% beta)
    observed <- crossprod(x, (score(eta - 1e-5) - score(eta + 1e-5)) / 2e-5 * x) + penalty
    gradient <- crossprod(x, score(eta)) - penalty %*% beta
    step <- chol2inv(chol(observed)) %*% gradient
    beta <- beta + step / max(1, abs(x %*% step) / 2)
    if (sum(step * gradient) < 1e-7) break
  }
  eta <- drop(x %*% beta)
  mu <- family$linkinv(eta)
  fisher <- crossprod(x, family$mu.eta(eta)^2 / family$variance(mu) * x) + penalty
  deviance <- sum(family$dev.resids(fit$y, mu, 1)) + sum(beta * (penalty %*% beta))
  own <- diag(penalty) > 0
  list(
    beta = drop(beta),
    covariance = fit$sig2 * chol2inv(chol(fisher)),
    criterion = deviance /
      (2 * fit$sig2) +
      sum(log(diag(chol(observed)))) -
      sum(log(diag(chol(penalty[own, own]))))
  )
}

# The same model in a basis where each penalty has a diagonal, or a block, of its own.
separate_penalties <- function(model) {
  smooths <- model$fit$smooth
  rotation <- diag(ncol(model$x))
  for (smooth in smooths) {
    own <- smooth$first.para:smooth$last.para
    rotation[own, own] <- diagonalise(smooth$S, smooth$rank, length(own))$forward
  }
  model$penalties <- lapply(model$penalties, function(penalty) {
    penalty <- crossprod(rotation, penalty %*% rotation)
    penalty * (abs(penalty) > 1e-11 * max(penalty))
  })
  model$beta <- solve(rotation, coef(model$fit))
  replace(model, "x", list(model$x %*% rotation))
}

# Standard errors of the fitted values, by the trapezoid rule on a product grid of `points` a side,
# stretched about the `nodes`, with a refit at every point.
brute_force_errors <- function(fit, nodes, points, envir = parent.frame()) {
  model <- separate_penalties(dense_model(fit, envir))
  information <- colSums(fit$weights * model$x^2)
  floors <- mapply(
    function(penalty, rho) min(rho, log(sum(information[diag(penalty) > 0]) / sum(diag(penalty)))),
    model$penalties,
    log(fit$sp)
  ) -
    6
  stretch <- t(expand.grid(rep(list(seq(-1, 1, length.out = points) * asinh(7)), ncol(nodes))))
  grid <- colMeans(nodes) + pmin(apply(nodes, 2, stats::sd), 2.5) * sinh(stretch)
  fits <- apply(grid, 2, dense_node, model = model, beta = model$beta, simplify = FALSE)
  log_weights <- colSums(log(cosh(stretch)) - grid / 2 - exp((floors - grid) / 2)) -
    vapply(fits, function(node) node$criterion, 0)
  weights <- prop.table(exp(log_weights - max(log_weights)))
  total <- Reduce(`+`, Map(function(node, weight) weight * node$covariance, fits, weights)) +
    stats::cov.wt(t(sapply(fits, function(node) node$beta)), weights, method = "ML")$cov
  sqrt(rowSums((model$x %*% total) * model$x))
}

fitted_errors <- function(fit, covariance) {
  fit$Vp <- covariance
  unname(predict(fit, se.fit = TRUE)$se.fit)
}

cubature_data <- function(truth, family, n = 300, seed = 1) {
  withr::local_seed(seed)
  d <- data.frame(x = stats::runif(n), z = stats::runif(n), u = stats::runif(n))
  d$y <- draw_response(family, eval(truth, d))
  d
}
