/* Evaluates margins on a tile's rows. Each writes `padded` values per row, `ld` apart, with zeros
   after the margin's own. */
#ifndef FG_TILE_MARGINS_H
#define FG_TILE_MARGINS_H

#include <string.h>

#include "kernels.h"
#include "tile_patches.h"

/* The shared headers use what vector.h defines. */
#include "margins.h"

static void stored_rows(const fg_cpu_margin *margin, const fg_tile *tile, double *out, size_t ld) {
  const fg_margin *basis = &margin->basis;
  const int constant = basis->width - basis->n_inputs;
  for (int r = 0; r < tile->count; r++) {
    FG_QUAD(out + r * ld + margin->padded - 4) = (fg_quad){0};
    if (constant) out[r * ld] = 1;
  }
  for (int j = 0; j < basis->n_inputs; j++) {
    const double *x = basis->x[j];
    const double shift = basis->shift[j];
    const double scale = basis->scale[j];
    for (int r = 0; r < tile->count; r++)
      out[r * ld + constant + j] = (x[tile->row[r]] - shift) * scale;
  }
}

static void factor_rows(const fg_margin *basis, const fg_tile *tile, double *out, size_t ld,
                        int *first) {
  const int count = tile->count;
  for (int r = 0; r < count; r++) {
    FG_QUAD(out + r * ld) = (fg_quad){1, 0, 0, 0};
    first[r] = basis->level[tile->row[r]] - 1;
  }
}

/* A tile reads a short stretch of many columns, which is more streams than the processor follows.
 */
FG_ROW void prefetch_next_tile(const fg_tile *tile, const void *column, size_t size) {
  const uintptr_t next = (uintptr_t)column + (tile->row[0] + FG_TILE) * size;
  for (size_t i = 0; i < FG_TILE * size; i += 64) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the column's end. */
    __builtin_prefetch((const void *)(next + i), 0, 2);
  }
}

/* Finds every row's cell before any is used, so that the scattered loads overlap. A degree of 0
   needs no `h`. */
static void locate_rows(const fg_cpu_margin *margin, const fg_tile *tile, int *restrict cells,
                        double *restrict h) {
  const fg_margin *basis = &margin->basis;
  const double *x = basis->x[0];
  const double shift = basis->shift[0];
  const double *origins = margin->origins;
  const uint16_t *kept = margin->cells;
  const int count = tile->count;
  prefetch_next_tile(tile, kept, sizeof(uint16_t));
  if (basis->degree == 0) {
    for (int r = 0; r < count; r++) cells[r] = kept[tile->row[r]];
    return;
  }
  prefetch_next_tile(tile, x, sizeof(double));
  if (basis->cyclic) {
    for (int r = 0; r < count; r++) {
      cells[r] = kept[tile->row[r]];
      h[r] = fg_spline_input(basis, tile->row[r]) - origins[cells[r]];
    }
    return;
  }
  for (int r = 0; r < count; r++) {
    const size_t cell = kept[tile->row[r]];
    cells[r] = (int)cell;
    h[r] = x[tile->row[r]] - shift - origins[cell];
  }
}

FG_ROW void polynomial_rows(const fg_cpu_margin *margin, const fg_tile *tile, double *out,
                            size_t ld, int *first, int degree, size_t padded) {
  const double *table = margin->basis.coef;
  const int count = tile->count;
  int cells[FG_TILE];
  double offsets[FG_TILE];
  locate_rows(margin, tile, cells, offsets);
  if (margin->basis.width < margin->basis.columns) {
    for (int r = 0; r < count; r++) first[r] = margin->basis.first[cells[r]];
  }
  for (int r = 0; r < count; r++, out += ld) {
    const double h = degree > 0 ? offsets[r] : 0;
    const double *coef = table + (size_t)cells[r] * (degree + 1) * padded;
    size_t j = 0;
    for (; FG_LANES > 4 && j + FG_LANES <= padded; j += FG_LANES) {
      fg_real sum = fg_load(coef + degree * padded + j);
      FG_UNROLL
      for (int k = degree - 1; k >= 0; k--) sum = sum * h + fg_load(coef + k * padded + j);
      fg_store(out + j, sum);
    }
    for (; j < padded; j += 4) {
      fg_quad sum = FG_QUAD(coef + degree * padded + j);
      FG_UNROLL
      for (int k = degree - 1; k >= 0; k--) sum = sum * h + FG_QUAD(coef + k * padded + j);
      FG_QUAD(out + j) = sum;
    }
  }
}

