# The bases that the engine evaluates itself. Each has
#   construct(spec, rows, knots)  mgcv's smooth object, from summaries of the rows
#   class                         that object's class
#   margin(smooth, rows)          the engine's margin, with the `map` from its columns to mgcv's
#   finish(basis, engine)         optionally, whatever needs a pass over the margin
#   multivariate                  TRUE if it takes several variables
#   takes_factors                 TRUE if its variables need not be numbers
#   by_range                      TRUE if it reads only their range, which shards give exactly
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
    sos = list(
      construct = construct_sos,
      class = "sos.smooth",
      margin = sos_margin,
      finish = scale_sos,
      multivariate = TRUE
    ),
    sphere = list(
      construct = construct_sphere,
      class = "sphere.smooth",
      margin = sphere_margin,
      multivariate = TRUE
    ),
    cr = list(construct = construct_cubic, class = "cr.smooth", margin = cubic_margin),
    cc = list(construct = construct_cyclic, class = "cyclic.smooth", margin = cubic_margin),
    ps = p_spline_basis("pspline.smooth"),
    cs = list(construct = construct_cubic, class = "cs.smooth", margin = cubic_margin),
    bs = p_spline_basis("Bspline.smooth"),
    cp = p_spline_basis("cpspline.smooth", cyclic_p_spline_margin),
    ad = list(construct = construct_adaptive, multivariate = TRUE),
    re = list(
      construct = construct_random,
      class = "random.effect",
      margin = random_margin,
      multivariate = TRUE,
      takes_factors = TRUE
    ),
    mrf = list(
      construct = construct_field,
      class = "mrf.smooth",
      margin = field_margin,
      takes_factors = TRUE
    )
  )
}

p_spline_basis <- function(class, margin = p_spline_margin) {
  list(construct = construct_p_spline, class = class, margin = margin, by_range = TRUE)
}

basis_name <- function(spec) sub(".smooth.spec", "", class(spec)[1], fixed = TRUE)

# A subclass may evaluate differently from its parent, so only the class itself counts.
basis_of <- function(smooth) {
  Find(function(basis) identical(class(smooth)[1], basis$class[1]), native_bases()) %||%
    list(margin = foreign_margin)
}

# A basis is its `smooth`, the `id` of its margin and the `map` from that margin's columns.
register_basis <- function(smooth, rows, margins) {
  margin <- basis_of(smooth)$margin(smooth, rows)
  smooth$X <- NULL
  list(smooth = smooth, id = add_margin(margins, margin), map = margin$map)
}

construct_basis <- function(spec, rows, knots) {
  name <- basis_name(spec)
  native <- native_bases()[[name]]
  if (is.null(native)) {
    check_basis_exists(spec)
  }
  if (!is.null(native) && !isTRUE(native$takes_factors)) {
    for (variable in spec$term) {
      check_smoothable(frame_column(rows, variable), knots[[variable]], variable, spec$label)
    }
  }
  if (spec$dim > 1 && !is.null(native) && !isTRUE(native$multivariate)) {
    abort("term", "The basis `bs = \"%s\"` in `%s` takes one variable.", name, spec$label)
  }
  if (!isTRUE(native$takes_factors)) {
    label <- if (!isTRUE(native$by_range)) spec$label
    rows <- basis_rows(rows, spec$term, label, construction_bytes(spec, native))
  }
  (native$construct %||% construct_foreign)(spec, rows, knots)
}

# The memory that constructing a basis takes, for each row.
construction_bytes <- function(spec, native) {
  if (is.null(native) || basis_name(spec) == "ad") {
    return(32 * basis_size(spec, 10))
  }
  if (spec$dim == 1) sorting_bytes else 48 + 32 * spec$dim
}

start_basis <- function(spec, rows, knots, margins) {
  if (basis_name(spec) == "re" && spec$dim > 1) {
    abort("unsupported", "A margin of `%s` is a random effect of several variables.", spec$label)
  }
  basis <- register_basis(construct_basis(spec, rows, knots), rows, margins)
  c(basis, list(finish = native_bases()[[basis_name(spec)]]$finish))
}

finish_basis <- function(basis, engine) {
  if (is.null(basis$finish)) basis else basis$finish(basis, engine)
}

check_smoothable <- function(x, knots, name, label) {
  if (!is.numeric(x)) {
    abort(
      "term",
      "`%s` needs `%s` to be numeric, but it is %s.",
      label,
      name,
      if (is.factor(x)) "a factor or character" else typeof(x)
    )
  }
  if (!is.null(knots) && !is.numeric(knots)) {
    abort("argument", "The `knots` for `%s` must be numbers.", name)
  }
}
