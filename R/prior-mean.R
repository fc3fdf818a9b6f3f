# `prior_mean` centres the penalty: it becomes (b - b0)' S (b - b0).

check_prior_mean <- function(prior_mean) {
  if (is.null(prior_mean)) {
    return(NULL)
  }
  labels <- names(prior_mean)
  named <- !is.null(labels) && all(nzchar(labels)) && !anyDuplicated(labels)
  if (!is.numeric(prior_mean) || !all(is.finite(prior_mean)) || !named) {
    abort("argument", "`prior_mean` must be finite numbers, each named by a different coefficient.")
  }
  prior_mean
}

# Gives a working model its `centre`. `design` has the coefficients' `names` and any `recentring`.
centre_penalty <- function(model, design, prior_mean) {
  if (is.null(prior_mean)) {
    return(model)
  }
  unknown <- setdiff(names(prior_mean), design$names)
  if (length(unknown) > 0) {
    abort(
      "argument",
      "`prior_mean` names %s, but the model's coefficients are %s.",
      quoted(unknown),
      quoted(design$names)
    )
  }
  centre <- working_centre(model, design$names, prior_mean, design$recentring)
  if (any(prior_mean != 0) && all(centre == 0)) {
    warn("prior_mean", "`prior_mean` has no effect, since no penalty involves its coefficients.")
  }
  c(model, list(centre = centre, prior_mean = prior_mean))
}

# The penalised part of the prior mean in the working basis, or NULL.
working_centre <- function(model, names, prior_mean, recentring = NULL) {
  if (is.null(prior_mean)) {
    return(NULL)
  }
  whole <- c(prior_mean, 0)[match(names, names(prior_mean), length(prior_mean) + 1)]
  if (!is.null(recentring)) {
    whole <- solve(recentring, whole, tol = 0)
  }
  working <- if (is.null(model$layout)) {
    block_times(model$inverse, unname(whole))
  } else {
    working_levels(model, unname(whole))
  }
  drop(working) * (rowSums(model$penalties) > 0)
}
