# mgcv's methods need dense matrices, so they are given a fit in which each eliminated smooth has
# collapsed to one column: its value, with a coefficient of 1. Its covariance is that of its mean.

# `covariances` names those that are needed.
collapse_levels <- function(object, covariances) {
  layout <- object$eliminated
  firsts <- first_columns(object$smooth[layout$smooths])
  order <- order(c(layout$shared, firsts))
  kept <- c(layout$shared, firsts)[order]
  # Each coefficient's place in the collapsed fit.
  owner <- findInterval(seq_along(object$coefficients), kept)
  in_smooth <- lapply(layout$slots, function(slots) seq_len(nrow(layout$columns)) %in% slots)
  means <- unname(object$cmX)[layout$columns]
  weights <- vapply(in_smooth, `*`, means, means)
  fields <- unclass(object)
  fields[c("Vp", "Ve", "Vc", "F", "R", "edf2", "db.drho", "eliminated")] <- NULL
  for (name in intersect(covariances, names(object))) {
    fields[[name]] <- summed_covariance(object[[name]], layout, weights)[order, order, drop = FALSE]
  }
  collapsed <- kept %in% firsts
  fields$coefficients <- replace(object$coefficients[kept], collapsed, 1)
  fields$cmX <- replace(object$cmX[kept], collapsed, 1)
  for (name in c("edf", "edf1")) {
    fields[[name]] <- stats::setNames(
      rowsum(unname(object[[name]]), owner)[, 1],
      names(fields$coefficients)
    )
  }
  fields$smooth[layout$smooths] <- lapply(
    seq_along(layout$smooths),
    collapse_smooth,
    object = object
  )
  fields$smooth <- Map(
    function(smooth, whole) {
      replace(smooth, c("first.para", "last.para"), owner[c(whole$first.para, whole$last.para)])
    },
    fields$smooth,
    object$smooth
  )
  structure(fields, class = c("gam", "glm", "lm"))
}

collapse_smooth <- function(position, object) {
  layout <- object$eliminated
  smooth <- layout$stand_ins[[position]]
  columns <- layout$columns[layout$slots[[position]], , drop = FALSE]
  coefficients <- unname(object$coefficients)
  smooth$collapsed <- list(
    name = layout$name,
    levels = levels(object$model[[layout$name]]),
    first = layout$first[[position]],
    coefficients = matrix(coefficients[columns], nrow(columns)),
    effects = coefficients[min(columns):max(columns)]
  )
  class(smooth) <- c("fastgam_collapsed", class(smooth))
  smooth
}

# The columns that every level has.
one_level_matrix <- function(smooth, data) {
  own <- smooth$collapsed
  data <- as.list(data)
  data[[own$name]] <- factor(rep(1, length(data[[1]])), 1:2)
  class(smooth) <- class(smooth)[-1]
  Predict.matrix(smooth, data)[, own$first, drop = FALSE]
}

#' @export
Predict.matrix.fastgam_collapsed <- function(object, data) {
  own <- object$collapsed
  level <- match(data[[own$name]], own$levels)
  cbind(colSums(
    t(one_level_matrix(object, data)) * own$coefficients[, level, drop = FALSE],
    na.rm = TRUE
  ))
}

# plot.gam() first asks for what to draw, and is here given its `fit` too. mgcv then draws it.
#' @export
# nolint start: object_name_linter.
plot.fastgam_collapsed <- function(x, P = NULL, ...) {
  # nolint end
  own <- x$collapsed
  found <- NextMethod()
  if (!is.null(P) || is.null(found)) {
    return(found)
  }
  found$X <- NULL
  if (inherits(x, "random.effect")) {
    return(c(found, list(fit = cbind(own$effects), plot.ci = FALSE)))
  }
  shown <- unique(round(seq(1, length(own$levels), length.out = 1000)))
  curves <- one_level_matrix(x, stats::setNames(list(found$x), x$base$term)) %*%
    own$coefficients[, shown, drop = FALSE]
  found$nf <- length(shown)
  c(found, list(fit = cbind(c(curves)), plot.ci = FALSE))
}

#' @rdname summary.fastgam
#' @export
plot.fastgam <- function(x, ...) {
  if (is.null(x[["eliminated"]])) {
    return(NextMethod())
  }
  mgcv::plot.gam(collapse_levels(x, c("Vp", "Vc")), ...)
}
