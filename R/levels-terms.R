# Terms with many levels: the random effects and factor smooths of one grouping factor, which the
# fit eliminates. docs/many-levels.md has the method.
#
# Every level has the same columns and penalties. So mgcv constructs each term for a stand-in factor
# of two levels, with all the rows at the first, and the result is then widened to the real levels.

# The factors by whose levels a term's rows and penalties fall into separate blocks.
grouping_factors <- function(spec, specs, rows) {
  separable <- basis_name(spec) %in%
    c("re", "fs") &&
    !isTRUE(spec[["fixed"]]) &&
    is.null(spec[["point.con"]]) &&
    !(is.list(spec$xt) && !is.null(spec$xt[["S"]])) &&
    sum(spec_ids(specs) %in% spec$id) < 2 &&
    !has_matrix_arguments(spec, rows)
  if (separable) setdiff(spec$term[vapply(rows$frame[spec$term], is.factor, NA)], spec$by)
}

# The factor whose terms have the most coefficients, if they are worth eliminating: its `name`, its
# `count` of levels, its `margin`, and which of the `terms` are its own.
choose_grouping <- function(specs, rows, margins, control) {
  from <- control$eliminate_from
  factors <- lapply(specs, grouping_factors, specs, rows)
  names <- unique(unlist(factors))
  if (length(names) == 0) {
    return(NULL)
  }
  owned <- lapply(names, function(name) vapply(factors, function(own) name %in% own, NA))
  counts <- vapply(rows$frame[names], nlevels, 0)
  columns <- vapply(owned, function(own) sum(vapply(specs[own], least_columns, 0, rows)), 0)
  columns[counts < max(2, min(from, 20))] <- 0
  best <- order(-columns, -counts)[1]
  if (!isTRUE(columns[best] >= from)) {
    return(NULL)
  }
  x <- rows$frame[[names[best]]]
  list(
    name = names[best],
    count = nlevels(x),
    margin = add_margin(margins, level_margin(rows, names[best])),
    terms = owned[[best]],
    dense_up_to = control$dense_up_to
  )
}

# Evaluates `code` with the stand-in in place of the factor `name`, unless that is NULL.
with_stand_in <- function(rows, name, code) {
  if (!is.null(name)) {
    frame <- rows$frame
    on.exit(rows$frame <- frame)
    columns <- unclass(frame)
    columns[[name]] <- structure(1L, levels = c("1", "2"), class = "factor", stand_in = TRUE)
    rows$frame <- `oldClass<-`(columns, oldClass(frame))
  }
  code
}

# lapply() over a model's terms, in which those of the `grouping` see the stand-in.
each_term <- function(terms, grouping, rows, f, ...) {
  lapply(seq_along(terms), function(i) {
    with_stand_in(rows, if (isTRUE(grouping$terms[i])) grouping$name, f(terms[[i]], ...))
  })
}

# Where each level's coefficients are among a stand-in smooth's, were it to have `count` levels: a
# column for each level.
level_positions <- function(smooth, name, count, frame) {
  width <- smooth$df / 2
  before <- smooth$term[seq_len(match(name, smooth$term) - 1)]
  inner <- if (inherits(smooth, "random.effect")) {
    prod(pmax(vapply(frame[before], nlevels, 0), 1))
  } else {
    width
  }
  matrix(aperm(array(seq_len(width * count), c(inner, count, width / inner)), c(1, 3, 2)), width)
}

# The stand-in's penalties, with a row for each of a level's coefficients.
level_penalties <- function(smooth, first) {
  matrix(
    vapply(smooth$S, function(penalty) diag(penalty)[first], numeric(length(first))),
    length(first)
  )
}

# The smooth as gam() would have it, but that its penalties are sparse unless `dense`.
widen_smooth <- function(smooth, first, positions, levels, dense) {
  size <- length(positions)
  penalties <- level_penalties(smooth, first)
  smooth$S <- lapply(matrix_columns(penalties), function(own) {
    values <- replace(numeric(size), positions, own)
    if (dense) diag(values, size) else Matrix::Diagonal(x = values)
  })
  smooth$rank <- smooth$rank / 2 * length(levels)
  if (isTRUE(ncol(smooth[["C"]]) == smooth$df)) {
    smooth$C <- matrix(0, 0, size)
  }
  smooth[c("bs.dim", "df")] <- size
  if (!is.null(smooth[["flev"]])) {
    smooth$flev <- levels
  }
  smooth
}

