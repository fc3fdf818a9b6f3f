# Constructing smooth terms. gam() reads little from a term's n rows: a few moments, for the
# constraints, and a norm, for the penalties' scale. The engine supplies those, and mgcv's own
# constructors do the rest on a few artificial rows.

check_smooth_specs <- function(specs) {
  for (spec in specs) {
    # Older versions of mgcv lack this basis.
    if (basis_name(spec) == "sz") {
      check_basis_exists(spec)
    }
    if (is.list(spec$point.con[[1]])) {
      abort("unsupported", "The general constraint in `pc` of `%s` is not supported.", spec$label)
    }
  }
}

# `count` rows that span each variable's range, or have its levels. mgcv reads a plain list faster
# than a data frame.
artificial_rows <- function(rows, names, count) {
  for_names(names, function(name) {
    x <- frame_column(rows, name)
    if (!is.factor(x)) {
      return(rep_len(column_range(rows, name), count))
    }
    replace(x[rep_len(1, count)], TRUE, levels(x)[1])
  })
}

# Two such rows for a term. `by_rows` has its `by` variable.
term_frame <- function(spec, rows, by_rows) {
  frame <- artificial_rows(rows, spec$term, 2)
  if (spec$by != "NA") {
    frame[spec$by] <- artificial_rows(by_rows, spec$by, 2)
  }
  frame
}

# Rows whose column means are `means` and whose covariance is crossprod(root).
rows_with_moments <- function(means, root, count) {
  waves <- sqrt(2) * cos(outer(seq_len(count) - 0.5, seq_len(nrow(root))) * pi / count)
  rep(means, each = count) + waves %*% root
}

# The `means` of the columns of `blocks` times `maps`, and their `covariance`.
column_moments <- function(engine, blocks, maps) {
  found <- run_pass(engine, "moments", blocks, gram = TRUE)
  means <- drop(block_times(maps, found$scores, transpose = TRUE)) / engine$n
  list(
    means = means,
    covariance = block_sandwich(maps, found$gram, transpose = TRUE) / engine$n - tcrossprod(means)
  )
}

in_term <- function(spec, code) explaining("term", sprintf("In `%s`", spec$label), code)

# "fs" and "sz" terms cross factors with a base smooth of their other variables. Lacking either
# kind of variable, they are plain smooths or random effects.
split_factor_smooth <- function(spec, rows) {
  is_factor <- vapply(rows$frame[spec$term], is.factor, NA)
  base <- spec
  name <- (if (is.list(spec$xt)) spec$xt$bs else spec$xt) %||% "tp"
  class(base) <- paste0(if (all(is_factor)) "re" else name, ".smooth.spec")
  if (!is.list(spec$xt)) {
    base["xt"] <- list(NULL)
  }
  if (all(is_factor) || !any(is_factor)) {
    return(list(spec = base))
  }
  base$term <- spec$term[!is_factor]
  base$dim <- length(base$term)
  list(spec = spec, factors = spec$term[is_factor], crossed = base)
}

# Everything that comes before the engine opens. Returns the `spec`, its `bases`, and the whole
# `smooth` if that needs no pass.
start_smooth <- function(spec, rows, knots, margins) {
  start <- function(spec) start_basis(spec, rows, knots, margins)
  register <- function(smooth) register_basis(smooth, rows, margins)
  term <- if (basis_name(spec) %in% c("fs", "sz")) {
    split_factor_smooth(spec, rows)
  } else {
    list(spec = spec)
  }
  spec <- term$spec
  in_term(spec, {
    if (!is.null(term$crossed)) {
      term$bases <- c(
        lapply(lapply(term$factors, random_leaf), register),
        list(start(term$crossed))
      )
    } else if (!is.null(spec[["margin"]])) {
      term$bases <- lapply(spec$margin, start)
    } else if (basis_name(spec) %in% c("re", "ad")) {
      term$smooth <- construct_basis(spec, rows, knots)
      term$bases <- lapply(smooth_leaves(term$smooth), register)
    } else {
      term$bases <- list(start(spec))
    }
  })
  check_size(block_columns(margins, margin_ids(term$bases)), spec$label)
  term
}

