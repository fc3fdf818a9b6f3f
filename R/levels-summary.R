#' Summarise or plot a fastgam fit
#'
#' These give what [mgcv::summary.gam()] and [mgcv::plot.gam()] give. For a fit whose random effects
#' or factor smooths were eliminated (see [fastgam_control()]) they take time in proportion to the
#' number of levels, with two differences. The p-value of an eliminated term with over 500
#' coefficients comes from the first three moments of its statistic's null distribution. A factor
#' smooth's plot has at most 1,000 curves, for evenly spaced levels.
#'
#' The summary of a fit that has not converged says so when it is printed.
#'
#' @param object,x A fit from [fastgam()].
#' @param dispersion,freq,re.test As for `summary.gam()`.
#' @param ... Passed to mgcv's method.
#' @return What mgcv's method returns.
#' @examples
#' fit <- fastgam(weight ~ s(Time) + s(Time, Chick, bs = "fs", k = 5), data = ChickWeight)
#' summary(fit)
#' plot(fit, pages = 1)
#' @export
# nolint start: object_name_linter.
summary.fastgam <- function(object, dispersion = NULL, freq = FALSE, re.test = TRUE, ...) {
  # nolint end
  result <- if (is.null(object[["eliminated"]])) {
    NextMethod()
  } else {
    level_summary(object, dispersion, freq, re.test, ...)
  }
  with_problem(result, list(object))
}

level_summary <- function(object, dispersion, freq, test_zeros, ...) {
  layout <- object$eliminated
  collapsed <- collapse_levels(object, c("Vp", if (freq) "Ve"))
  # The other tests read only the cross-product of each smooth's own columns of R.
  root <- gram_root(as_dense(list(layout$post$factors$gram$corner, diag(1))))
  collapsed$R <- matrix(0, length(collapsed$edf) + 1, length(collapsed$edf))
  own <- first_columns(collapsed$smooth[layout$smooths])
  collapsed$R[seq_len(nrow(root)), -own] <- root[, -ncol(root), drop = FALSE] %*%
    shared_matrix(layout$model$inverse)
  result <- mgcv::summary.gam(collapsed, dispersion, freq, re.test = FALSE, ...)

  covariance <- label_covariance(if (freq) object$Ve else object$Vp, names(object$edf))
  rescale <- result$dispersion / object$sig2
  result$cov.scaled <- scale_covariance(covariance, rescale)
  result$cov.unscaled <- scale_covariance(covariance, 1 / object$sig2)
  result$se <- stats::setNames(sqrt(covariance_diagonal(result$cov.scaled)), names(object$edf))
  result$np <- length(object$coefficients)
  if (test_zeros) {
    add_zero_tests(result, object, rescale, object$scale.estimated && is.null(dispersion))
  } else {
    result
  }
}

# Adds the rows of the terms that can be penalised to zero.
add_zero_tests <- function(result, object, rescale, as_f) {
  tested <- vapply(
    object$smooth,
    function(smooth) {
      fixed <- if (inherits(smooth, "tensor.smooth") && !is.null(smooth[["fx"]])) {
        all(smooth$fx)
      } else {
        smooth$fixed
      }
      !fixed && smooth$null.space.dim == 0
    },
    NA
  )
  labels <- vapply(object$smooth, function(smooth) smooth$label, "")
  table <- matrix(0, length(tested), 4, dimnames = list(labels, colnames(result$s.table)))
  statistics <- stats::setNames(numeric(length(tested)), labels)
  table[!tested, ] <- result$s.table
  statistics[!tested] <- result$chi.sq
  for (m in which(tested)) {
    test <- zero_test(object, m, rescale)
    statistics[m] <- test$statistic
    edf <- sum(object$edf[object$smooth[[m]]$first.para:object$smooth[[m]]$last.para])
    table[m, ] <- c(edf, test$rank, test$statistic / if (as_f) test$rank else 1, test$p)
  }
  result$s.table <- table
  result$chi.sq <- array(statistics, dimnames = list(labels))
  result$edf <- array(unname(table[, 1]))
  result$s.pv <- array(unname(table[, 4]))
  result
}

# Flags the working `shared` columns and the level `slots` of the smooths numbered in `which`.
smooth_flags <- function(object, which) {
  layout <- object$eliminated
  starts <- first_columns(object$smooth[which])
  pieces <- column_spans(shared_part(layout$model$inverse))
  own <- vapply(pieces, function(at) any(layout$shared[at] %in% starts), NA)
  list(
    shared = rep(own, vapply(shared_part(layout$model$inverse), nrow, 0)),
    slots = rep(layout$smooths %in% which, lengths(layout$slots))
  )
}

