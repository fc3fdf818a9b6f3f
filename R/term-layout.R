# How a smooth is made of bases. Each is a product of `leaves`, one for each of its block's
# margins; these functions say which, and how the leaves' columns become the smooth's.

#' @export
smooth.construct.fastgam_ready.smooth.spec <- function(object, data, knots) object$ready

#' @export
Predict.matrix.fastgam_ready.smooth <- function(object, data) object$ready

# A specification whose constructor returns `smooth`.
as_ready <- function(spec, smooth) {
  spec$ready <- smooth
  structure(spec, class = "fastgam_ready.smooth.spec")
}

# A smooth whose model matrix, before any constraint, is `x` whatever the data.
standing_for <- function(smooth, x) {
  smooth$ready <- x
  smooth$by <- "NA"
  class(smooth) <- "fastgam_ready.smooth"
  smooth
}

blank_rows <- function(smooth, count) {
  stats::setNames(rep(list(numeric(count)), length(smooth$term)), smooth$term)
}

# A random effect's columns run through its first variable fastest, and a block's through its last.
smooth_leaves <- function(smooth) {
  if (inherits(smooth, c("tensor.smooth", "t2.smooth"))) {
    return(smooth$margin)
  }
  if (inherits(smooth, "random.effect")) {
    return(lapply(rev(smooth$term), random_leaf))
  }
  if (!inherits(smooth, c("fs.interaction", "sz.interaction"))) {
    return(list(smooth))
  }
  base <- smooth
  base[c("term", "bs.dim", "rank", "null.space.dim")] <- smooth$base[c(
    "term",
    "bs.dim",
    "rank",
    "null.space.dim"
  )]
  base$dim <- length(base$term)
  class(base) <- smooth$base$bs
  c(lapply(smooth$fterm, random_leaf), list(base))
}

# The maps from each margin's columns to those that the smooth multiplies together.
leaf_maps <- function(smooth, bases) {
  lapply(seq_along(bases), function(i) {
    map <- bases[[i]]$map
    if (isTRUE(smooth[["mc"]][i])) {
      map <- constrain(smooth$margin[[i]], map)
    }
    change <- if (inherits(smooth, "t2.smooth")) {
      smooth$P[[i]]
    } else if (inherits(smooth, "fs.interaction") && i == length(bases)) {
      smooth$P
    } else if (i <= length(smooth[["XP"]])) {
      smooth$XP[[i]]
    }
    if (is.null(change)) map else map %*% change
  })
}

# From a block's columns to the smooth's, before its constraints.
product_map <- function(smooth, maps) {
  if (!inherits(smooth, "t2.smooth")) {
    return(kronecker_product(maps))
  }
  # t2() reorders the products. Its own code does that, on one row for each of the block's columns.
  sizes <- rev(vapply(maps, nrow, 0))
  index <- arrayInd(seq_len(prod(sizes)), sizes)[, rev(seq_along(maps)), drop = FALSE]
  for (i in seq_along(maps)) {
    smooth$margin[[i]] <- standing_for(smooth$margin[[i]], maps[[i]][index[, i], , drop = FALSE])
    smooth$P[[i]] <- diag(ncol(maps[[i]]))
  }
  matrix(Predict.matrix(smooth, blank_rows(smooth, nrow(index))), nrow(index))
}

# A `by` variable is one more margin, the first. Returns its number, or NULL.
by_margin <- function(smooth, rows, margins) {
  if (smooth$by != "NA") add_margin(margins, random_margin(random_leaf(smooth$by), rows))
}

# The rows of a block that belong to a smooth's `by` level: the number of the level, and of levels.
by_position <- function(smooth, rows) {
  levels <- if (smooth$by != "NA") levels(rows$frame[[smooth$by]])
  if (is.null(levels)) c(1, 1) else c(match(smooth$by.level, levels), length(levels))
}

# A finished smooth on any rows: its `block`, and the `map` from the block's columns, or from
# those of its `by` level, to the smooth's before constraints.
place_smooth <- function(smooth, rows, margins, session) {
  if (has_matrix_arguments(smooth, rows)) {
    return(place_summed_smooth(smooth, rows, margins, session))
  }
  bases <- lapply(smooth_leaves(smooth), register_basis, rows = rows, margins = margins)
  list(
    block = c(by_margin(smooth, rows, margins), margin_ids(bases)),
    map = product_map(smooth, leaf_maps(smooth, bases))
  )
}

margin_ids <- function(bases) vapply(bases, function(basis) basis$id, 0L)
