# Families with several linear predictors. For each: `start(family, y, weights)` gives the constant
# `levels` to start from and each predictor's typical `weights` there, and `finish(...)` the fields
# of the fit that depend on the family. Its deviances are sums over the rows that it is given, and
# it takes the null model from the `overall` response.

weighted_moments <- function(y, weights) {
  mean <- sum(weights * y) / sum(weights)
  list(mean = mean, variance = sum(weights * (y - mean)^2) / sum(weights))
}

overall_mean <- function(overall) weighted_moments(overall$y, overall$weights)$mean

category_shares <- function(y, weights, count) {
  category_weights(list(y = y, prior = weights), 0:count) / sum(weights)
}

apply_links <- function(family, eta) {
  for (k in seq_len(ncol(eta))) {
    eta[, k] <- family$linfo[[k]]$linkinv(eta[, k])
  }
  eta
}

gamma_deviance <- function(y, mu) 2 * ((y - mu) / mu - log(y / mu))

joint_families <- list(
  gaulss = list(
    start = function(family, y, weights) {
      moments <- weighted_moments(y, weights)
      link <- family$object$linfo[[1]]
      level <- suppressWarnings(link$linkfun(moments$mean))
      spread <- max(sqrt(moments$variance), 2 * family$limits[1])
      list(
        levels = c(level, log(spread - family$limits[1])),
        weights = c((link$mu.eta(level) / spread)^2, 2)
      )
    },
    finish = function(family, eta, y, weights, overall, ...) {
      fitted <- apply_links(family, eta)
      deviance <- function(mu) sum(weights * ((y - mu) * fitted[, 2])^2)
      list(fitted, deviance(fitted[, 1]), deviance(overall_mean(overall)))
    }
  ),
  gammals = list(
    start = function(family, y, weights) {
      moments <- weighted_moments(y, weights)
      log_scale <- max(log(min(moments$variance / moments$mean^2, 2)), family$limits[1] + 1)
      list(
        levels = c(log(moments$mean), family$object$linfo[[2]]$linkfun(log_scale)),
        weights = c(exp(-log_scale), 0.5)
      )
    },
    finish = function(family, eta, y, weights, overall, ...) {
      fitted <- cbind(exp(eta[, 1]), family$linfo[[2]]$linkinv(eta[, 2]))
      deviance <- function(mu) sum(weights * gamma_deviance(y, mu) * exp(-fitted[, 2]))
      list(fitted, deviance(fitted[, 1]), deviance(overall_mean(overall)))
    }
  ),
  multinom = list(
    start = function(family, y, weights) {
      shares <- category_shares(y, weights, family$n_predictors)
      list(levels = log(shares[-1] / shares[1]), weights = shares[-1] * (1 - shares[-1]))
    },
    finish = function(family, eta, y, weights, overall, loglik, ...) {
      shares <- category_shares(overall$y, overall$weights, ncol(eta))
      list(eta, -2 * loglik, -2 * sum(weights * log(shares)[y + 1]))
    }
  ),
  "marginal slope" = list(
    start = function(family, y, weights) {
      risk <- weighted_moments(y, weights)$mean
      level <- stats::qnorm(risk)
      list(levels = c(level, 0), weights = rep(stats::dnorm(level)^2 / (risk * (1 - risk)), 2))
    },
    finish = function(family, eta, y, weights, overall, loglik, risk) {
      deviance <- function(mu) sum(stats::binomial()$dev.resids(y, mu, weights))
      list(risk, deviance(risk), deviance(rep(overall_mean(overall), length(y))))
    }
  )
)

describe_joint <- function(family) {
  name <- family$family[1]
  if (!name %in% names(joint_families)) {
    abort(
      "unsupported",
      "The %s family is not supported. Those with several linear predictors are %s.",
      name,
      "`gaulss()`, `gammals()`, `multinom()` and `marginal_slope()`"
    )
  }
  if (family$nlp > limits$predictors) {
    abort("limit", "`multinom()` may have at most %d linear predictors.", limits$predictors)
  }
  own <- switch(
    name,
    gaulss = c(
      name_link(list(link = family$link[1])),
      list(limits = c(1 / family$linfo[[2]]$linkinv(-Inf), Inf))
    ),
    gammals = {
      # The versions of mgcv put this link's bend in different places.
      ends <- family$linfo[[2]]$linkinv(c(-Inf, 1000))
      list(limits = c(ends[1], 1000 + ends[1] - ends[2]))
    },
    "marginal slope" = describe_deviations(family)
  )
  shared <- list(
    distribution = name,
    n_predictors = family$nlp,
    canonical = TRUE,
    object = family,
    scale = 1
  )
  do.call(family_description, c("joint", shared, own))
}

category_weights <- function(response, categories) {
  vapply(categories, function(k) sum((response$y == k) * (response$prior %||% 1)), 0)
}