# Wood's (2013) test that smooth m is zero, treating the other random effects as random. The
# statistic is b' precision b. Its null distribution is a sum of chi-squared variables, weighted by
# the eigenvalues of that precision times the sampling covariance of b.
zero_test <- function(object, m, rescale) {
  layout <- object$eliminated
  settings <- level_settings(nrow(layout$columns))
  others <- setdiff(
    which(vapply(object$smooth, function(smooth) isTRUE(smooth[["random"]]), NA)),
    m
  )
  random <- smooth_flags(object, others)
  own <- smooth_flags(object, m)
  sampling <- frequentist_factors(layout$post, settings, random$shared, random$slots)
  sampling <- scale_factors(sampling, rescale^(1 + (length(others) > 0)))
  system <- test_system(layout$post, random, own, settings)
  df <- if (object$scale.estimated) max(1, round(object$df.residual))
  test <- if (any(own$slots)) level_zero_test else shared_zero_test
  test(object, system, sampling, own, df)
}

# The matrix G11 + S1 + G12 S2^-1 G21, where 2 is the `random` terms, with the slots that are not
# `own` eliminated. Its `corner` keeps the random shared columns, whose diagonal is -S2, so that
# eliminating those too adds their share. The levels' rows are U `select`, for the U that
# gather_levels() makes of the `loadings`. Those rows and the `blocks` are zero outside `own`.
test_system <- function(post, random, own, settings) {
  gram <- post$factors$gram
  penalty <- post$penalty
  fixed <- !random$shared
  identity <- shift_blocks(0 * gram$blocks, 1)
  corner <- gram$corner + penalty$shared * fixed
  corner[!fixed, !fixed] <- -penalty$shared[!fixed, !fixed]
  blocks <- shift_blocks(gram$blocks, penalty$level)
  loadings <- list(identity)
  select <- diag(length(fixed))
  if (any(random$slots)) {
    variances <- ifelse(random$slots, 1 / penalty$level, 0)
    added <- gather_levels(gram, list(scale_blocks(identity, sqrt(variances))), settings)
    corner[fixed, fixed] <- corner[fixed, fixed] + added[fixed, fixed]
    scaled <- scale_blocks(gram$blocks, variances)
    blocks <- blocks + times_blocks(scaled, gram$blocks)
    loadings <- list(identity + scaled)
    if (!all(fixed)) {
      # The random shared columns keep their rows.
      loadings <- c(loadings, list(identity))
      select <- rbind(select * fixed, select * !fixed)
    }
  }
  rest <- !random$slots & !own$slots
  if (any(rest)) {
    roots <- inverse_roots(mask_blocks(blocks, rest))
    whitened <- lapply(loadings, function(loading) times_blocks(roots, loading))
    across <- t_blocks(times_blocks(roots, blocks))
    corner <- corner - crossprod(select, gather_levels(gram, whitened, settings) %*% select)
    loadings <- Map(function(old, part) old - times_blocks(across, part), loadings, whitened)
    blocks <- blocks - times_blocks(across, t_blocks(across))
  }
  list(
    corner = corner,
    loadings = lapply(loadings, `*`, own$slots),
    select = select,
    blocks = mask_blocks(blocks, own$slots),
    rest = !own$shared & !(random$shared & diag(penalty$shared) == 0)
  )
}

# The inverse of the corner's `rest`, with zeros for its other columns.
invert_rest <- function(system) {
  rest <- system$rest
  inverse <- 0 * system$corner
  if (any(rest)) {
    sizes <- tcrossprod(sqrt(abs(diag(system$corner)[rest])))
    inverse[rest, rest] <- solve(system$corner[rest, rest] / sizes, tol = 0) / sizes
  }
  inverse
}

shared_zero_test <- function(object, system, sampling, own, df) {
  at <- which(own$shared)
  across <- system$corner[, at, drop = FALSE]
  precision <- across[at, , drop = FALSE] - crossprod(across, invert_rest(system) %*% across)
  b <- object$eliminated$fit$beta[at] / sqrt(object$sig2)
  exact_zero_test(b, precision, sampling$middle[at, at, drop = FALSE], df)
}

exact_zero_test <- function(b, precision, covariance, df) {
  root <- gram_root(precision)
  statistic <- sum((root %*% b)^2)
  spread <- block_sandwich(list(root), covariance)
  weights <- pmax(eigen(spread, symmetric = TRUE, only.values = TRUE)$values, 0)
  list(
    statistic = statistic,
    rank = sum(weights > max(weights) * .Machine$double.eps^0.8),
    p = if (is.null(df)) {
      mgcv::psum.chisq(statistic, weights)
    } else {
      mgcv::psum.chisq(0, c(weights, -statistic / df), df = c(rep(1, length(weights)), df))
    }
  )
}

