# A covariance in factors (see levels-posterior.R), as a matrix in gam()'s basis and order.

# `forward` takes the shared columns from the working basis to gam()'s.
new_level_covariance <- function(factors, layout, forward) {
  structure(
    c(factors[names(factors) != "tops"], layout[c("shared", "columns")], list(forward = forward)),
    class = "fastgam_covariance"
  )
}

is_factored <- function(x) inherits(x, "fastgam_covariance")

# For each of the coefficients `at`, its place among the shared ones or among the levels'.
covariance_places <- function(x, at) {
  place <- integer(nrow(x))
  place[x$shared] <- -seq_along(x$shared)
  place[x$columns] <- seq_along(x$columns)
  place <- place[at]
  list(shared = ifelse(place < 0, -place, NA), own = ifelse(place > 0, place, NA))
}

# The rows `at` of cbind(U, extra), transposed.
covariance_factor <- function(x, at) {
  places <- covariance_places(x, at)
  width <- nrow(x$columns)
  d <- ncol(x$forward)
  extra <- x$extra %||% matrix(0, d + length(x$columns), 0)
  last <- nrow(x$middle) + seq_len(ncol(extra))
  factor <- matrix(0, nrow(x$middle) + ncol(extra), length(at))

  is_shared <- !is.na(places$shared)
  forward <- x$forward[places$shared[is_shared], , drop = FALSE]
  factor[c(seq_len(d), last), is_shared] <- t(cbind(
    forward,
    forward %*% extra[seq_len(d), , drop = FALSE]
  ))

  own <- places$own[!is_shared]
  levels <- unique((own - 1L) %/% width + 1L)
  wanted <- match(own, level_indices(levels, width))
  factor[seq_len(nrow(x$middle)), !is_shared] <- loaded_rows(x$gram, x$loadings, levels)[, wanted]
  factor[last, !is_shared] <- t(extra[d + own, , drop = FALSE])
  factor
}

# The factors of the covariance of the shared coefficients and those of some `levels`.
pick_levels <- function(x, levels) {
  width <- nrow(x$columns)
  d <- nrow(x$gram$corner)
  kept <- c(seq_len(d), d + level_indices(levels, width))
  x$gram <- new_level_gram(x$gram$values[, kept, drop = FALSE], width)
  x$block <- pick_blocks(x$block, levels)
  x$loadings <- lapply(x$loadings, pick_blocks, levels)
  x$extra <- x$extra[kept, , drop = FALSE]
  x$columns <- x$columns[, levels, drop = FALSE]
  x
}

whole_middle <- function(x) as_dense(list(x$middle, diag(NCOL(x$extra) * !is.null(x$extra))))

# The levels' rows of `extra`.
own_extra <- function(x) {
  d <- nrow(x$gram$corner)
  x$extra[(d + 1):nrow(x$extra), , drop = FALSE]
}

# The blocks on the diagonal.
covariance_blocks <- function(x, settings = level_settings(nrow(x$block))) {
  blocks <- spread_factors(x, x$block, x$loadings, settings)
  if (is.null(x$extra)) {
    return(blocks)
  }
  own <- t(own_extra(x))
  blocks + cross_blocks(array(own, c(nrow(own), dim(blocks)[-1])))
}

covariance_diagonal <- function(x) {
  if (!is_factored(x)) {
    return(diag(x))
  }
  diagonal <- numeric(nrow(x))
  diagonal[x$shared] <- diag(x[x$shared, x$shared, drop = FALSE])
  diagonal[x$columns] <- block_diagonals(covariance_blocks(x))
  diagonal
}

scale_covariance <- function(x, scale) if (is_factored(x)) scale_factors(x, scale) else scale * x

# map x[at, at] map'.
covariance_sandwich <- function(x, map, at) block_sandwich(list(map), x[at, at, drop = FALSE])

# The covariance of the shared coefficients, followed by sums of the levels'. `weights` has a column
# for each sum, and its rows are in the order of `layout$columns`.
summed_covariance <- function(x, layout, weights) {
  if (!is_factored(x)) {
    map <- as_dense(list(diag(length(layout$shared)), t(weights)))
    return(covariance_sandwich(x, map, c(layout$shared, layout$columns)))
  }
  sums <- loaded_times(x$gram, x$loadings, weights, level_settings(nrow(x$block)))
  if (!is.null(x$extra)) {
    sums <- rbind(sums, crossprod(own_extra(x), weights))
  }
  factor <- cbind(covariance_factor(x, x$shared), sums)
  result <- crossprod(factor, whole_middle(x) %*% factor)
  at <- length(x$shared) + seq_len(ncol(weights))
  result[at, at] <- result[at, at] + times_blocks(t(weights), x$block) %*% weights
  (result + t(result)) / 2
}