# Runs the constructor of a tensor product or a factor smooth over its finished bases.
assemble_smooth <- function(term, bases, rows, engine) {
  spec <- term$spec
  if (is.null(term$crossed) && is.null(spec[["margin"]])) {
    return(term$smooth %||% bases[[1]]$smooth)
  }
  if (!is.null(term$crossed)) {
    bases <- bases[length(bases)]
  }
  needs_spread <- basis_name(spec) %in% c("t2", "fs")
  count <- 2 + needs_spread * max(vapply(bases, function(basis) ncol(basis$map), 0))
  ready <- lapply(bases, function(basis) {
    basis$smooth$X <- if (needs_spread) {
      moments <- column_moments(engine, list(basis$id), list(basis$map))
      rows_with_moments(moments$means, gram_root(moments$covariance), count)
    } else {
      means <- if (isTRUE(spec$inter)) column_means(engine, list(basis$id)) %*% basis$map else 0
      matrix(means, count, ncol(basis$map), byrow = TRUE)
    }
    basis$smooth
  })
  if (is.null(term$crossed)) {
    spec$margin <- Map(as_ready, spec$margin, ready)
  } else {
    spec[c("ready", "xt")] <- list(ready[[1]], list(bs = "fastgam_ready"))
  }
  in_term(spec, smooth.construct(spec, artificial_rows(rows, spec$term, count), NULL))
}

without_rows <- function(smooth) {
  smooth[c("X", "Xb", "Xp", "Sp", "fac")] <- NULL
  if (!is.null(smooth[["margin"]])) {
    smooth$margin <- lapply(smooth$margin, without_rows)
  }
  smooth
}

# Returns mgcv's `smooths`, one for each level of a factor `by`, and the `map` from the columns of
# the bases' block to theirs before constraints. `by_rows` has the `by` variable.
finish_smooth <- function(term, rows, engine, select, by_rows = rows) {
  spec <- term$spec
  bases <- if (is.null(term$smooth)) {
    lapply(term$bases, finish_basis, engine = engine)
  } else {
    term$bases
  }
  smooth <- without_rows(assemble_smooth(term, bases, rows, engine))
  block <- margin_ids(bases)
  maps <- leaf_maps(smooth, bases)
  map <- product_map(smooth, maps)
  means <- column_means(engine, list(block)) %*% map
  smooth$C <- smooth[["C"]] %||% means
  two_constraints <- !is.null(smooth[["Cp"]])
  if (two_constraints && is.matrix(smooth$C)) {
    smooth$C <- means * (seq_along(means) > sum(smooth$rank))
  }
  smooth$Cp <- NULL
  is_product <- ncol(map) == prod(vapply(maps, ncol, 0))
  size <- if (!is.null(smooth[["no.rescale"]])) {
    1 # Nothing reads the norm.
  } else if (is_product) {
    infinity_norm(engine, block, maps)
  } else {
    mapped_norm(engine, block, map)
  }

  absorb <- function(smooth) {
    absorb_smooth(spec, smooth, ncol(map), size, term_frame(spec, rows, by_rows), select)
  }
  smooths <- absorb(smooth)
  if (two_constraints && attr(smooths[[1]], "nCons") > 0) {
    smooths <- Map(`[[<-`, smooths, "centred", absorb(replace(smooth, "C", list(means))))
  }
  list(smooths = smooths, map = map)
}

# Constructs smooths from other rows than the model's, on an engine of their own.
construct_apart <- function(spec, rows, by_rows, knots, select, session) {
  margins <- new_margins()
  term <- start_smooth(spec, rows, knots, margins)
  engine <- open_engine(
    session,
    nrow(rows$frame),
    margins,
    no_response,
    list(margin_ids(term$bases))
  )
  on.exit(close_engine(engine))
  finish_smooth(term, rows, engine, select, by_rows)$smooths
}
