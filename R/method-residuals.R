# Residuals are mgcv's, except that its multinom() works row by row in R.

#' @importFrom stats residuals
#' @export
residuals.fastgam <- function(object, ...) mgcv::residuals.gam(with_vector_family(object), ...)

# The fit itself keeps mgcv's functions, so that it opens without this package.
with_vector_family <- function(object) {
  if (identical(object$family$family, "multinom")) {
    object$family[c("residuals", "rd")] <- list(multinom_residuals, multinom_draws)
  }
  object
}

# Positive where the observed category is the likeliest.
multinom_residuals <- function(object, type = "deviance", ...) {
  check_choice(type, "type", "deviance")
  probabilities <- category_probabilities(object$fitted.values)
  observed <- probabilities[cbind(seq_along(object$y), object$y + 1)]
  sign <- 2 * (max.col(probabilities, "first") == object$y + 1) - 1
  sign * sqrt(-2 * log(pmax(observed, .Machine$double.eps)))
}

multinom_draws <- function(mu, wt, scale) {
  probabilities <- category_probabilities(mu)
  count <- ncol(probabilities)
  below <- probabilities %*% upper.tri(diag(count))[, -1, drop = FALSE]
  rowSums(below <= stats::runif(nrow(below)))
}
