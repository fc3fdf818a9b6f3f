# A list of formulas, one for each linear predictor.

# Returns what parse_formula() does, for the variables of all the formulas together, and each one's
# own in `parts`.
parse_formulas <- function(formulas, family, data) {
  formulas <- if (is.list(formulas)) unname(formulas) else list(formulas)
  if (length(formulas) != family$n_predictors) {
    abort(
      "formula",
      "The %s family needs a list of %d formulas, but `formula` has %d.",
      family$object$family,
      family$n_predictors,
      length(formulas)
    )
  }
  parts <- list(parse_formula(formulas[[1]], data))
  response <- formulas[[1]][[2]]
  for (k in seq_along(formulas)[-1]) {
    formula <- formulas[[k]]
    if (!inherits(formula, "formula")) {
      abort("formula", "Entry %d of `formula` must be a formula, such as `~ s(x)`.", k)
    }
    if (length(formula) == 3) {
      abort(
        "unsupported",
        "Formula %d has a left-hand side. Only the first may, and predictors cannot share terms.",
        k
      )
    }
    part <- parse_formula(
      stats::as.formula(call("~", response, formula[[2]]), environment(formula)),
      data
    )
    part$specs <- lapply(part$specs, function(spec) {
      replace(spec, "label", sub("(", sprintf(".%d(", k - 1), spec$label, fixed = TRUE))
    })
    part$formula <- part$formula[-2]
    parts[[k]] <- part
  }

  together <- function(name, more = NULL) {
    variables <- lapply(parts, function(part) {
      as.list(attr(stats::terms(part[[name]]), "variables"))[-(1:2)]
    })
    sum <- join_calls("+", c(list(1), unique(c(unlist(variables), more))))
    stats::as.formula(call("~", response, sum), environment(formulas[[1]]))
  }
  variables <- together("variables", family$object[["score"]])
  list(
    parts = parts,
    specs = unlist(pluck(parts, "specs"), recursive = FALSE),
    parametric = together("parametric"),
    variables = variables,
    predictors = all.vars(variables[-2]),
    formula = parts[[1]]$formula
  )
}

# A predictor's offset() terms, added up, or NULL.
formula_offset <- function(pterms, rows) {
  names <- variable_names(pterms)[attr(pterms, "offset")]
  if (length(names) > 0) margin_column(rows, add_columns, names)
}

add_columns <- function(rows, names) Reduce(`+`, lapply(names, column_values, rows = rows))
