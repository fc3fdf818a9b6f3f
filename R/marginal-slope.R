#' The marginal-slope family
#'
#' For a binary outcome and a standard normal risk score `z`. The first formula gives `q`, where
#' `pnorm(q)` is the risk averaged over the score, and the second gives `b`, the score's slope on
#' the probit scale:
#' \deqn{P(y = 1 \mid z) = \Phi(q \sqrt{1 + b^2} + b z).}
#' So `q` keeps its meaning however strong the score is.
#'
#' `warp` and `deviation` make the model flexible: the probit becomes
#' \eqn{a + b z + b\,d_h(z) + d_w(a + b z)}, and each row's `a` is found so that the risk still
#' averages to `pnorm(q)`. Both are penalised splines with no constant or linear part, which appear
#' in `summary()` and `plot()` as `warp(z)` and `deviation(index)`, where the index is
#' \eqn{a + b z}. Each, plus its argument, is kept increasing.
#'
#' `predict()` gives the columns `q` and `b` for `type = "link"`, the risk given the score for
#' `"response"`, and the risk averaged over it for `"marginal"`. Only `"response"` needs the score.
#' `vis.gam()` draws `q` or `b`, but not the risk.
#'
#' @param score The score, as a one-sided formula. It should be standard normal at any value of the
#'   covariates, and one that is far from that overall is an error.
#' @param warp,deviation The number of free coefficients in each spline, from 2 to 25, or 0 for
#'   none.
#' @return A family for [fastgam()], to go with a list of two formulas.
#' @seealso `vignette("marginal-slope")`
#' @examples
#' set.seed(1)
#' d <- data.frame(age = runif(2000, 40, 70), prs = rnorm(2000))
#' slope <- 1.5 - d$age / 60
#' d$y <- rbinom(2000, 1, pnorm((d$age / 20 - 3.5) * sqrt(1 + slope^2) + slope * d$prs))
#' fit <- fastgam(list(y ~ s(age), ~ s(age)), marginal_slope(~prs), d)
#' predict(fit, data.frame(age = c(45, 65)), type = "marginal", se.fit = TRUE)
#' @export
marginal_slope <- function(score, warp = 0, deviation = 0) {
  single <- !missing(score) &&
    inherits(score, "formula") &&
    length(score) == 2 &&
    length(attr(stats::terms(score), "variables")) == 2
  if (!single) {
    abort("argument", "`score` must be a one-sided formula with one variable, such as `~ prs`.")
  }
  size <- function(x, name) {
    check_number(x, name, "0, or a whole number from 2 to 25", function(x) x %in% c(0, 2:25))
  }
  identity <- stats::make.link("identity")
  structure(
    list(
      family = "marginal slope",
      link = c("identity", "identity"),
      nlp = 2,
      linfo = list(identity, identity),
      score = attr(stats::terms(score), "variables")[[2]],
      sizes = c(warp = size(warp, "warp"), deviation = size(deviation, "deviation")),
      residuals = binary_residuals,
      rd = binary_draws,
      predict = refuse_foreign_risk
    ),
    class = c("marginal_slope", "general.family", "extended.family", "family")
  )
}

binary_residuals <- function(object, type = "deviance", ...) {
  error <- object$y - object$fitted.values
  switch(
    check_choice(type, "type", c("deviance", "pearson", "response")),
    deviance = sign(error) *
      sqrt(stats::binomial()$dev.resids(object$y, object$fitted.values, object$prior.weights)),
    pearson = error *
      sqrt(object$prior.weights / (object$fitted.values * (1 - object$fitted.values))),
    response = error
  )
}

# predict.gam() gives a family no score, and would otherwise pass `q` off as the response.
refuse_foreign_risk <- function(...) {
  abort(
    "unsupported",
    "`vis.gam()` and `predict.gam()` cannot give a marginal-slope model's risk. Use `predict()`."
  )
}

binary_draws <- function(mu, wt, scale) stats::rbinom(length(mu), 1, mu)

# NULL for any other family.
score_values <- function(family, frame) {
  if (inherits(family, "marginal_slope")) as.double(frame[[column_name(family$score)]])
}

# The limits allow for sampling error, and then for a score that was standardised elsewhere.
read_score <- function(family, rows) {
  if (!inherits(family, "marginal_slope")) {
    return(NULL)
  }
  name <- column_name(family$score)
  if (!is.numeric(rows$frame[[name]]) || NCOL(rows$frame[[name]]) != 1) {
    abort("data", "The score `%s` must be a numeric vector.", name)
  }
  z <- score_values(family, rows$frame)
  noise <- 3 / sqrt(length(z))
  centre <- mean(z)
  spread <- stats::sd(z)
  if (abs(centre) > 0.2 + noise || abs(log(spread)) > 0.15 + noise) {
    abort(
      "score",
      paste0(
        "The score `%s` must be standard normal, but has mean %.3g and standard deviation %.3g.",
        "\nStandardise it, as with `scale()`."
      ),
      name,
      centre,
      spread
    )
  }
  grid <- seq(-3, 3, by = 0.25)
  cells <- as.integer((z - (centre - 3.25 * spread)) * (4 / spread)) + 1L
  below <- (sum(cells < 1L) + cumsum(tabulate(cells, length(grid)))) / length(z)
  if (max(abs(below - stats::pnorm(grid))) > 0.05 + noise) {
    abort(
      "score",
      paste0(
        "The score `%s` must be standard normal, but has another shape.",
        "\nStandardise it with `qnorm((rank(x) - 0.5) / length(x))`."
      ),
      name
    )
  }
  z
}

rigid_index <- function(eta, z) eta[, 1] * sqrt(1 + eta[, 2]^2) + eta[, 2] * z

# The risk given the score, and the gradient of its logarithm in the row's coordinates if `wanted`.
conditional_risk <- function(family, eta, z, wanted, session) {
  map <- coordinate_map(family)
  rows <- list(y = rep(1, length(z)), trials = z)
  found <- joint_rows(
    session,
    describe_joint(family),
    eta,
    rows,
    c(1, if (wanted) 3 + seq_len(nrow(map)))
  )
  log_risk <- -found[, 1] / 2
  gradient <- if (wanted) found[, -1, drop = FALSE] %*% map
  list(risk = exp(log_risk), log_risk = log_risk, gradient = gradient)
}
