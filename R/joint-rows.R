# Each row's terms, score and Hessian under a family with several linear predictors.

# The terms of each row at the linear predictors `eta`, as inst/kernels/joint_row.h orders them.
# `keep` numbers those that are wanted. `rows` has y and any of prior and trials.
joint_rows <- function(session, family, eta, rows, keep, fisher = FALSE) {
  margins <- new_margins()
  add_margin(margins, stored_margin(matrix_columns(eta)))
  engine <- open_engine(session, nrow(eta), margins, c(rows, list(family = family)), list(1L))
  on.exit(close_engine(engine))
  found <- run_pass(
    engine,
    "detail",
    list(1L),
    diag(ncol(eta)),
    fisher = fisher,
    keep = as.integer(keep)
  )
  matrix(unlist(found$outputs), nrow(eta), length(keep))
}

# From a row's coordinates as the fit has them to the engine's.
coordinate_map <- function(family) {
  as_dense(c(
    list(diag(family$nlp)),
    pluck(family[["deviations"]], "constraint")
  ))
}

# The scores of a fit's rows, or their Hessians with each in a row, in the fit's coordinates.
fitted_joint_rows <- function(object, what, session) {
  family <- describe_joint(object$family)
  map <- coordinate_map(object$family)
  r <- nrow(map)
  rows <- list(
    y = object$y,
    prior = object$prior.weights,
    trials = score_values(object$family, object$model)
  )
  if (what == "score") {
    return(joint_rows(session, family, object$linear.predictors, rows, 3 + seq_len(r)) %*% map)
  }
  # Each packed entry stands for itself and its mirror image.
  pairs <- which(upper.tri(diag(r), TRUE), TRUE)
  unpack <- t(apply(pairs, 1, function(pair) {
    product <- outer(map[pair[1], ], map[pair[2], ])
    c(product + t(product) * (pair[1] != pair[2]))
  }))
  joint_rows(session, family, object$linear.predictors, rows, 3 + r + seq_len(nrow(pairs))) %*%
    matrix(unpack, nrow(pairs))
}
