# From a formula and its rows to gam()'s model matrix, held as raw blocks and the maps from them.

check_knots <- function(knots) {
  if (!is.null(knots) && (!is.list(knots) || (length(knots) > 0 && is.null(names(knots))))) {
    abort("argument", "`knots` must be a list, named by variable.")
  }
  knots <- Filter(Negate(is.null), as.list(knots))
  Map(
    function(values, name) {
      if (!is.numeric(unclass(values)) || !all(is.finite(values)) || length(values) == 0) {
        abort("argument", "The `knots` for `%s` must be finite numbers.", name)
      }
      as.double(values)
    },
    knots,
    names(knots)
  )
}

# Opens the `engine` on the rows, and returns it with the `design`.
build_design <- function(parsed, rows, response, knots, sp, select, session) {
  check_smooth_specs(parsed$specs)
  margins <- new_margins()
  pterms <- parametric_terms(parsed$parametric, rows$frame)
  parametric <- parametric_design(pterms, rows, margins)
  terms <- lapply(parsed$specs, start_smooth, rows = rows, knots = knots, margins = margins)
  blocks <- c(parametric$blocks, lapply(terms, function(term) term$block))
  labels <- c(
    "(Intercept)",
    attr(pterms, "term.labels"),
    vapply(terms, function(term) term$spec$label, "")
  )
  check_size(vapply(blocks, block_columns, 0, margins = margins), labels)
  passes <- if (response$family == "gaussian identity") 4 else 8
  engine <- open_engine(session, nrow(rows$frame), margins, response, blocks, passes)

  terms <- lapply(terms, finish_smooth, rows = rows, engine = engine, select = select)
  part <- function(name) lapply(terms, function(term) term[[name]])
  indexed <- index_smooths(part("smooth"), ncol(parametric$map), sp)
  names <- lapply(indexed$smooths, function(smooth) paste0(smooth$label, ".", seq_len(smooth$df)))
  design <- list(
    blocks = blocks,
    maps = c(list(parametric$map), part("map")),
    smooths = indexed$smooths,
    sp = indexed$sp,
    names = c(colnames(parametric$map), unlist(names)),
    means = c(
      drop(column_means(engine, parametric$blocks) %*% parametric$map),
      unlist(part("means"))
    ),
    pterms = pterms,
    assign = parametric$assign,
    contrasts = parametric$contrasts,
    intercept = attr(pterms, "intercept") > 0
  )
  list(engine = engine, design = design)
}
