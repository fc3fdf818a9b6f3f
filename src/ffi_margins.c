/* Reads R's description of the margins. */
#include <string.h>

#include "basis/radial.h"
#include "cpu/layout.h"
#include "cpu/threads.h"
#include "ffi.h"

enum { FEW_ROWS = 4000 };

static void read_inputs(SEXP from, R_xlen_t n, fg_arena *arena, fg_margin *margin) {
  SEXP x = ffi_field(from, "x");
  margin->n_inputs = Rf_length(x);
  const double **columns = fg_take(arena, margin->n_inputs, sizeof *columns);
  ffi_require_memory(columns != NULL);
  for (int j = 0; columns && j < margin->n_inputs; j++)
    columns[j] = ffi_doubles(VECTOR_ELT(x, j), n);
  margin->x = columns;
  margin->shift = ffi_doubles(ffi_field(from, "shift"), margin->n_inputs);
}

/* Vector kernels read a little past the last knot. */
static void pad_zonal_knots(fg_arena *arena, fg_margin *margin) {
  const size_t count = 3 * (size_t)margin->n_knots;
  ffi_require(margin->n_inputs == 3 && margin->width == margin->n_knots + 1 &&
                  margin->radial.shape >= FG_SOBOLEV,
              "A zonal margin is malformed.");
  double *knots = fg_doubles(arena, count + FG_WIDEST);
  ffi_require_memory(knots != NULL);
  if (knots) margin->knots = memcpy(knots, margin->knots, sizeof(double) * count);
}

/* A spline that is a radial basis comes as weights on its knots, far fewer numbers than its table.
 */
typedef struct {
  fg_knot_kernel kernel;
  const double *weights;
  int terms;
  double *table; /* NULL if the margin has none to be filled */
} table_recipe;

static table_recipe read_recipe(SEXP from, fg_arena *arena, fg_margin *margin) {
  SEXP radial = ffi_field(from, "radial");
  SEXP coef = ffi_field(from, "coef");
  fg_knot_kernel kernel = {.basis = *margin, .constant = ffi_number(radial, "constant")};
  kernel.basis.radial = ffi_radial_function(radial);
  const int terms = Rf_nrows(coef) - margin->n_knots;
  const double *weights = ffi_doubles(coef, (R_xlen_t)Rf_nrows(coef) * margin->width);
  ffi_require(fg_has_pieces(&kernel.basis.radial) && margin->degree > 0 &&
                  margin->degree <= FG_MAX_DEGREE && terms >= 0 && terms <= margin->degree + 1,
              "There is no such table.");
  double *table = fg_doubles(arena, fg_coef_rows(margin) * margin->width);
  ffi_require_memory(table != NULL);
  margin->coef = table;
  return (table_recipe){kernel, weights, terms, table};
}

static void read_table(SEXP from, fg_arena *arena, fg_margin *margin, table_recipe *recipe) {
  SEXP knots = ffi_field(from, "knots");
  margin->knots = ffi_doubles(knots, -1);
  margin->n_knots = Rf_nrows(knots);
  ffi_require(margin->n_knots > 0 && Rf_ncols(knots) == margin->n_inputs &&
                  margin->n_inputs <= FG_MAX_MARGINS,
              "The knots do not match the inputs.");
  if (margin->kind == FG_SPLINE) {
    ffi_require(margin->n_knots < FG_MAX_CELLS, "There are too many knots.");
    margin->degree = (int)ffi_number(from, "degree");
    margin->cyclic = (int)ffi_number(from, "cyclic");
    margin->first = ffi_ints(ffi_field(from, "first"), margin->n_knots + 1);
    ffi_require_range(margin->first, margin->n_knots + 1, 0, margin->columns - margin->width);
    if (ffi_field(from, "radial") != R_NilValue) {
      *recipe = read_recipe(from, arena, margin);
      return;
    }
  } else {
    margin->radial = ffi_radial_function(ffi_field(from, "radial"));
    ffi_require(margin->radial.shape < FG_SOBOLEV || margin->n_inputs == 3,
                "A kernel on the sphere needs unit vectors.");
    margin->radial.table = fg_aligned_table(&margin->radial, arena);
    ffi_require_memory(!arena->failed);
    if (margin->kind == FG_ZONAL) {
      pad_zonal_knots(arena, margin);
      return;
    }
    SEXP powers = ffi_field(from, "powers");
    margin->n_monomials = Rf_nrows(powers);
    margin->powers = ffi_ints(powers, (R_xlen_t)margin->n_monomials * margin->n_inputs);
  }
  margin->coef = ffi_doubles(ffi_field(from, "coef"), fg_coef_rows(margin) * margin->width);
}

