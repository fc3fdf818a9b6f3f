# The model with only a constant. `ones` is the list of its one block.

# Newton's method from a `level` at which the deviance is finite. Returns the best `level` and its
# `deviance`.
best_constant <- function(engine, ones, level, theta = NULL) {
  at <- function(level, stretch) {
    found <- run_pass(engine, "newton", ones, cbind(level), gram = TRUE, theta = theta)
    # Where the deviance is not convex, expected weights give a direction but not a length.
    convex <- isTRUE(found$gram > 0)
    step <- c(found$scores / if (convex) found$gram else found$sums[2] / stretch)
    list(level = level, deviance = found$sums[1], score = c(found$scores), step = step)
  }
  best <- at(level, 1)
  for (i in seq_len(400)) {
    if (!isTRUE(best$score * best$step > 1e-11 * abs(best$deviance) && is.finite(best$step))) {
      break
    }
    trial <- at(best$level + best$step, 2^i)
    best <- if (isTRUE(trial$deviance < best$deviance)) {
      trial
    } else {
      replace(best, "step", best$step / 4)
    }
  }
  best
}

# As in gam(): an extended family has the best constant beside its offset, and the others have that
# only if the model has an intercept too. The rest, and betar(), have the weighted mean.
null_deviance <- function(engine, design, response, family, theta) {
  ones <- design$blocks[1]
  own <- is_extended(family) || inherits(family, "custom_family")
  beta <- response$family$distribution == "beta"
  if (!is.finite(response$level)) {
    return(0)
  }
  if (!beta && (own || (design$intercept && !is.null(response$offset)))) {
    return(best_constant(engine, ones, response$level, theta)$deviance)
  }
  if (is.null(response$offset) && (design$intercept || !beta)) {
    return(run_pass(engine, "newton", ones, cbind(response$level), theta = theta)$sums[1])
  }
  level <- if (!beta || design$intercept) response$level
  response_total(engine, response, constant_deviance, family, level)
}

# With no `level`, eta is the offset.
constant_deviance <- function(response, family, level) {
  mu <- rep_len(family$linkinv(level %||% response$offset %||% 0), length(response$y))
  sum(family$dev.resids(response$y, mu, response$prior %||% 1))
}
