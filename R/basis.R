# The bases that the engine evaluates itself. Each has
#   construct(spec, rows, knots)  mgcv's smooth object, from summaries of the rows
#   class                         that object's class
#   margin(smooth, rows)          the engine's margin, with the `map` from its columns to mgcv's
#   finish(basis, engine)         optionally, whatever needs a pass over the margin
#   multivariate                  TRUE if it takes several variables
native_bases <- function() {
  list(
    tp = list(
      construct = construct_thin_plate,
      class = "tprs.smooth",
      margin = thin_plate_margin,
      finish = scale_thin_plate,
      multivariate = TRUE
    ),
    ts = list(
      construct = construct_shrunk_thin_plate,
      class = "ts.smooth",
      margin = thin_plate_margin,
      finish = shrink_thin_plate,
      multivariate = TRUE
    ),
    ds = list(
      construct = construct_duchon,
      class = "duchon.spline",
      margin = duchon_margin,
      multivariate = TRUE
    ),
    gp = list(
      construct = construct_gaussian_process,
      class = "gp.smooth",
      margin = gaussian_process_margin,
      multivariate = TRUE
    ),
    cr = list(construct = construct_cubic, class = "cr.smooth", margin = cubic_margin),
    cc = list(construct = construct_cyclic, class = "cyclic.smooth", margin = cubic_margin),
    ps = list(construct = construct_p_spline, class = "pspline.smooth", margin = p_spline_margin)
  )
}

basis_name <- function(spec) sub("\\.smooth\\.spec$", "", class(spec)[1])

basis_of <- function(smooth) Find(function(basis) inherits(smooth, basis$class), native_bases())

# A basis is its `smooth`, the `id` of its margin and the `map` from that margin's columns.
register_basis <- function(smooth, rows, margins) {
  margin <- basis_of(smooth)$margin(smooth, rows)
  list(smooth = smooth, id = add_margin(margins, margin), map = margin$map)
}

start_basis <- function(spec, rows, knots, margins) {
  native <- native_bases()[[basis_name(spec)]]
  if (is.null(native)) {
    abort(
      "unsupported",
      "The basis `bs = \"%s\"` in `%s` is not supported. These are: %s.",
      basis_name(spec),
      spec$label,
      quoted(names(native_bases()))
    )
  }
  for (name in spec$term) {
    check_smoothable(rows$frame[[name]], name, spec$label)
  }
  if (spec$dim > 1 && !isTRUE(native$multivariate)) {
    abort(
      "term",
      "The basis `bs = \"%s\"` in `%s` takes one variable.",
      basis_name(spec),
      spec$label
    )
  }
  register_basis(native$construct(spec, rows, knots), rows, margins)
}

finish_basis <- function(basis, engine) {
  finish <- basis_of(basis$smooth)$finish
  if (is.null(finish)) basis else finish(basis, engine)
}

check_smoothable <- function(x, name, label) {
  if (is.factor(x) || !is.numeric(unclass(x))) {
    abort(
      "term",
      "`%s` needs `%s` to be numeric, but it is %s.",
      label,
      name,
      if (is.factor(x)) "a factor or character" else typeof(x)
    )
  }
  if (NCOL(x) > 1) {
    abort("unsupported", "`%s` in `%s` is a matrix, which is not supported.", name, label)
  }
}
