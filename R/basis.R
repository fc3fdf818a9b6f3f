# The bases that the engine evaluates itself, by their `bs` or by the class of mgcv's smooth object.
# Each has
#   construct(spec, rows, knots)  that object, from summaries of the rows
#   margin(smooth, rows)          the engine's margin, with the `map` from its columns to mgcv's
#   finish(basis, engine)         optionally, whatever needs a pass over the margin
#   multivariate                  TRUE if it takes several variables
#   takes_factors                 TRUE if its variables need not be numbers
#   by_range                      TRUE if it reads only their range, which shards give exactly
native_basis <- function(name) {
  radial <- function(construct, margin, finish = NULL) {
    list(construct = construct, margin = margin, finish = finish, multivariate = TRUE)
  }
  switch(
    name,
    tp = ,
    tprs.smooth = radial(construct_thin_plate, thin_plate_margin, scale_thin_plate),
    ts = ,
    ts.smooth = radial(construct_shrunk_thin_plate, thin_plate_margin, shrink_thin_plate),
    ds = ,
    duchon.spline = radial(construct_duchon, duchon_margin),
    gp = ,
    gp.smooth = radial(construct_gaussian_process, gaussian_process_margin),
    sos = ,
    sos.smooth = radial(construct_sos, sos_margin, scale_sos),
    sphere = ,
    sphere.smooth = radial(construct_sphere, sphere_margin),
    cr = ,
    cr.smooth = ,
    cs = ,
    cs.smooth = list(construct = construct_cubic, margin = cubic_margin),
    cc = ,
    cyclic.smooth = list(construct = construct_cyclic, margin = cubic_margin),
    ps = ,
    pspline.smooth = ,
    bs = ,
    Bspline.smooth = list(
      construct = construct_p_spline,
      margin = p_spline_margin,
      by_range = TRUE
    ),
    cp = ,
    cpspline.smooth = list(
      construct = construct_p_spline,
      margin = cyclic_p_spline_margin,
      by_range = TRUE
    ),
    ad = list(construct = construct_adaptive, multivariate = TRUE),
    re = ,
    random.effect = list(
      construct = construct_random,
      margin = random_margin,
      multivariate = TRUE,
      takes_factors = TRUE
    ),
    mrf = ,
    mrf.smooth = list(construct = construct_field, margin = field_margin, takes_factors = TRUE)
  )
}

basis_name <- function(spec) sub(".smooth.spec", "", class(spec)[1], fixed = TRUE)

# A subclass may evaluate differently from its parent, so only the class itself counts.
basis_of <- function(smooth) native_basis(class(smooth)[1]) %||% list(margin = foreign_margin)

# A basis is its `smooth`, the `id` of its margin and the `map` from that margin's columns.
register_basis <- function(smooth, rows, margins) {
  margin <- basis_of(smooth)$margin(smooth, rows)
  smooth$X <- NULL
  list(smooth = smooth, id = add_margin(margins, margin), map = margin$map)
}

construct_basis <- function(spec, rows, knots) {
  name <- basis_name(spec)
  native <- native_basis(name)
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
  c(basis, list(finish = native_basis(basis_name(spec))$finish))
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
