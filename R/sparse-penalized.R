# Penalised least squares for a sparse X and S, as least squares on sqrt(W) X stacked on a root of
# S. See docs/sparse-qr.md.

# Minimises sum(weights * (y - X b)^2) + b'Sb for each column of `y`. `weights` may be NULL. The
# coefficients are a matrix if `y` is, and `rss` leaves out the penalty.
# nolint start: object_name_linter.
penalized_solve_sparse <- function(X, y, S, weights, device, threads) {
  # nolint end
  settings <- sparse_settings(device, threads)
  x <- as_general_sparse(X, "X")
  if (ncol(x) == 0) {
    abort("argument", "`X` has no columns.")
  }
  y <- as_right_hand_sides(y, "y", nrow(x))
  check_finite_values(y, "y", settings$threads)
  if (!is.null(weights)) {
    roots <- sqrt(as_row_weights(weights, nrow(x)))
    x@x <- x@x * roots[x@i + 1L]
    y <- y * roots
  }
  s <- as_sparse_penalty(S, ncol(x))
  factors <- factorise_penalized(x, prepare_sparse_penalty(s))
  handle <- analyse_sparse(factors, "double")
  on.exit(.Call(ffi_sparse_release, handle))
  coefficients <- solve_analysed(handle, y, "y", colnames(x), settings)
  if (factors$shift_loss > 1e-13) {
    coefficients[] <- coefficients + refinement(factors, x, y, s, coefficients)
  }
  list(
    coefficients = coefficients,
    rss = colSums((y - as.matrix(x %*% coefficients))^2),
    log_det = 2 * sum(log(abs(Matrix::diag(factors$r))) + log(factors$norms))
  )
}

as_sparse_penalty <- function(s, p) {
  s <- as_general_sparse(s, "S")
  s@Dimnames <- list(NULL, NULL)
  check_penalty_shape(s, p)
  s / 2 + Matrix::t(s) / 2
}

# The `penalised` columns of S, their `scale`, the scaled matrix `unit` and its shifted `root`.
prepare_sparse_penalty <- function(s) {
  penalised <- which(Matrix::colSums(abs(s)) > 0)
  if (length(penalised) == 0) {
    return(NULL)
  }
  own <- sqrt(pmax(Matrix::diag(s), 0))
  # A penalty that came from a rotation is semidefinite only relative to its largest entry.
  for (scale in list(own, replace(own, penalised, max(own)))) {
    if (all(scale[penalised] > 0)) {
      shrink <- Matrix::Diagonal(x = 1 / scale[penalised])
      unit <- shrink %*% s[penalised, penalised, drop = FALSE] %*% shrink
      root <- shifted_root(unit)
      if (!is.null(root)) {
        return(list(penalised = penalised, scale = scale, unit = unit, root = root))
      }
    }
  }
  refuse_indefinite_penalty()
}

# The upper Cholesky factor `r` of (unit + shift I)[order, order], or NULL if there is none.
shifted_cholesky <- function(unit, shift) {
  unit <- Matrix::forceSymmetric(unit)
  factor <- tryCatch(
    suppressWarnings(Matrix::Cholesky(unit, LDL = FALSE, super = FALSE, Imult = shift)),
    error = function(e) if (grepl("memory|too large", conditionMessage(e))) stop(e)
  )
  if (!is.null(factor)) {
    r <- Matrix::triu(Matrix::t(methods::as(factor, "sparseMatrix")))
    list(r = r, order = factor@perm + 1L, shift = shift)
  }
}

# A root of a singular penalty, after adding the least multiple of its diagonal that lets
# Cholesky's method finish. That is usually no more than the rounding error of its entries.
shifted_root <- function(unit) {
  for (shift in .Machine$double.eps * 4^(1:10)) {
    root <- shifted_cholesky(unit, shift)
    if (!is.null(root)) {
      return(root)
    }
  }
  NULL
}

# A root with one row less for each dimension of the null space, which no multiple of S can then
# penalise. The pivots that belong to the null space are those that grow with the shift.
deflated_root <- function(unit, shifted) {
  pivots <- function(shift) Matrix::diag(shifted_cholesky(unit, shift)$r)^2
  null <- pivots(32 * shifted$shift) > 6 * pivots(2 * shifted$shift)
  kept <- shifted$order[!null]
  root <- shifted_cholesky(unit[kept, kept, drop = FALSE], 0)
  if (is.null(root)) {
    return(list(condition = Inf))
  }
  kept <- kept[root$order]
  dropped <- shifted$order[null]
  rest <- if (any(null)) Matrix::solve(Matrix::t(root$r), unit[kept, dropped, drop = FALSE])
  list(r = cbind(root$r, rest), order = c(kept, dropped), condition = inverse_norm(root$r)$norm^2)
}

factorise_stacked <- function(x, penalty, root) {
  x@Dimnames <- list(NULL, NULL)
  if (!is.null(root)) {
    columns <- penalty$penalised[root$order]
    place <- Matrix::sparseMatrix(
      seq_along(columns),
      columns,
      x = penalty$scale[columns],
      dims = c(length(columns), ncol(x))
    )
    x <- rbind(x, root$r %*% place)
  }
  missing <- max(ncol(x) - nrow(x), 0)
  factorise_sparse(rbind(x, Matrix::sparseMatrix(NULL, NULL, x = 0, dims = c(missing, ncol(x)))))
}

# The shift costs accuracy when the penalty swamps the data, and deflation when the penalty is
# itself ill conditioned. Each loss can be estimated, and the smaller is taken.
factorise_penalized <- function(x, penalty) {
  root <- penalty$root
  factors <- factorise_stacked(x, penalty, root)
  tolerance <- rank_tolerance(factors)
  loss <- 0
  if (!is.null(root) && all(factors$norms > 0)) {
    share <- penalty$scale[factors$order] / factors$norms
    loss <- root$shift * inverse_norm(factors$r, share)$norm^2
  }
  shift_loss <- loss
  if (loss > 1e-10) {
    root <- deflated_root(penalty$unit, root)
    if (root$condition * .Machine$double.eps < loss) {
      factors <- factorise_stacked(x, penalty, root)
      loss <- root$condition * .Machine$double.eps
      shift_loss <- 0
      tolerance <- max(tolerance, 100 * sqrt(root$condition) * .Machine$double.eps)
    }
  }
  weakest <- weakest_column(factors)
  if (weakest$distance <= tolerance || loss > 1e-3) {
    refuse_undetermined(colnames(x), weakest$column)
  }
  c(factors, list(shift_loss = shift_loss))
}

# A Newton step on the problem as it was given, which undoes the shift.
refinement <- function(factors, x, y, s, b) {
  gradient <- as.matrix(Matrix::crossprod(x, y - as.matrix(x %*% b)) - s %*% b)
  half <- Matrix::solve(
    Matrix::t(factors$r),
    gradient[factors$order, , drop = FALSE] / factors$norms
  )
  step <- as.matrix(Matrix::solve(factors$r, half)) / factors$norms
  step[order(factors$order), ]
}
