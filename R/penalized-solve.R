#' Penalised least squares by QR
#'
#' Minimises `sum(weights * (y - X %*% b)^2) + t(b) %*% S %*% b` by a QR decomposition of the
#' weighted `X` stacked on a root of `S`. It never forms `X'WX`, so it serves designs that are too
#' ill conditioned for the normal equations.
#'
#' A dense `X` is taken a tile of rows at a time, by LAPACK or by cuSOLVER, and may have 10,000
#' columns. A sparse one from the Matrix package stays sparse.
#'
#' The scale of the columns does not matter. If `X'WX + S` is singular to working precision, the
#' error has class `fastgam_error_rank` and names a coefficient that is not determined.
#'
#' @param X A numeric matrix, dense or sparse.
#' @param y The response: a vector, or a matrix with a column for each problem.
#' @param S The penalty, a symmetric positive semidefinite matrix, or `NULL` for none.
#' @param weights A weight for each row, none negative, or `NULL` for ones.
#' @param device `"cpu"`, `"cuda"`, or `"auto"` for whichever should be faster.
#' @param threads The number of CPU threads; by default, OpenMP's. LAPACK's part runs on one, so
#'   that the result does not depend on it.
#' @return A list of the `coefficients`, the weighted residual sum of squares `rss`, which leaves
#'   out the penalty, and `log_det`, the logarithm of the determinant of `X'WX + S`.
#' @seealso [sphere_basis()]
#' @examples
#' X <- outer(cars$speed, 0:8, `^`)
#' penalized_solve(X, cars$dist, diag(c(0, 0, 10^(2 * 2:8))))
#' @export
# nolint start: object_name_linter.
penalized_solve <- function(
  X,
  y,
  S = NULL,
  weights = NULL,
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads")
) {
  # nolint end
  if (inherits(X, "sparseMatrix")) {
    penalty <- S %||% Matrix::Diagonal(ncol(X), 0)
    return(penalized_solve_sparse(X, y, penalty, weights, device, threads))
  }
  with_session(device, threads, fastgam_control(), function(session) {
    x <- as_finite_matrix(X, "X", session$threads)
    y <- as_right_hand_sides(y, "y", nrow(x))
    check_finite_values(y, "y", session$threads)
    if (ncol(x) + NCOL(y) - 1 > limits$columns) {
      abort("limit", "`X` and `y` have too many columns: the limit is %d.", limits$columns)
    }
    weights <- as_row_weights(weights, nrow(x))
    root <- if (!is.null(S)) penalty_root(as_finite_matrix(S, "S", 1), ncol(x))
    device <- triangle_device(session$device, session$threads, nrow(x), ncol(x) + NCOL(y))
    triangle <- .Call(ffi_triangle, x, y, weights, device_settings(session$threads, device))
    fit <- solve_triangle(triangle, root, x)
    names(fit$rss) <- colnames(y)
    dimnames(fit$coefficients) <- if (!is.null(c(colnames(x), colnames(y)))) {
      list(colnames(x), colnames(y))
    }
    if (!is.matrix(y)) {
      fit$coefficients <- stats::setNames(as.vector(fit$coefficients), colnames(x))
    }
    fit
  })
}

check_finite_values <- function(x, name, threads) {
  found <- .Call(ffi_summarise, x, threads)
  if (found[["missing"]] > 0 || found[["low"]] == -Inf || found[["high"]] == Inf) {
    abort("data", "`%s` has missing or infinite values.", name)
  }
}

as_finite_matrix <- function(x, name, threads) {
  x <- as_right_hand_sides(x, name, NROW(x))
  if (length(x) == 0) {
    abort("argument", "`%s` has no %s.", name, if (NROW(x) == 0) "rows" else "columns")
  }
  check_finite_values(x, name, threads)
  if (is.matrix(x)) x else as.matrix(x)
}

