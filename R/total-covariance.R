#' The covariance of a mixture
#'
#' Applies the law of total covariance to several fits of one model: the weighted mean of their
#' covariances, plus the weighted covariance of their coefficients. It is the last step of
#' [cubature_covariance()], for fits from anywhere.
#'
#' @param covariances A p by p by M array of symmetric matrices, or a list of M of them.
#' @param coefficients A p by M matrix, with a column for each fit.
#' @param weights M numbers, none negative, which are scaled to sum to one. By default they are
#'   equal.
#' @param device `"cpu"` or `"cuda"`; `"auto"` is the CPU.
#' @inheritParams fastgam
#' @return The p by p matrix \eqn{\sum_m w_m (V_m + (b_m - \bar b)(b_m - \bar b)')}{
#'   sum w_m (V_m + (b_m - b)(b_m - b)')}, about the weighted mean of the coefficients. It takes
#'   its names from the rows of `coefficients`.
#' @examples
#' fits <- lapply(c(0.01, 0.1, 1), function(sp) fastgam(mpg ~ s(wt, k = 4), data = mtcars, sp = sp))
#' total_covariance(lapply(fits, vcov), sapply(fits, coef), weights = c(1, 2, 1))
#' @export
total_covariance <- function(
  covariances,
  coefficients,
  weights = NULL,
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads")
) {
  if (!is_finite_matrix(coefficients) || length(coefficients) == 0) {
    abort("argument", "`coefficients` must be a matrix of finite numbers, a column for each fit.")
  }
  p <- nrow(coefficients)
  if (p > limits$columns) {
    abort("limit", "There are %d coefficients, and the limit is %d.", p, limits$columns)
  }
  covariances <- check_covariances(covariances, p, ncol(coefficients))
  weights <- check_node_weights(weights, ncol(coefficients))
  total <- with_session(device, threads, fastgam_control(), function(session) {
    mix_nodes(covariances, NULL, coefficients, weights, 1, node_settings(session))
  })
  if (max(abs(total - t(total))) > 1e-6 * max(abs(total))) {
    abort("argument", "`covariances` must be symmetric matrices.")
  }
  names <- rownames(coefficients)
  structure((total + t(total)) / 2, dimnames = if (!is.null(names)) list(names, names))
}

is_finite_matrix <- function(x) is.matrix(x) && is.numeric(x) && all(is.finite(x))

check_covariances <- function(covariances, p, count) {
  has_shape <- function(x, shape) is.numeric(x) && identical(dim(x), shape)
  valid <- if (is.list(covariances)) {
    length(covariances) == count && all(vapply(covariances, has_shape, NA, c(p, p)))
  } else {
    has_shape(covariances, c(p, p, count)) || (count == 1 && has_shape(covariances, c(p, p)))
  }
  if (!valid) {
    abort(
      "argument",
      "`covariances` must hold %d matrices of %d by %d, to match `coefficients`.",
      count,
      p,
      p
    )
  }
  covariances <- unlist(covariances, use.names = FALSE)
  if (!all(is.finite(covariances))) {
    abort("argument", "`covariances` must be finite.")
  }
  if (is.double(covariances)) covariances else as.double(covariances)
}

check_node_weights <- function(weights, count) {
  weights <- weights %||% rep(1, count)
  valid <- is.numeric(weights) && length(weights) == count && all(is.finite(weights))
  if (!valid || min(weights) < 0 || max(weights) == 0) {
    abort("argument", "`weights` must be %d finite numbers, none negative and not all zero.", count)
  }
  weights <- as.double(weights) / max(weights)
  weights / sum(weights)
}

node_settings <- function(session) {
  list(threads = session$threads, cuda = if (session$device == "cuda") cuda_options())
}

# `scale` times the mean of the nodes' covariances, plus the covariance of their `coefficients`.
# src/core/nodes.h says what `matrices` and `diagonals` hold. The weights sum to one.
mix_nodes <- function(matrices, diagonals, coefficients, weights, scale, settings) {
  # Centring first avoids the cancellation in E[bb'] - E[b]E[b]'.
  spread <- sqrt(weights) * t(coefficients - drop(coefficients %*% weights))
  .Call(ffi_mix_nodes, matrices, diagonals, scale * weights, spread, settings)
}