/* The weights of the four rows of a natural spline's table that belong to each row's cell. */
static void weigh_ends(const fg_cpu_margin *margin, const fg_tile *tile, int *restrict cells,
                       double (*restrict weights)[FG_TILE]) {
  const double *x = margin->basis.x[0];
  const double shift = margin->basis.shift[0];
  const double *ends = margin->ends;
  const uint16_t *kept = margin->cells;
  const int count = tile->count;
  double *offsets = weights[0];
  double *widths = weights[1];
  prefetch_next_tile(tile, kept, sizeof(uint16_t));
  prefetch_next_tile(tile, x, sizeof(double));
  for (int r = 0; r < count; r++) {
    const size_t cell = kept[tile->row[r]];
    cells[r] = (int)cell;
    offsets[r] = x[tile->row[r]] - shift - ends[cell];
    widths[r] = ends[cell + 1] - ends[cell];
  }
  for (int r = count; r % FG_LANES; r++) offsets[r] = widths[r] = 1;
  for (int r = 0; r < count; r += FG_LANES) {
    const fg_real h = fg_load(offsets + r);
    const fg_real width = fg_load(widths + r);
    const fg_real t = h / width;
    /* Far beyond the knots it would overflow, where the second derivatives are zero anyway. */
    const fg_real sag = fg_select(h * (width - h) > 0.0, h * (width - h), fg_splat(0));
    fg_store(weights[0] + r, 1 - t);
    fg_store(weights[1] + r, sag * (2 - t));
    fg_store(weights[2] + r, t);
    fg_store(weights[3] + r, sag * (1 + t));
  }
}

FG_ROW void natural_rows(const fg_cpu_margin *margin, const fg_tile *tile, double *out, size_t ld,
                         size_t padded) {
  const double *table = margin->basis.coef;
  const int count = tile->count;
  int cells[FG_TILE];
  double weights[4][FG_TILE];
  weigh_ends(margin, tile, cells, weights);
  for (int r = 0; r < count; r++, out += ld) {
    const double *coef = table + (size_t)cells[r] * 2 * padded;
    size_t j = 0;
    for (; FG_LANES > 4 && j + FG_LANES <= padded; j += FG_LANES) {
      fg_real sum = weights[0][r] * fg_load(coef + j);
      FG_UNROLL
      for (size_t k = 1; k < 4; k++) sum += weights[k][r] * fg_load(coef + k * padded + j);
      fg_store(out + j, sum);
    }
    for (; j < padded; j += 4) {
      fg_quad sum = weights[0][r] * FG_QUAD(coef + j);
      FG_UNROLL
      for (size_t k = 1; k < 4; k++) sum += weights[k][r] * FG_QUAD(coef + k * padded + j);
      FG_QUAD(out + j) = sum;
    }
  }
}

/* All but the `straight` columns, in `pitch` values. */
static void curved_rows(const fg_cpu_margin *margin, const fg_tile *tile, double *out, size_t ld,
                        int *first) {
  if (margin->ends && margin->pitch == 8) { /* the default thin-plate size */
    natural_rows(margin, tile, out, ld, 8);
  } else if (margin->ends) {
    natural_rows(margin, tile, out, ld, margin->pitch);
  } else if (margin->basis.degree == 0) {
    polynomial_rows(margin, tile, out, ld, first, 0, margin->pitch);
  } else if (margin->basis.degree == 3 && margin->pitch == 4) {
    polynomial_rows(margin, tile, out, ld, first, 3, 4);
  } else {
    polynomial_rows(margin, tile, out, ld, first, margin->basis.degree, margin->pitch);
  }
}

static void input_rows(const fg_margin *basis, const fg_tile *tile, double scale, double *out,
                       size_t ld) {
  const double *x = basis->x[0];
  const double shift = basis->shift[0];
  if (basis->degree == 0) prefetch_next_tile(tile, x, sizeof(double));
  for (int r = 0; r < tile->count; r++) out[r * ld] = (x[tile->row[r]] - shift) * scale;
}

static void spline_rows(const fg_cpu_margin *margin, const fg_tile *tile, double *out, size_t ld,
                        int *first) {
  curved_rows(margin, tile, out, ld, first);
  if (!margin->straight) return;
  const int curved = fg_curved_width(margin);
  for (int r = 0; r < tile->count; r++) {
    if (margin->pitch < margin->padded) FG_QUAD(out + r * ld + margin->pitch) = (fg_quad){0};
    out[r * ld + curved] = margin->constant;
  }
  input_rows(&margin->basis, tile, margin->slope, out + curved + 1, ld);
}