fg_radial_function ffi_radial_function(SEXP from) {
  static const char *const shapes[] = {"polyharmonic", "damped", "truncated", "exponential",
                                       "sobolev",      "pseudo", "table"};
  fg_radial_function f = {.shape = ffi_position(ffi_string(ffi_field(from, "shape")), shapes, 7),
                          .degree = (int)ffi_number(from, "degree"),
                          .rate = ffi_number(from, "rate"),
                          .power = ffi_number(from, "power")};
  memcpy(f.cubic, ffi_doubles(ffi_field(from, "cubic"), 4), sizeof f.cubic);
  ffi_require(f.shape != FG_PSEUDO || (f.degree >= 1 && f.degree <= 4), "There is no such kernel.");
  if (f.shape == FG_FOLDED_TABLE) {
    SEXP table = ffi_field(from, "table");
    f.cells = Rf_length(table) / (2 * FG_CELL_TERMS);
    f.table = ffi_doubles(table, (R_xlen_t)f.cells * 2 * FG_CELL_TERMS);
    ffi_require(f.cells > 1, "A table has no cells.");
  }
  return f;
}

static fg_margin read_margin(SEXP from, R_xlen_t n, fg_arena *arena, table_recipe *recipe) {
  static const char *const kinds[] = {"stored", "factor", "spline", "radial", "zonal"};
  fg_margin margin = {.kind = ffi_position(ffi_string(ffi_field(from, "kind")), kinds, 5),
                      .columns = (int)ffi_number(from, "columns"),
                      .width = (int)ffi_number(from, "width")};
  ffi_require(margin.width > 0 && margin.width <= margin.columns, "A margin has no columns.");
  if (margin.kind == FG_FACTOR) {
    margin.level = ffi_ints(ffi_field(from, "level"), n);
    ffi_require_range(margin.level, n, 1, margin.columns);
    return margin;
  }
  read_inputs(from, n, arena, &margin);
  if (margin.kind == FG_STORED) {
    margin.scale = ffi_doubles(ffi_field(from, "scale"), margin.n_inputs);
  } else {
    read_table(from, arena, &margin, recipe);
  }
  return margin;
}

const fg_margin *ffi_margins(SEXP list, R_xlen_t n, int threads, fg_arena *arena) {
  const int count = Rf_length(list);
  fg_margin *margins = fg_take(arena, count, sizeof *margins);
  table_recipe *recipes = fg_take(arena, count, sizeof *recipes);
  ffi_require_memory(margins && recipes);
  if (!margins || !recipes) return NULL;
  int tables = 0;
  for (int m = 0; m < count; m++) {
    margins[m] = read_margin(VECTOR_ELT(list, m), n, arena, &recipes[tables]);
    tables += recipes[tables].table != NULL;
  }
  /* The tables alone are not worth waking threads for. */
  FG_PARALLEL_FOR(fg_threads_for(threads, n < FEW_ROWS ? 1 : tables), schedule(dynamic))
  for (int t = 0; t < tables; t++)
    fg_kernel_table(&recipes[t].kernel, recipes[t].weights, recipes[t].terms, recipes[t].table);
  return margins;
}