# The precision is the system's blocks less U middle U'.
level_zero_test <- function(object, system, sampling, own, df) {
  layout <- object$eliminated
  gram <- sampling$gram
  settings <- level_settings(length(own$slots))
  middle <- system$select %*% tcrossprod(invert_rest(system), system$select)
  b <- unname(object$coefficients)[layout$columns] / sqrt(object$sig2)
  if (sum(own$slots) * layout$count <= 500) {
    at <- rep_len(own$slots, length(b))
    rows <- loaded_rows(gram, system$loadings)[, at, drop = FALSE]
    precision <- -crossprod(rows, middle %*% rows)
    cells <- block_cells(matrix(seq_len(sum(at)), sum(own$slots)))
    precision[cells] <- precision[cells] + system$blocks[own$slots, own$slots, ]
    forward <- t(shared_matrix(layout$model$inverse))
    covariance <- new_level_covariance(sampling, layout, forward)
    columns <- layout$columns[at]
    return(exact_zero_test(b[at], precision, covariance[columns, columns], df))
  }
  pull <- loaded_times(gram, system$loadings, cbind(b), settings)
  statistic <- sum(times_blocks(rbind(b), system$blocks) * b) - sum(pull * middle %*% pull)
  list(
    statistic = statistic,
    rank = level_rank(layout$post, own$slots),
    p = three_moment_tail(statistic, power_traces(system, middle, sampling, settings), df)
  )
}

# The traces of the first three powers of the precision times the sampling covariance. With
# D - U N U' for the one and C + V M V' for the other, that is D C + [D V, U] joint [V, C U]'.
power_traces <- function(system, middle, sampling, settings) {
  each_by <- function(blocks, loadings) lapply(loadings, function(own) times_blocks(blocks, own))
  blocks <- times_blocks(system$blocks, sampling$block)
  first <- c(each_by(system$blocks, sampling$loadings), system$loadings)
  second <- c(sampling$loadings, each_by(sampling$block, system$loadings))
  gathered <- list(gather_levels(sampling$gram, second, settings, first))
  for (power in 1:2) {
    first <- each_by(blocks, first)
    gathered[[power + 1]] <- gather_levels(sampling$gram, second, settings, first)
  }
  v <- seq_len(nrow(sampling$middle))
  u <- length(v) + seq_len(nrow(middle))
  joint <- as_dense(list(sampling$middle, -middle))
  joint[u, v] <- -middle %*% t(gathered[[1]][v, u, drop = FALSE]) %*% sampling$middle

  plain <- joint %*% gathered[[1]]
  through <- joint %*% gathered[[2]]
  squares <- times_blocks(blocks, blocks)
  c(
    sum(block_diagonals(blocks), diag(plain)),
    sum(block_diagonals(squares), 2 * diag(through), plain * t(plain)),
    sum(
      squares * t_blocks(blocks),
      3 * joint * t(gathered[[3]]),
      (3 * through + plain %*% plain) * t(plain)
    )
  )
}

# Matches a shifted and scaled chi-squared variable to the sum whose weights' powers add up to
# `moments`. An estimated scale, on `df` degrees of freedom, is averaged over.
three_moment_tail <- function(statistic, moments, df) {
  if (!all(moments > 0)) {
    return(1)
  }
  unit <- moments[3] / moments[2]
  freedom <- moments[2] / unit^2
  scales <- if (is.null(df)) 1 else stats::qchisq(stats::ppoints(2000), df) / df
  mean(stats::pchisq(
    (statistic * scales - moments[1]) / unit + freedom,
    freedom,
    lower.tail = FALSE
  ))
}

# The rank of the `slots`' columns, less what they share with the unpenalised ones.
level_rank <- function(post, slots) {
  gram <- post$factors$gram
  roots <- inverse_roots(mask_blocks(gram$blocks, slots), 1e-10)
  null <- diag(post$penalty$shared) == 0
  rank <- sum(block_diagonals(roots) > 0)
  if (!any(null)) {
    return(rank)
  }
  inside <- gather_levels(gram, list(roots), level_settings(length(slots)))[null, null]
  whitening <- solve(chol(gram$corner[null, null]))
  shares <- eigen(crossprod(whitening, inside %*% whitening), symmetric = TRUE)$values
  rank - sum(shares > 1 - 1e-9)
}