/* To a vector of the n knots. */
FG_ROW fg_real squared_distances(const double *knots, size_t n, const double *point,
                                 int dimension) {
  fg_real r2 = fg_splat(0);
#pragma GCC unroll 3
  for (int j = 0; j < dimension; j++) {
    const fg_real gap = fg_load(knots + j * n) - point[j];
    r2 += gap * gap;
  }
  return r2;
}

FG_ROW void radial_against_centres(const fg_margin *basis, const double *point, double *out,
                                   int dimension, fg_radial_function f) {
  const size_t n = basis->n_knots;
  const double *knots = basis->knots;
  for (size_t k = 0; k < n; k += FG_LANES) {
    fg_store(out + k, fg_radial_value(f, squared_distances(knots + k, n, point, dimension)));
  }
}

/* In one loop the chain of dependent steps is too long for the processor to overlap. */
static void table_against_centres(const fg_margin *basis, const double *point, double *out) {
  const size_t n = basis->n_knots;
  const double *knots = basis->knots;
  const fg_radial_function f = basis->radial;
  const double at[3] = {point[0], point[1], point[2]};
  for (size_t k = 0; k < n; k += FG_LANES) {
    fg_store(out + k, fg_table_position(f.cells, squared_distances(knots + k, n, at, 3)));
  }
  for (size_t k = 0; k < n; k += FG_LANES)
    fg_store(out + k, fg_table_value(f.table, fg_load(out + k)));
}

/* The default functions in the plane and on the sphere get loops of their own, which have no
 * branches. */
static void radial(const fg_margin *basis, const double *point, double *out) {
  const fg_radial_function f = basis->radial;
  if (basis->n_inputs == 2 && f.shape == FG_POLYHARMONIC && f.degree == 2) {
    radial_against_centres(basis, point, out, 2,
                           (fg_radial_function){.shape = FG_POLYHARMONIC, .degree = 2});
  } else if (basis->n_inputs == 2 && f.shape == FG_DAMPED_CUBIC) {
    radial_against_centres(basis, point, out, 2, f);
  } else if (f.shape == FG_SOBOLEV) {
    radial_against_centres(basis, point, out, 3, (fg_radial_function){.shape = FG_SOBOLEV});
  } else if (f.shape == FG_FOLDED_TABLE) {
    table_against_centres(basis, point, out);
  } else {
    radial_against_centres(basis, point, out, basis->n_inputs, f);
  }
}

/* Returns up to PANEL rows from `top`, `pitch` apart. With a patch, `margin` has its near knots. */
static const double *radial_panel(const fg_cpu_margin *margin, const fg_patch *patch,
                                  const fg_tile *tile, int top) {
  const fg_margin *basis = &margin->basis;
  const int depth = basis->n_knots + basis->n_monomials;
  const size_t pitch = fg_round_up(depth, FG_WIDEST) + FG_WIDEST;
  double *sums = tile->radial + PANEL * pitch;
  double inputs[FG_MAX_MARGINS][PANEL];
  for (int r = 0; r < PANEL; r++) {
    const int64_t row = tile->row[top + r < tile->count ? top + r : top];
    for (int j = 0; j < basis->n_inputs; j++) inputs[j][r] = basis->x[j][row] - basis->shift[j];
  }
  for (int r = 0; r < PANEL && top + r < tile->count; r++) {
    double point[FG_MAX_MARGINS];
    double *kernel = tile->radial + r * pitch;
    for (int j = 0; j < basis->n_inputs; j++) point[j] = inputs[j][r];
    radial(basis, point, kernel);
    for (int k = 0; k < basis->n_monomials; k++)
      kernel[basis->n_knots + k] = fg_monomial(basis, tile->row[top + r], k);
  }
  memset(sums, 0, sizeof(double) * PANEL * margin->pitch);
  const panel product = {tile->radial, pitch,         1,    basis->coef, margin->pitch,
                         sums,         margin->pitch, depth};
  multiply_panel(&product, 0, margin->pitch);
  if (patch) add_series(patch, inputs[0], inputs[1], sums);
  return sums;
}

FG_ROW void copy_row(const fg_cpu_margin *margin, const double *from, double *to) {
  for (int j = 0; j < margin->padded; j += 4) FG_QUAD(to + j) = FG_QUAD(from + j);
}

static void radial_rows(const fg_cpu_margin *margin, const fg_tile *tile, double *out, size_t ld) {
  for (int top = 0; top < tile->count; top += PANEL) {
    const double *rows = radial_panel(margin, NULL, tile, top);
    for (int r = top; r < top + PANEL && r < tile->count; r++, rows += margin->pitch)
      copy_row(margin, rows, out + r * ld);
  }
}

