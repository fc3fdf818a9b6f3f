# The families that the engine composes from a distribution and a link.

at_least_zero <- list(valid = function(low, high) low >= 0, must = "zero or more")
a_count <- list(valid = function(low, high) low >= 0, must = "a count, so never negative")
above_zero <- list(valid = function(low, high) low > 0, must = "positive")

labelled <- function(format, digits = 3) {
  function(theta) sprintf(format, paste(round(theta, digits), collapse = ","))
}

# For each: its `canonical` link, the range of responses that is `valid`, what it `must` be
# otherwise, and the `label` that gam() gives it once theta is estimated.
distributions <- list(
  gaussian = list(canonical = "identity"),
  binomial = list(
    canonical = "logit",
    valid = function(low, high) low >= 0 && high <= 1,
    must = "between 0 and 1; give counts as `cbind(successes, failures)`"
  ),
  poisson = c(a_count, canonical = "log"),
  Gamma = c(above_zero, canonical = "inverse"),
  inverse.gaussian = c(above_zero, canonical = "1/mu^2"),
  tweedie = c(at_least_zero, label = labelled("Tweedie(p=%s)")),
  "negative binomial" = c(a_count, label = labelled("Negative Binomial(%s)")),
  beta = list(
    valid = function(low, high) low >= 0 && high <= 1,
    must = "between 0 and 1",
    label = labelled("Beta regression(%s)")
  ),
  "scaled t" = list(
    label = function(theta) {
      labelled("Scaled t(%s)")(c(if (theta[1] > 999) Inf else theta[1], theta[2]))
    }
  ),
  ordered = list(label = labelled("Ordered Categorical(%s)", 2))
)

# Those with a row function of their own.
tuned_variants <- c(
  "gaussian identity",
  "poisson log",
  "Gamma log",
  "binomial logit",
  "binomial probit",
  "binomial cloglog"
)

quasi_distributions <- c(
  constant = "gaussian",
  "mu(1-mu)" = "binomial",
  mu = "poisson",
  "mu^2" = "Gamma",
  "mu^3" = "inverse.gaussian"
)

# A fit appends theta to a family's name, in brackets.
family_stem <- function(family) sub("\\(.*", "", family$family[1])

name_distribution <- function(family) {
  stem <- family_stem(family)
  if (is_extended(family)) {
    constant <- function(name) get0(name, environment(family$getTheta), inherits = FALSE)
    return(switch(
      tolower(stem),
      "negative binomial" = list(distribution = "negative binomial"),
      tweedie = list(distribution = "tweedie", limits = c(constant(".a"), constant(".b"))),
      "beta regression" = list(distribution = "beta"),
      "scaled t" = list(distribution = "scaled t", limits = c(constant(".min.df"), Inf)),
      "ordered categorical" = list(distribution = "ordered")
    ))
  }
  switch(
    stem,
    gaussian = ,
    binomial = ,
    poisson = ,
    Gamma = ,
    inverse.gaussian = list(distribution = stem),
    quasibinomial = ,
    quasipoisson = list(distribution = sub("quasi", "", stem), quasi = TRUE),
    quasi = if (isTRUE(family$varfun %in% names(quasi_distributions))) {
      list(distribution = quasi_distributions[[family$varfun]], quasi = TRUE)
    },
    "Negative Binomial" = {
      if (length(if (is.function(family$getTheta)) family$getTheta()) > 1) {
        abort("family", "`negbin()` takes one `theta`. Use `nb()` to estimate it.")
      }
      list(distribution = "negative binomial", theta = log(1e6 / (family$variance(1e6) / 1e6 - 1)))
    },
    Tweedie = {
      power <- round(log2(family$variance(2)), 12)
      if (power > 1 && power <= 2) list(distribution = "tweedie", limits = c(power, power))
    }
  )
}

name_link <- function(family) {
  link <- family$link[1]
  powers <- c(identity = 1, inverse = -1, sqrt = 2, "1/mu^2" = -0.5)
  if (link %in% c("log", "logit", "probit", "cloglog", "cauchit")) {
    list(link = link)
  } else if (link %in% names(powers)) {
    list(power = powers[[link]])
  } else if (startsWith(link, "mu^")) {
    list(power = log2(family$linkinv(2)))
  }
}

# NULL if the family is not one of these. An extended family has `parameters`.
describe_built_in <- function(family, parameters) {
  named <- if (is.character(family$link)) list(name_distribution(family), name_link(family))
  if (is.null(named[[1]]) || is.null(named[[2]])) {
    return(NULL)
  }
  pair <- paste(named[[1]]$distribution, family$link)
  variant <- if (pair %in% tuned_variants) pair else "composed"
  described <- do.call(family_description, c(variant, named[[1]], named[[2]], parameters))
  described$canonical <- identical(family$link, distributions[[described$distribution]]$canonical)
  if (length(described$theta) + 2 > limits$categories) {
    abort("limit", "`ocat()` may have at most %d categories.", limits$categories)
  }
  if (length(described$limits) == 2 && behaves_as_named(family, described)) described
}

# Users alter a family's functions and keep its name, so the name alone proves nothing.
behaves_as_named <- function(family, described) {
  y <- if (described$distribution %in% c("binomial", "beta")) c(0.25, 0.75) else c(1, 2)
  eta <- if (described$link == "log") c(-1.1, -0.2) else c(0.3, 0.8)
  if (described$power < 0) {
    eta <- 1 / eta
  }
  ours <- with_session("cpu", 1, list(cache_mb = 0, progress = FALSE), function(session) {
    detail_rows(session, described, y, eta)
  })
  mu <- family$linkinv(eta)
  theirs <- c(mu, family$dev.resids(y, mu, c(1, 1)))
  if (!is_extended(family)) {
    theirs <- c(theirs, family$mu.eta(eta)^2 / family$variance(mu))
  }
  isTRUE(all(abs(c(ours$mu, ours$deviance, ours$w_fisher)[seq_along(theirs)] / theirs - 1) < 1e-4))
}
