# From a formula and its rows to gam()'s model matrix, held as raw blocks and the maps from them.

check_knots <- function(knots) {
  if (!is.null(knots) && (!is.list(knots) || (length(knots) > 0 && is.null(names(knots))))) {
    abort("argument", "`knots` must be a list, named by variable.")
  }
  knots <- compact(as.list(knots))
  Map(
    function(values, name) {
      # A Markov random field's knots are the names of its regions.
      if (is.factor(values) || is.character(values)) {
        return(values)
      }
      if (!is.numeric(unclass(values)) || !all(is.finite(values)) || length(values) == 0) {
        abort("argument", "The `knots` for `%s` must be finite numbers.", name)
      }
      as.double(values)
    },
    knots,
    names(knots)
  )
}

# A term with its `block`. Most wait for the model's engine to be finished; one whose basis comes
# from other rows is finished at once.
start_term <- function(spec, specs, rows, knots, select, margins, session) {
  group <- if (is.null(spec$id)) list(spec) else specs[spec_ids(specs) %in% spec$id]
  if (has_matrix_arguments(spec, rows)) {
    smooths <- construct_summed(spec, group, rows, knots, select, session)
  } else if (spec$by != "NA" && NCOL(rows$frame[[spec$by]]) > 1) {
    abort("term", "`by` is a matrix in `%s`, so its other variables must be too.", spec$label)
  } else if (length(group) > 1) {
    smooths <- construct_apart(spec, pooled_rows(spec, group, rows), rows, knots, select, session)
  } else {
    term <- start_smooth(spec, rows, knots, margins)
    return(c(term, list(block = c(by_margin(spec, rows, margins), margin_ids(term$bases)))))
  }
  c(list(spec = spec, smooths = smooths), place_smooth(smooths[[1]], rows, margins, session))
}

# The maps that between them cover a term's block: one for each level of a factor `by`. The first
# level of an ordered factor has no smooth, and so no columns.
term_maps <- function(term, rows) {
  maps <- rep(list(matrix(0, nrow(term$map), 0)), by_position(term$smooths[[1]], rows)[2])
  for (smooth in term$smooths) {
    maps[[by_position(smooth, rows)[1]]] <- constrain(smooth, term$map)
  }
  maps
}

# The parametric `map` names its own columns, and the `smooths` have so many each.
coefficient_names <- function(map, smooths, counts) {
  c(colnames(map), .Call(ffi_numbered, sprintf("%s.", labels_of(smooths)), as.integer(counts)))
}

first_columns <- function(terms) vapply(terms, .subset2, 0, "first.para")

# Opens the `engine` on the rows, and returns it with the `design`.
build_design <- function(parsed, rows, response, options, session) {
  margins <- new_margins()
  started <- start_design(parsed, rows, options, margins, session, separable = TRUE)
  passes <- if (response$family$variant == "gaussian identity") 4 else 8
  engine <- open_model_engine(session, rows, margins, response, started$engine_blocks, passes)
  list(engine = engine, design = finish_design(started, rows, engine, options))
}

# What can be done before there is an engine: the terms' margins and `blocks`. If the model is
# `separable`, one factor's terms may be eliminated.
start_design <- function(parsed, rows, options, margins, session, separable = FALSE) {
  check_smooth_specs(parsed$specs)
  specs <- link_specs(parsed$specs)
  pterms <- parametric_terms(parsed$parametric, rows$frame)
  parametric <- parametric_design(pterms, rows, margins)
  grouping <- if (separable) choose_grouping(specs, rows, margins, session$control)
  check_spec_sizes(specs, rows, grouping)
  start <- function(spec) {
    start_term(spec, specs, rows, options$knots, options$select, margins, session)
  }
  terms <- with_sorting_room(rows, each_term(specs, grouping, rows, start))
  blocks <- c(parametric$blocks, lapply(terms, function(term) term$block))
  labels <- c(
    "(Intercept)",
    attr(pterms, "term.labels"),
    labels_of(specs)
  )
  repeated <- c(logical(length(parametric$blocks)), grouping$terms %||% logical(length(terms)))
  columns <- vapply(blocks, block_columns, 0, margins = margins)
  check_size(columns, labels)
  check_fit_memory(columns, labels, repeated, grouping$count %||% 0)
  make_room(sum(columns))
  list(
    pterms = pterms,
    parametric = parametric,
    terms = terms,
    blocks = blocks,
    grouping = grouping,
    engine_blocks = c(
      blocks[!repeated],
      lapply(blocks[repeated], function(block) c(block, -grouping$margin))
    )
  )
}

finish_design <- function(started, rows, engine, options) {
  pterms <- started$pterms
  parametric <- started$parametric
  blocks <- started$blocks
  terms <- each_term(started$terms, started$grouping, rows, function(term) {
    if (is.null(term[["smooths"]])) {
      c(term["block"], finish_smooth(term, rows, engine, options$select))
    } else {
      term
    }
  })
  terms <- lapply(terms, drop_unidentified, rows = rows, engine = engine)
  terms <- apply_side_conditions(terms, parametric, rows, engine)
  maps <- c(list(parametric$map), unlist(lapply(terms, term_maps, rows = rows), recursive = FALSE))
  smooths <- unlist(lapply(terms, function(term) term$smooths), recursive = FALSE)
  indexed <- index_penalties(
    parametric_penalties(options$penalties, pterms, parametric$assign),
    as.list(smooths),
    ncol(parametric$map),
    options$sp
  )
  indexed[c("smooths", "recentring")] <- recentre_terms(
    terms,
    indexed$smooths,
    parametric,
    rows,
    engine
  )
  design <- c(
    indexed,
    list(
      blocks = blocks,
      maps = maps,
      names = coefficient_names(parametric$map, smooths, unlist(pluck(smooths, "df"))),
      means = block_times(maps, column_means(engine, blocks), transpose = TRUE)[, 1],
      pterms = pterms,
      assign = parametric$assign,
      contrasts = parametric$contrasts,
      intercept = attr(pterms, "intercept") > 0
    )
  )
  if (is.null(started$grouping)) {
    design
  } else {
    pool_levels(design, terms, started$grouping, rows, engine)
  }
}
