# The score warp and the link deviation. The fit holds each as a smooth, so that mgcv's summary()
# and plot() show it, though it belongs to no linear predictor.

deviation_sizes <- function(family) family[["sizes"]][family[["sizes"]] > 0]

# The engine's part of a family's description. Before a fit has placed them, there are none.
describe_deviations <- function(family) {
  raw <- lapply(family[["deviations"]], function(smooth) {
    drop(smooth$constraint %*% (smooth[["coefficients"]] %||% numeric(smooth$df)))
  })
  list(
    theta = as.double(unlist(raw)),
    n_warp = length(raw[["warp"]]),
    limits = range(family[["deviations"]][["deviation"]]$knots %||% 0)
  )
}

with_deviation_coefficients <- function(family, smooths, coefficients) {
  for (smooth in Filter(function(smooth) inherits(smooth, "fastgam_deviation.smooth"), smooths)) {
    family$deviations[[smooth$role]]$coefficients <- coefficients[
      smooth$first.para:smooth$last.para
    ]
  }
  family
}

deviation_basis <- function(knots, x) splines::splineDesign(knots, x, outer.ok = TRUE)

#' @export
Predict.matrix.fastgam_deviation.smooth <- function(object, data) {
  deviation_basis(object$knots, data[[object$term]]) %*% object$constraint
}

# predict.gam(), which vis.gam() calls, evaluates every smooth on the frame of `pred.formula`. New
# data have no index, so that frame gets one beyond the knots, where the deviation is zero.
with_index_variable <- function(formula) {
  terms <- stats::terms(formula)
  variables <- as.list(attr(terms, "variables"))
  index <- bquote(rep(1e300, NROW(.(variables[[2]]))))
  attr(terms, "variables") <- as.call(c(variables, quote((index))))
  attr(terms, "predvars") <- as.call(c(variables, index))
  full <- attr(formula, "full")
  structure(terms, full = if (!is.null(full)) with_index_variable(full))
}

# Uniform cubic B-splines over `range`, without their constant and linear parts under the law of the
# sample `x`. They fade to zero at both ends, so the penalty on curvature has no null space.
deviation_smooth <- function(role, term, size, range, x) {
  knots <- seq(range[1], range[2], length.out = size + 6)
  moments <- crossprod(deviation_basis(knots, x), cbind(1, x - mean(x)))
  constraint <- qr.Q(qr(moments), complete = TRUE)[, -(1:2), drop = FALSE]
  curvature <- stats::toeplitz(c(16, -9, 0, 1, numeric(size))[seq_len(size + 2)]) / 16
  structure(
    list(
      role = role,
      label = sprintf("%s(%s)", role, sub("^[(]index[)]$", "index", term)),
      term = term,
      by = "NA",
      dim = 1,
      df = size,
      bs.dim = size,
      knots = knots,
      constraint = constraint,
      S = list(crossprod(constraint, curvature %*% constraint)),
      S.scale = 1,
      rank = size,
      null.space.dim = 0,
      fixed = FALSE,
      plot.me = TRUE
    ),
    class = c("fastgam_deviation.smooth", "mgcv.smooth")
  )
}

# In the form of a predictor's design. The frame's `(index)` is the rigid fit's a + b z.
deviation_design <- function(family, frame, designs, sp) {
  sizes <- deviation_sizes(family)
  if (
    length(sizes) == 2 &&
      all(vapply(designs, function(design) identical(design$names, "(Intercept)"), NA))
  ) {
    abort(
      "formula",
      "With no covariates, `warp` and `deviation` describe the same curve. Use only one."
    )
  }
  levels <- stats::ppoints(4000)
  index <- stats::quantile(frame[["(index)"]], levels, names = FALSE)
  reach <- max(4.5 * stats::sd(index), 1.1 * abs(range(index) - mean(index)), 1e-3)
  smooths <- Map(
    function(role, size) {
      if (role == "warp") {
        deviation_smooth(role, column_name(family$score), size, c(-5, 5), stats::qnorm(levels))
      } else {
        deviation_smooth(role, "(index)", size, mean(index) + c(-reach, reach), index)
      }
    },
    names(sizes),
    sizes
  )
  design <- index_penalties(list(), unname(smooths), 0, sp)
  names(design$smooths) <- names(sizes)
  names <- coefficient_names(NULL, smooths, sizes)
  c(design, list(names = names, means = numeric(sum(sizes))))
}

# In the form of a predictor's working model.
deviation_model <- function(design, n) {
  bases <- lapply(unname(design$smooths), function(smooth) {
    diagonalise(smooth$S, smooth$rank, smooth$df)
  })
  part <- function(name) lapply(bases, function(basis) basis[[name]])
  free <- design$sp < 0
  zeros <- numeric(length(design$names))
  list(
    maps = Map(
      function(smooth, forward) smooth$constraint %*% forward,
      unname(design$smooths),
      part("forward")
    ),
    forward = part("forward"),
    inverse = part("inverse"),
    penalties = as_dense(part("diagonals")),
    coupled = integer(),
    couplings = numeric(),
    owner = as.integer(cumsum(free) * free - 1),
    fixed = pmax(unname(design$sp), 1e-12),
    beta = zeros,
    safe_beta = zeros,
    outer = rep(log(n / 100), sum(free)),
    n_rho = sum(free),
    has_offset = FALSE
  )
}
