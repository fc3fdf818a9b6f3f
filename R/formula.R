# Splits a formula as mgcv::interpret.gam() does. That function goes through text, which loses
# the brackets of `(x > 0)`, every offset but the first, and names that need backticks.

smooth_functions <- c("s", "te", "ti", "t2")

# Returns the smooths' `specs`, the `parametric` formula, the formula of all the `variables` for
# the model frame, the names of the `predictors`, and the `formula` with any `.` written out.
parse_formula <- function(formula, data) {
  if (is.list(formula)) {
    abort(
      "formula",
      "A list of formulas needs a family with several linear predictors, such as `gaulss()`."
    )
  }
  if (!inherits(formula, "formula")) {
    abort("formula", "`formula` must be a formula, such as `y ~ s(x)`.")
  }
  if (length(formula) != 3) {
    abort("formula", "`formula` has no response on its left-hand side.")
  }
  envir <- environment(formula)
  terms <- explaining("formula", "`formula` could not be read", {
    stats::terms(formula, specials = smooth_functions, data = if (is.list(data)) data)
  })
  variables <- as.list(attr(terms, "variables"))[-1]
  members <- term_members(terms)
  is_smooth <- vapply(members, function(term) any(term %in% unlist(attr(terms, "specials"))), NA)
  if (any(is_smooth & lengths(members) > 1)) {
    abort(
      "formula",
      "`%s` puts a smooth in an interaction. Use `by =` or `te()` instead.",
      attr(terms, "term.labels")[is_smooth & lengths(members) > 1][1]
    )
  }
  if (length(members) == 0 && !attr(terms, "intercept")) {
    abort("formula", "`formula` has no terms.")
  }

  as_formula <- function(parts) {
    stats::as.formula(call("~", formula[[2]], join_calls("+", parts)), envir)
  }
  specs <- lapply(variables[unlist(members[is_smooth])], read_smooth, envir = envir)
  parametric <- c(
    lapply(members[!is_smooth], function(term) join_calls(":", variables[term])),
    variables[attr(terms, "offset")]
  )
  if (length(parametric) == 0 || !attr(terms, "intercept")) {
    parametric <- c(parametric, attr(terms, "intercept") + 0)
  }
  all <- as_formula(c(as.list(parametric), lapply(smooth_variables(specs), str2lang)))
  if ("." %in% all.vars(formula)) {
    formula <- stats::formula(terms)
  }
  list(
    specs = specs,
    parametric = as_formula(parametric),
    variables = all,
    predictors = all.vars(all[-2]),
    formula = formula
  )
}

join_calls <- function(operator, parts) Reduce(function(a, b) call(operator, a, b), parts)

# The numbers of each term's variables.
term_members <- function(terms) {
  lapply(seq_along(attr(terms, "term.labels")), function(term) {
    unname(which(attr(terms, "factors")[, term] > 0))
  })
}

# As model.frame() names its columns.
column_name <- function(variable) {
  if (is.name(variable)) {
    return(as.character(variable))
  }
  paste(deparse(variable, 500, backtick = is.call(variable)), collapse = " ")
}

variable_names <- function(terms) vapply(as.list(attr(terms, "variables"))[-1], column_name, "")

read_smooth <- function(term, envir) {
  call <- term
  call[[1]] <- getExportedValue("mgcv", as.character(term[[1]]))
  explaining("formula", sprintf("`%s` could not be read", deparse1(term)), eval(call, envir))
}

# The variables of smooths or their specifications, as the code that mgcv keeps for them.
smooth_variables <- function(smooths) {
  unique(as.character(unlist(lapply(smooths, function(smooth) {
    c(smooth$term, smooth$by[smooth$by != "NA"])
  }))))
}
