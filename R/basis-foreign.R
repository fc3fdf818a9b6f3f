# Any other basis, such as one that another package registers. Its own methods construct it from
# all the rows and evaluate it, and the engine stores the resulting columns.

check_basis_exists <- function(spec) {
  if (is.null(utils::getS3method("smooth.construct", class(spec)[1], optional = TRUE))) {
    abort(
      "unsupported",
      "There is no basis `bs = \"%s\"`, which `%s` asks for.",
      basis_name(spec),
      spec$label
    )
  }
}

construct_foreign <- function(spec, rows, knots) {
  smooth <- smooth.construct(
    spec,
    as.list(rows$frame)[spec$term],
    knots[intersect(spec$term, names(knots))]
  )
  features <- c(
    intersect(c("by.done", "L", "updateS", "Ain", "g.index", "Cp"), names(smooth)),
    intersect("offset", names(attributes(smooth$X)))
  )
  if (length(features) > 0) {
    abort(
      "unsupported",
      "The basis of `%s` has %s, which is not supported.",
      spec$label,
      quoted(features)
    )
  }
  smooth
}

foreign_margin <- function(smooth, rows) {
  if (is_sharded(rows)) {
    smooth$X <- NULL
  }
  columns <- margin_columns(
    rows,
    ncol(Predict.matrix(smooth, as.list(spread_rows(rows, 2, smooth$term)))),
    foreign_columns,
    smooth
  )
  c(stored_margin(columns), list(map = diag(length(columns))))
}

foreign_columns <- function(rows, smooth) {
  x <- smooth[["X"]]
  if (NROW(x) != nrow(rows$frame)) {
    x <- Predict.matrix(smooth, as.list(rows$frame)[smooth$term])
  }
  if (!all(is.finite(x))) {
    abort("term", "The basis of `%s` is not finite at every row.", smooth$label)
  }
  matrix_columns(x)
}