static void zonal_rows(const fg_cpu_margin *margin, const fg_tile *tile, double *out, size_t ld) {
  const fg_margin *basis = &margin->basis;
  const int n = basis->n_knots;
  /* A row whose last vector would overhang its quads goes through spare room. */
  const int fits = fg_round_up(n, FG_LANES) <= margin->padded;
  for (int r = 0; r < tile->count; r++, out += ld) {
    const int64_t row = tile->row[r];
    const double point[3] = {basis->x[0][row], basis->x[1][row], basis->x[2][row]};
    radial(basis, point, fits ? out : tile->radial);
    if (!fits) memcpy(out, tile->radial, sizeof(double) * n);
    for (int j = n; j < margin->padded; j++) out[j] = j == n;
  }
}

static void kept_rows(const fg_cpu_margin *margin, const fg_tile *tile, double *out, size_t ld) {
  for (int r = 0; r < tile->count; r++)
    copy_row(margin, margin->values + tile->row[r] * margin->padded, out + r * ld);
}

/* `first` receives each row's first nonzero column. */
static void margin_rows(const fg_cpu_margin *margin, const fg_tile *tile, double *out, size_t ld,
                        int *first) {
  memset(first, 0, sizeof(int) * FG_TILE);
  switch (margin->basis.kind) {
  case FG_STORED: stored_rows(margin, tile, out, ld); break;
  case FG_FACTOR: factor_rows(&margin->basis, tile, out, ld, first); break;
  case FG_SPLINE: spline_rows(margin, tile, out, ld, first); break;
  case FG_RADIAL: (margin->values ? kept_rows : radial_rows)(margin, tile, out, ld); break;
  case FG_ZONAL: zonal_rows(margin, tile, out, ld); break;
  }
}

static void keep(const fg_cpu_margin *margin, const fg_patch *patch, fg_tile *tile,
                 double *values) {
  for (int top = 0; top < tile->count; top += PANEL) {
    const double *rows = radial_panel(patch ? &patch->near : margin, patch, tile, top);
    for (int r = top; r < top + PANEL && r < tile->count; r++, rows += margin->pitch)
      copy_row(margin, rows, values + tile->row[r] * margin->padded);
  }
}

/* Adds the absolute values of one vector of a margin's mapped columns to each row's total. */
static void add_mapped(const fg_cpu_margin *margin, const fg_tile *tile, const double *map,
                       size_t pitch, fg_real *totals) {
  int from = 0;
  int to = margin->basis.width;
  /* Wide margins mostly have diagonal maps, whose zeros are worth skipping. */
  if (to == margin->basis.columns) {
    while (from < to && !fg_any(fg_load(map + from * pitch) != 0.0)) from++;
    while (from < to && !fg_any(fg_load(map + (to - 1) * pitch) != 0.0)) to--;
  }
  for (int r = 0; r < tile->count; r++) {
    const double *values = tile->margins + (size_t)r * margin->padded;
    const double *own = map + tile->firsts[r] * pitch;
    fg_real sum = fg_splat(0);
    for (int k = from; k < to; k++) sum += values[k] * fg_load(own + k * pitch);
    totals[r] += fg_abs(sum);
  }
}

/* The absolute row sums of a Kronecker product are the products of its margins'. */
static double extent(const fg_layout *layout, fg_tile *tile, const double *const *maps,
                     const int *sizes) {
  const fg_block *block = layout->design->blocks;
  double norms[FG_TILE];
  for (int r = 0; r < FG_TILE; r++) norms[r] = 1;
  for (int m = 0; m < block->n_margins; m++) {
    const fg_cpu_margin *margin = &layout->margins[block->margins[m]];
    const size_t pitch = fg_round_up(sizes[m], FG_WIDEST);
    margin_rows(margin, tile, tile->margins, margin->padded, tile->firsts);
    fg_real totals[FG_TILE];
    memset(totals, 0, sizeof *totals * tile->count);
    for (int j = 0; j < sizes[m]; j += FG_LANES)
      add_mapped(margin, tile, maps[m] + j, pitch, totals);
    for (int r = 0; r < tile->count; r++) norms[r] *= fg_lane_sum(totals[r]);
  }
  double largest = 0;
  for (int r = 0; r < tile->count; r++) largest = norms[r] > largest ? norms[r] : largest;
  return largest;
}

#endif