# Where an eliminated fit keeps its coefficients: the numbers of the `shared` ones, and of the
# levels' in `columns`, a column for each level. Each of the eliminated `smooths` has some of those
# rows, its `slots`, and a stand-in whose `first` level has them too.
level_layout <- function(design, eliminated, grouping, frame) {
  smooths <- design$smooths
  stand_ins <- smooths[eliminated]
  first <- lapply(stand_ins, function(smooth) level_positions(smooth, grouping$name, 2, frame)[, 1])
  positions <- lapply(stand_ins, level_positions, grouping$name, grouping$count, frame)
  sizes <- replace(vapply(smooths, function(smooth) smooth$df, 0), eliminated, lengths(positions))
  before <- ncol(design$maps[[1]]) + cumsum(c(0, sizes))
  p <- before[length(before)]
  columns <- do.call(rbind, Map(`+`, positions, as.integer(before[eliminated])))
  list(
    name = grouping$name,
    count = grouping$count,
    shared = seq_len(p)[-columns],
    columns = columns,
    smooths = eliminated,
    slots = spans(lengths(first)),
    stand_ins = stand_ins,
    first = first,
    ends = before,
    dense = p <= grouping$dense_up_to
  )
}

widen_smooths <- function(smooths, layout, levels) {
  smooths[layout$smooths] <- Map(
    function(smooth, first, slots) {
      positions <- layout$columns[slots, , drop = FALSE]
      widen_smooth(smooth, first, positions - positions[1] + 1L, levels, layout$dense)
    },
    layout$stand_ins,
    layout$first,
    layout$slots
  )
  Map(
    function(smooth, from, to) replace(smooth, c("first.para", "last.para"), c(from + 1, to)),
    smooths,
    layout$ends[-length(layout$ends)],
    layout$ends[-1]
  )
}

# Turns a design with stand-ins into the pooled design: its other columns, and then one level's.
# Its `smooths`, `names` and `means` are those of the whole model, which `layout` describes.
pool_levels <- function(design, terms, grouping, rows, engine) {
  of_terms <- function(counts) rep(grouping$terms, counts)
  is_own <- of_terms(vapply(terms, function(term) length(term$smooths), 0))
  layout <- level_layout(design, which(is_own), grouping, rows$frame)
  old_first <- Map(
    function(smooth, first) smooth$first.para - 1 + first,
    layout$stand_ins,
    layout$first
  )
  own_maps <- c(
    FALSE,
    of_terms(vapply(terms, function(term) by_position(term$smooths[[1]], rows)[2], 0))
  )
  old_spans <- column_spans(design$maps)
  old_shared <- unlist(old_spans[!own_maps])
  level_map <- as_dense(design$maps[own_maps])[,
    match(unlist(old_first), unlist(old_spans[own_maps])),
    drop = FALSE
  ]
  own_blocks <- c(logical(length(design$blocks) - length(terms)), grouping$terms)
  level_blocks <- lapply(design$blocks[own_blocks], c, -grouping$margin)
  smooths <- widen_smooths(design$smooths, layout, levels(rows$frame[[grouping$name]]))

  means <- numeric(length(layout$shared) + length(layout$columns))
  recentring <- design$recentring[old_shared, old_shared, drop = FALSE]
  means[layout$shared] <- design$means[old_shared]
  if (!is.null(recentring)) {
    means[layout$shared] <- solve(t(recentring), means[layout$shared], tol = 0)
  }
  means[layout$columns] <- crossprod(
    level_map,
    matrix(run_pass(engine, "moments", level_blocks)$scores / engine$n, nrow(level_map))
  )
  changes <- list(
    layout = layout,
    level_blocks = level_blocks,
    blocks = c(design$blocks[!own_blocks], design$blocks[own_blocks]),
    maps = c(design$maps[!own_maps], list(level_map)),
    penalised = lapply(design$penalised, pool_penalties, c(old_shared, unlist(old_first)), layout),
    smooths = smooths,
    names = coefficient_names(design$maps[[1]], smooths, diff(layout$ends)),
    means = means,
    recentring = NULL,
    shared_recentring = recentring
  )
  replace(design, names(changes), changes)
}

# A penalised term among the `kept` columns. One pooled coefficient stands for every level's.
pool_penalties <- function(term, kept, layout) {
  at <- match(term$first.para:term$last.para, kept)
  own <- !is.na(at)
  if (!all(own)) {
    term$copies <- layout$count
    term$S <- lapply(term$S, function(penalty) layout$count * penalty[own, own, drop = FALSE])
  }
  replace(term, c("first.para", "last.para"), range(at[own]))
}
