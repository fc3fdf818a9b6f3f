# A smooth's constraints: absorbing them into its penalties, and applying them to its columns. mgcv
# does both, but for the usual constraint, whose few lines of algebra are several times quicker.

# What mgcv::smoothCon() makes of a `smooth` that has its constraint `C`, and whose model matrix has
# so many `columns` and the infinity norm `size`. `frame` has two artificial rows.
absorb_smooth <- function(spec, smooth, columns, size, frame, select) {
  if (!select && is_plainly_centred(spec, smooth)) {
    return(list(absorb_mean(smooth, size)))
  }
  smooth$X <- replace(matrix(0, 2, columns), 1, size)
  smooths <- in_term(
    spec,
    mgcv::smoothCon(
      as_ready(spec, smooth),
      frame,
      knots = frame, # unused, but mgcv is slow to learn that there are none
      absorb.cons = TRUE,
      n = 2,
      null.space.penalty = select
    )
  )
  # Some constructors leave `df` at their base's.
  lapply(smooths, function(smooth) without_rows(replace(smooth, "df", ncol(smooth$X))))
}

is_plainly_centred <- function(spec, smooth) {
  constraint <- smooth[["C"]]
  spec$by == "NA" &&
    !isTRUE(spec[["fixed"]]) &&
    is.null(smooth[["point.con"]] %||% smooth[["no.rescale"]] %||% smooth[["g.index"]]) &&
    is.matrix(constraint) &&
    all(nrow(constraint) == 1, ncol(constraint) > 2, constraint != 0)
}

absorb_mean <- function(smooth, size) {
  own <- unclass(smooth)
  factors <- qr.default(t(own$C))
  for (flag in c("plot.me", "side.constrain", "repara")) {
    own[[flag]] <- own[[flag]] %||% TRUE
  }
  own$df <- ncol(own$C) - 1L
  own$S.scale <- vapply(own[["S"]], norm, 0, USE.NAMES = FALSE) / size^2
  for (i in seq_along(own$S.scale)) {
    half <- reflect_columns(own$S[[i]] / own$S.scale[i], factors)
    own$S[[i]] <- reflect_columns(t(half), factors)
  }
  own$rank <- pmin.int(own$rank, own$df)
  own$null.space.dim <- max(0, own$null.space.dim - 1)
  own$C <- NULL
  structure(own, class = c(class(smooth), "mgcv.smooth"), qrc = factors, nCons = 1L)
}

# `x` times the smooth's constraints.
constrain <- function(smooth, x) {
  if (has_one_reflection(smooth)) {
    return(reflect_columns(x, attr(smooth, "qrc")))
  }
  # mgcv evaluates each variable's name in search of knots, and a failure there is slow.
  smooth[c("term", "dim")] <- list("0", 1)
  matrix(mgcv::PredictMat(standing_for(smooth, x), list(`0` = 0), nrow(x)), nrow(x))
}

# Whether the smooth has the usual constraint, of one sum over all its columns, and no other.
has_one_reflection <- function(smooth) {
  factors <- attr(smooth, "qrc")
  inherits(factors, "qr") &&
    attr(smooth, "nCons") == 1 &&
    factors$rank == 1 &&
    is.null(attr(smooth, "indi") %||% attr(smooth, "del.index") %||% smooth[["diagRP"]])
}

# All but the first column of x Q. LINPACK's Q is I - v v' / v[1], and it keeps v[1] apart.
reflect_columns <- function(x, factors) {
  rest <- factors$qr[-1]
  along <- x %*% c(factors$qraux, rest) / factors$qraux
  x[, -1, drop = FALSE] - times(along, t(rest))
}
