# What the engine needs to know about a family. describe_family() gives the fields that
# src/ffi_family.c reads, with these for R:
#
#   object    the family, which the fit may change without changing the user's
#   estimate  whether `theta` is to be estimated
#   scale     the family's own scale, if it has one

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
  family
}

is_extended <- function(family) inherits(family, "extended.family")

family_description <- function(variant, ...) {
  defaults <- list(
    variant = variant,
    distribution = "other",
    link = "power",
    power = 1,
    quasi = FALSE,
    guess = 0.1,
    limits = c(0, 0),
    theta = numeric(),
    n_predictors = 1,
    n_warp = 0,
    estimate = FALSE,
    canonical = FALSE
  )
  given <- list(...)
  replace(defaults, names(given), given)
}

describe_family <- function(family) {
  if (inherits(family, "custom_family")) {
    return(describe_custom(family))
  }
  if (inherits(family, "general.family")) {
    return(describe_joint(family))
  }
  check_family_functions(family)
  family <- private_copy(forget_caller(family))
  parameters <- if (is_extended(family)) {
    list(theta = as.double(family$getTheta()), estimate = isTRUE(family$n.theta > 0))
  }
  described <- describe_built_in(family, parameters) %||%
    replace(describe_tabulated(family), names(parameters), parameters)
  c(described, list(object = family, scale = own_scale(family)))
}

check_family_functions <- function(family) {
  needed <- c(
    c("linkfun", "linkinv", "mu.eta", "dev.resids"),
    if (is_extended(family)) c("Dd", "ls", "getTheta", "putTheta") else "variance"
  )
  lacking <- needed[!vapply(needed, function(name) is.function(family[[name]]), NA)]
  if (length(lacking) > 0) {
    abort("family", "The %s family has no function %s.", family$family[1], quoted(lacking))
  }
}

# In `poisson(link = sqrt)` the argument is read as a name and never evaluated. It would keep the
# caller's workspace in the constructor's frame, and saveRDS() would write that out.
forget_caller <- function(family) {
  for (frame in unique(lapply(Filter(is.function, family), environment))) {
    if (is.environment(frame) && environmentName(parent.env(frame)) %in% c("stats", "mgcv")) {
      unevaluated <- names(family) %in% c("link", "variance") & names(family) %in% names(frame)
      list2env(family[unevaluated], frame)
    }
  }
  family
}

# An extended family keeps theta in an environment, which a fit must not overwrite.
private_copy <- function(family) {
  if (!is_extended(family)) {
    return(family)
  }
  shared <- environment(family$getTheta)
  # Some of mgcv's families find its functions only when it is attached.
  home <- if (identical(parent.env(shared), globalenv())) {
    asNamespace("mgcv")
  } else {
    parent.env(shared)
  }
  own <- list2env(as.list(shared, all.names = TRUE), parent = home)
  for (name in names(family)) {
    if (is.function(family[[name]]) && identical(environment(family[[name]]), shared)) {
      environment(family[[name]]) <- own
    }
  }
  family
}

own_scale <- function(family) {
  name <- family$family[1]
  if (is_extended(family)) {
    scale <- family[["scale"]] %||% 1
    if (scale > 0) scale
  } else if (name %in% c("binomial", "poisson") || startsWith(name, "Negative Binomial")) {
    1
  }
}

# As in gam(), an extended family has only the likelihood criteria, and a joint one only REML.
choose_method <- function(method, family) {
  method <- check_choice(method, "method", c("REML", "ML", "GCV.Cp", "fREML"))
  if (
    method == "fREML" ||
      family$variant == "joint" ||
      (method == "GCV.Cp" && is_extended(family$object))
  ) {
    "REML"
  } else {
    method
  }
}

# The scale for the engine, where 0 means that it is to be estimated.
fixed_scale <- function(family, scale, method) {
  scale <- check_number(scale, "scale", "one finite number", is.finite)
  own <- family[["scale"]]
  if (is.null(own) || scale == 0) {
    return(own %||% max(scale, 0))
  }
  adjustable <- method == "GCV.Cp" && family$object$family[1] %in% c("binomial", "poisson")
  if (scale != own && !adjustable) {
    abort(
      "argument",
      "`scale` cannot be changed from %g for the %s family.",
      own,
      family$object$family[1]
    )
  }
  max(scale, 0)
}

# The family that a fit holds: at its estimate of theta, and with the derivatives that mgcv adds to
# the families that it knows.
fitted_family <- function(family, theta) {
  object <- family$object
  if (family$estimate) {
    object$putTheta(theta)
  }
  label <- distributions[[family$distribution]]$label
  if (is_extended(object) && !is.null(label)) {
    object$family <- label(object$getTheta(TRUE))
  }
  if (inherits(object, "custom_family")) {
    return(object)
  }
  for (complete in c(mgcv::fix.family.link, mgcv::fix.family.var, mgcv::fix.family.ls)) {
    object <- tryCatch(complete(object), error = function(e) object)
  }
  object
}

# For passes that use only the model matrix.
no_response <- list(family = family_description("gaussian identity"))