as_row_weights <- function(weights, n) {
  if (is.null(weights)) {
    return(NULL)
  }
  valid <- is.numeric(weights) && length(weights) %in% c(1, n)
  if (!valid || !all(is.finite(weights) & weights >= 0)) {
    abort("argument", "`weights` must be %d finite numbers, none negative.", n)
  }
  rep_len(as.double(weights), n)
}

check_penalty_shape <- function(s, p) {
  if (any(dim(s) != p)) {
    abort("argument", "`S` is %d by %d, but `X` has %d columns.", nrow(s), ncol(s), p)
  }
  if (max(abs(s - Matrix::t(s))) > 1e-10 * max(abs(s))) {
    abort("argument", "`S` must be symmetric.")
  }
}

refuse_indefinite_penalty <- function() abort("argument", "`S` must be positive semidefinite.")

refuse_undetermined <- function(names, column) {
  abort(
    "rank",
    "X'WX + S is singular to working precision: coefficient %s is not determined.\n%s",
    describe_column(names, column),
    "Drop or penalise its column or, if `S` dwarfs the data, make `S` smaller."
  )
}

# A matrix whose cross-product is `s`, with a row for each dimension that it penalises.
penalty_root <- function(s, p) {
  check_penalty_shape(s, p)
  used <- which(rowSums(s != 0) > 0)
  if (length(used) == 0) {
    return(NULL)
  }
  s <- (s + t(s))[used, used, drop = FALSE] / 2
  # A unit diagonal keeps a light penalty's digits beside a heavy one's. It cannot be had where
  # rounding has left specks in the rows of unpenalised coefficients.
  scaled <- if (all(diag(s) > 0)) eigen_root(s, sqrt(diag(s)))
  part <- scaled %||% eigen_root(s, rep(1, length(used)))
  if (is.null(part)) {
    refuse_indefinite_penalty()
  }
  root <- matrix(0, nrow(part), p)
  root[, used] <- part
  root
}

# NULL unless `s` is positive semidefinite.
eigen_root <- function(s, scale) {
  parts <- eigen(s / scale / rep(scale, each = nrow(s)), symmetric = TRUE)
  values <- parts$values
  if (min(values) < -1e-8 * values[1]) {
    return(NULL)
  }
  kept <- values > (10 + sqrt(nrow(s))) * .Machine$double.eps * values[1]
  sqrt(values[kept]) * t(scale * parts$vectors[, kept, drop = FALSE])
}

# `triangle` is the R factor of the weighted [x y]. Sorting the rows by size and pivoting the
# columns keeps Householder QR accurate when the penalty dwarfs the data (Cox and Higham 1998).
solve_triangle <- function(triangle, root, x) {
  p <- ncol(x)
  r <- triangle[, seq_len(p), drop = FALSE]
  z <- triangle[, -seq_len(p), drop = FALSE]
  stacked <- rbind(r, root)
  scale <- apply(abs(stacked), 2, max)
  if (!all(is.finite(triangle))) {
    abort("data", "The weighted `X` and `y` overflow double precision. Rescale them.")
  }
  scale[scale == 0] <- 1
  stacked <- stacked / rep(scale, each = nrow(stacked))
  rows <- order(apply(abs(stacked), 1, max), decreasing = TRUE)
  factors <- qr(stacked[rows, , drop = FALSE], LAPACK = TRUE)
  pivots <- abs(diag(factors$qr))
  if (min(pivots) <= (20 + p + 4 * sqrt(nrow(x))) * .Machine$double.eps * pivots[1]) {
    refuse_undetermined(colnames(x), factors$pivot[which.min(pivots)])
  }
  right <- rbind(z, matrix(0, nrow(stacked) - nrow(z), ncol(z)))
  coefficients <- qr.coef(factors, right[rows, , drop = FALSE]) / scale
  list(
    coefficients = coefficients,
    rss = colSums((z - r %*% coefficients)^2),
    log_det = 2 * sum(log(pivots) + log(scale))
  )
}
