# The families that the engine has kernels for, and what R needs to know about each.

binomial_traits <- list(
  links = c("logit", "probit", "cloglog"),
  canonical = "logit",
  scale = 1,
  valid = function(low, high) low >= 0 && high <= 1,
  must = "between 0 and 1; give counts as `cbind(successes, failures)`"
)

family_traits <- list(
  gaussian = list(links = "identity", canonical = "identity", valid = function(low, high) TRUE),
  binomial = binomial_traits,
  poisson = list(
    links = "log",
    canonical = "log",
    scale = 1,
    valid = function(low, high) low >= 0,
    must = "a count, so never negative"
  ),
  Gamma = list(
    links = "log",
    canonical = "inverse",
    valid = function(low, high) low > 0,
    must = "positive"
  )
)

as_family <- function(family, envir) {
  explaining("family", "`family` is not a family", {
    if (is.character(family)) {
      family <- get(family, envir, mode = "function")
    }
    if (is.function(family)) family <- family()
  })
  if (!inherits(family, "family")) {
    abort("family", "`family` must be a family, such as `binomial()`.")
  }
  if (!isTRUE(family$link %in% family_traits[[family$family[1]]]$links)) {
    known <- vapply(family_traits, function(traits) paste(traits$links, collapse = ", "), "")
    abort(
      "unsupported",
      "The %s family with the %s link is not supported.\nThese are: %s.",
      family$family[1],
      toString(family$link),
      paste0(names(known), " (", known, ")", collapse = "; ")
    )
  }
  family
}

kernel_name <- function(family) paste(family$family, family$link)

# The scale for the engine, where 0 means that it is to be estimated.
fixed_scale <- function(family, scale) {
  scale <- check_number(scale, "scale", "one finite number", is.finite)
  own <- family_traits[[family$family]]$scale
  if (!is.null(own) && !scale %in% c(0, own)) {
    abort("argument", "`scale` cannot be changed from 1 for the %s family.", family$family)
  }
  own %||% max(scale, 0)
}
