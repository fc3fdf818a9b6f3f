# Smooth terms. gam() reads only two things from a term's n rows: their column means, for the
# constraint, and their infinity norm, for the penalties' scale. The engine supplies those, and
# mgcv's own smoothCon() does the rest on a few artificial rows.

#' @export
smooth.construct.fastgam_ready.smooth.spec <- function(object, data, knots) object$ready

#' @export
Predict.matrix.fastgam_ready.smooth <- function(object, data) object$ready

# A specification whose constructor returns `smooth`.
as_ready <- function(spec, smooth) {
  spec$ready <- smooth
  structure(spec, class = "fastgam_ready.smooth.spec")
}

margin_specs <- function(spec) spec[["margin"]] %||% list(spec)

check_smooth_specs <- function(specs) {
  for (spec in specs) {
    unsupported <- c(
      "`by`" = spec$by != "NA",
      "`id`" = !is.null(spec$id),
      "`pc`" = !is.null(spec$point.con),
      "`ti()`" = isTRUE(spec$inter),
      "`t2()`" = inherits(spec, "t2.smooth.spec")
    )
    if (any(unsupported)) {
      abort("unsupported", "%s in `%s` is not supported.", names(which(unsupported))[1], spec$label)
    }
  }
  variables <- unlist(lapply(specs, function(spec) spec$term))
  if (anyDuplicated(variables)) {
    abort(
      "unsupported",
      "`%s` is in more than one smooth, and nested smooths are not supported.",
      variables[anyDuplicated(variables)]
    )
  }
  sizes <- vapply(
    specs,
    function(spec) prod(vapply(margin_specs(spec), basis_size, 0, least = 1)),
    0
  )
  labels <- vapply(specs, function(spec) spec$label, "")
  check_size(sizes, labels, vapply(specs, function(spec) spec$dim, 0))
}

# Everything that comes before the engine opens.
start_smooth <- function(spec, rows, knots, margins) {
  bases <- explaining("term", sprintf("In `%s`", spec$label), {
    lapply(margin_specs(spec), start_basis, rows = rows, knots = knots, margins = margins)
  })
  list(spec = spec, bases = bases, block = vapply(bases, function(basis) basis$id, 0L))
}

# `count` rows that span each variable's range.
artificial_rows <- function(rows, names, count) {
  list2DF(lapply(stats::setNames(nm = names), function(name) {
    rep_len(column_range(rows, name), count)
  }))
}

# The maps from each margin's columns to those that the smooth multiplies together.
margin_maps <- function(smooth, bases) {
  lapply(seq_along(bases), function(i) {
    reparameterised <- i <= length(smooth[["XP"]]) && !is.null(smooth$XP[[i]])
    if (reparameterised) bases[[i]]$map %*% smooth$XP[[i]] else bases[[i]]$map
  })
}

# From a block's columns to the smooth's coefficients. PredictMat() applies the constraints.
smooth_map <- function(smooth, maps) {
  smooth$ready <- Reduce(kronecker, maps)
  class(smooth) <- "fastgam_ready.smooth"
  count <- nrow(smooth$ready)
  frame <- list2DF(lapply(stats::setNames(nm = smooth$term), function(name) numeric(count)))
  matrix(mgcv::PredictMat(smooth, frame), count)
}

# Returns mgcv's `smooth`, its `block`, its `map` and the `means` of its columns.
finish_smooth <- function(term, rows, engine, select) {
  spec <- term$spec
  bases <- lapply(term$bases, finish_basis, engine = engine)
  extremes <- artificial_rows(rows, spec$term, 2)
  smooth <- bases[[1]]$smooth
  if (!is.null(spec[["margin"]])) {
    spec$margin <- Map(
      function(margin, basis) {
        basis$smooth$X <- matrix(0, 2, ncol(basis$map))
        as_ready(margin, basis$smooth)
      },
      spec$margin,
      bases
    )
    smooth <- explaining(
      "term",
      sprintf("In `%s`", spec$label),
      smooth.construct(spec, extremes, NULL)
    )
    for (i in seq_along(bases)) {
      smooth$margin[[i]]$X <- NULL
    }
  }

  maps <- margin_maps(smooth, bases)
  raw_means <- column_means(engine, list(term$block))
  means <- raw_means %*% Reduce(kronecker, maps)
  smooth$C <- smooth[["C"]] %||% means
  smooth$X <- matrix(0, 2, ncol(means))
  smooth$X[1] <- infinity_norm(engine, term$block, maps)
  smooth <- mgcv::smoothCon(
    as_ready(term$spec, smooth),
    extremes,
    absorb.cons = TRUE,
    null.space.penalty = select
  )[[1]]
  smooth$X <- NULL
  map <- smooth_map(smooth, maps)
  list(smooth = smooth, block = term$block, map = map, means = drop(raw_means %*% map))
}

# A fitted smooth's block and map, on new rows.
smooth_design <- function(smooth, rows, margins) {
  bases <- lapply(margin_specs(smooth), register_basis, rows = rows, margins = margins)
  list(
    block = vapply(bases, function(basis) basis$id, 0L),
    map = smooth_map(smooth, margin_maps(smooth, bases))
  )
}
