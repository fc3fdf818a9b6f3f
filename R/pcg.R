#' Solve with a row Hessian by conjugate gradients
#'
#' Solves \eqn{(H + S) x = b} by conjugate gradients, starting from zero, with the diagonal of
#' \eqn{H + S} as the preconditioner. Each iteration is one pass over the rows. On a GPU the whole
#' iteration stays on the device.
#'
#' The error in `x` can be as large as `residual` times the condition number of \eqn{H + S}.
#'
#' @param H A [row_hessian()].
#' @param b The right-hand side: a vector, or a matrix of one column.
#' @param penalty \eqn{S}: a symmetric matrix, or a vector for a diagonal one, or one number for a
#'   multiple of the identity. By default there is none.
#' @param tol The solve has converged when `residual` is at most this.
#' @param max_iter The most iterations.
#' @param device,threads As in [row_hessian()]. By default, those that `H` was made with.
#' @return A list:
#' \describe{
#'   \item{`x`}{The solution, or the last iterate if the solve did not converge.}
#'   \item{`status`}{`"converged"`; `"indefinite"` if a search direction had no positive curvature,
#'     which shows that \eqn{H + S} is not positive definite; or `"limit"` after `max_iter`
#'     iterations. Convergence does not prove that \eqn{H + S} is positive definite.}
#'   \item{`iterations`}{The number of steps taken.}
#'   \item{`residual`}{\eqn{|b - (H + S) x| / |b|}, recomputed from `x`. If `b` is zero, so are `x`
#'     and this.}
#' }
#' @examples
#' n <- 100
#' H <- row_hessian(list(cbind(1, runif(n))), replicate(n, tcrossprod(rnorm(3))))
#' pcg_solve(H, 1:4, penalty = 0.5)
#' solve(as.matrix(H) + diag(0.5, 4), 1:4)
#' @export
pcg_solve <- function(
  H, # nolint: object_name_linter.
  b,
  penalty = NULL,
  tol = 1e-10,
  max_iter = max(1000, 2 * nrow(H)),
  device = H@device,
  threads = H@threads
) {
  if (!inherits(H, "fastgam_row_hessian")) {
    abort("argument", "`H` must come from `row_hessian()`, but it is %s.", class(H)[1])
  }
  b <- as_hessian_columns(b, "b", H)
  if (ncol(b) != 1) {
    abort("argument", "`b` must be one right-hand side, but it has %d columns.", ncol(b))
  }
  # A power of two changes no digit, and keeps the squares of `b` within range.
  scale <- if (any(b != 0)) 2^min(floor(log2(max(abs(b)))), 1023) else 1
  problem <- c(
    penalised_system(H, penalty),
    list(
      b = b / scale,
      tol = check_positive(tol, "tol"),
      max_iter = check_count(max_iter, "max_iter", .Machine$integer.max)
    )
  )
  result <- .Call(ffi_pcg_solve, H@packed, place_hessian(H, device, threads), problem)
  result$x <- stats::setNames(result$x * scale, rownames(b))
  if (result$status == "overflow" || !all(is.finite(result$x))) {
    abort("numerical", "The solve overflowed: the system is singular or very badly scaled.")
  }
  result
}

# The penalty in the form that the engine takes, and the diagonal of the penalised Hessian.
penalised_system <- function(hessian, penalty) {
  if (is.null(penalty)) {
    return(list(diagonal = diag(hessian)))
  }
  if (inherits(penalty, "sparseMatrix") && Matrix::isDiagonal(penalty)) {
    penalty <- diag(penalty)
  } else if (is.atomic(penalty) && is.null(dim(penalty)) && length(penalty) == 1) {
    penalty <- rep(penalty, nrow(hessian))
  }
  if (length(dim(penalty)) < 2) {
    penalty <- as.vector(as_hessian_columns(penalty, "penalty", hessian))
    return(list(diagonal = diag(hessian) + penalty, penalty_diagonal = penalty))
  }
  penalty <- as_dense_matrix(
    penalty,
    "penalty",
    nrow(hessian),
    "the row Hessian has %d coefficients"
  )
  if (ncol(penalty) != nrow(penalty)) {
    abort("argument", "`penalty` must be square, not %d x %d.", nrow(penalty), ncol(penalty))
  }
  sums <- .Call(ffi_asymmetry, penalty)
  if (!all(is.finite(sums))) {
    abort("argument", "`penalty` has a missing or infinite value.")
  }
  if (sums[2] > 1e-8 * sums[1]) {
    abort("argument", "`penalty` is not symmetric.")
  }
  list(diagonal = diag(hessian) + diag(penalty), penalty_matrix = penalty)
}