# What a pass needs of the factors, as a raw matrix with levels. `shared_map` takes the working
# shared columns to the raw ones, and `level_map` one level's.
level_form <- function(factors, shared_map, level_map, settings) {
  d <- ncol(shared_map)
  weights <- shared_map %*% factors$middle[seq_len(d), , drop = FALSE]
  extra <- if (!is.null(factors$extra)) shared_map %*% factors$extra[seq_len(d), , drop = FALSE]
  parts <- list(
    corner = tcrossprod(
      cbind(weights[, seq_len(d), drop = FALSE], extra),
      cbind(shared_map, extra)
    ),
    weights = weights,
    loadings = lapply(factors$loadings, map_blocks, map = level_map),
    own = times_blocks(map_blocks(level_map, covariance_blocks(factors, settings)), t(level_map))
  )
  form <- .Call(ffi_level_form, factors$gram$values, parts, settings)
  if (!is.null(extra)) {
    own <- times_blocks(t(own_extra(factors)), t(level_map))
    rows <- seq_len(nrow(extra))
    columns <- nrow(extra) + seq_len(ncol(own))
    form[rows, columns] <- form[rows, columns] + extra %*% own
  }
  form
}

#' The covariance of a fit with many levels
#'
#' A fit with more than `dense_up_to` coefficients (see [fastgam_control()]) keeps `Vp`, `Ve` and
#' `Vc` in a form whose size is proportional to the number of levels, and [vcov()] returns it.
#' Index it like a matrix to get any part as an ordinary matrix.
#'
#' @param x A covariance from such a fit.
#' @param i,j Coefficients, by number, by name or as logical flags.
#' @param drop Whether a single row or column becomes a vector.
#' @param ... Not used.
#' @return `[` and `as.matrix()` give ordinary matrices. One too large for memory is an error.
#' @examples
#' fit <- fastgam(
#'   weight ~ s(Time) + s(Chick, bs = "re"),
#'   data = ChickWeight,
#'   control = fastgam_control(eliminate_from = 20, dense_up_to = 20)
#' )
#' vcov(fit)
#' vcov(fit)[c("(Intercept)", "s(Chick).1"), 1:2]
#' @name fastgam_covariance
#' @export
`[.fastgam_covariance` <- function(x, i, j, drop = TRUE) {
  if (nargs() != if (missing(drop)) 3 else 4) {
    abort("argument", "This covariance takes a row index and a column index, as in `x[i, j]`.")
  }
  numbers <- stats::setNames(seq_len(nrow(x)), x$labels)
  rows <- if (missing(i)) numbers else numbers[i]
  columns <- if (missing(j)) numbers else numbers[j]
  if (anyNA(rows) || anyNA(columns)) {
    abort("argument", "The index names a coefficient that the fit does not have.")
  }
  advice <- "Take fewer coefficients."
  check_matrix_memory(length(rows), length(columns), "That part of the covariance", advice)
  result <- crossprod(covariance_factor(x, rows), whole_middle(x) %*% covariance_factor(x, columns))

  width <- nrow(x$columns)
  own_rows <- covariance_places(x, rows)$own - 1L
  own_columns <- covariance_places(x, columns)$own - 1L
  pairs <- merge(
    list(level = own_rows %/% width, row = seq_along(rows)),
    list(level = own_columns %/% width, column = seq_along(columns)),
    by = "level",
    incomparables = NA,
    sort = FALSE
  )
  cells <- cbind(pairs$row, pairs$column)
  result[cells] <- result[cells] +
    x$block[own_rows[pairs$row] %% width + width * own_columns[pairs$column] + 1]
  if (!is.null(x$labels)) {
    dimnames(result) <- list(names(rows), names(columns))
  }
  if (drop) drop(result) else result
}

#' @rdname fastgam_covariance
#' @export
as.matrix.fastgam_covariance <- function(x, ...) x[TRUE, TRUE, drop = FALSE]

#' @export
dim.fastgam_covariance <- function(x) rep(length(x$shared) + length(x$columns), 2)

#' @export
dimnames.fastgam_covariance <- function(x) if (!is.null(x$labels)) list(x$labels, x$labels)

#' @export
print.fastgam_covariance <- function(x, ...) {
  cat(sprintf(
    "The covariance of %d coefficients, kept in factors for %d levels.\n",
    nrow(x),
    ncol(x$columns)
  ))
  cat("Index it as a matrix to get any part.\n")
  invisible(x)
}

label_covariance <- function(x, labels) {
  if (is_factored(x)) `$<-`(x, "labels", labels) else `dimnames<-`(x, list(labels, labels))
}
