/* The one dense matrix product behind cross-products, leverages and radial bases. */
#ifndef FG_TILE_MULTIPLY_H
#define FG_TILE_MULTIPLY_H

#include <stddef.h>

#include "vector.h"

/* PANEL rows by up to three vectors of sums fill three quarters of the vector registers. */
enum { PANEL = FG_LANES == 8 ? 8 : 4 };

/* c[i][j] += the sum over k < depth of a[i * a_row + k * a_depth] b[k][j], for i < PANEL. */
typedef struct {
  const double *a;
  size_t a_row, a_depth;
  const double *b;
  size_t ldb;
  double *c;
  size_t ldc;
  int depth;
} panel;

typedef fg_real panel_sums[PANEL][3];

FG_ROW void clear_sums(panel_sums sums) {
  FG_UNROLL
  for (int i = 0; i < PANEL; i++) {
    FG_UNROLL
    for (int v = 0; v < 3; v++) sums[i][v] = fg_splat(0);
  }
}

/* The terms from <= k < to, for the first `rows` and for `vectors` from `column`. */
FG_ROW void add_products(const panel *m, int from, int to, int column, int rows, int vectors,
                         panel_sums sums) {
  const double *a = m->a + from * m->a_depth;
  const double *b = m->b + from * m->ldb + column;
  for (int k = from; k < to; k++, a += m->a_depth, b += m->ldb) {
    fg_real right[3];
    FG_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++) right[v] = fg_load(b + v * FG_LANES);
    FG_UNROLL
    for (int i = 0; i < rows; i++) {
      const fg_real left = fg_splat(a[i * m->a_row]);
      FG_UNROLL
      for (int v = 0; v < vectors; v++) sums[i][v] += left * right[v];
    }
  }
}

FG_ROW void multiply_registers(const panel *m, int column, int rows, int vectors) {
  panel_sums sums;
  clear_sums(sums);
  add_products(m, 0, m->depth, column, rows, vectors, sums);
  FG_UNROLL
  for (int i = 0; i < rows; i++) {
    FG_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++) {
      double *to = m->c + column + i * m->ldc + v * FG_LANES;
      fg_store(to, fg_load(to) + sums[i][v]);
    }
  }
}

FG_LONG_ROW void multiply_apart(const panel *m, int column) {
  multiply_registers(m, column, PANEL, 3);
}

/* With only 16 vector registers this needs them all, and inlined it would lose one to its caller.
 */
FG_ROW void multiply_widest(const panel *m, int column) {
  if (FG_LANES < 8) multiply_apart(m, column);
  if (FG_LANES == 8) multiply_registers(m, column, PANEL, 3);
}

/* Over columns [from, to), which are whole vectors. */
FG_ROW void multiply_panel(const panel *m, int from, int to) {
  while (from < to) {
    const int left = (to - from) / FG_LANES;
    /* Two and two beat three and one. */
    const int vectors = left == 4 || left == 2 ? 2 : (left == 1 ? 1 : 3);
    if (vectors == 3) multiply_widest(m, from);
    if (vectors == 2) multiply_registers(m, from, PANEL, 2);
    if (vectors == 1) multiply_registers(m, from, PANEL, 1);
    from += vectors * FG_LANES;
  }
}

static inline double dot(size_t n, const double *x, const double *y) {
  const size_t step = 4 * (size_t)FG_LANES;
  fg_real sums[4] = {{0}};
  size_t i = 0;
  for (; i + step <= n; i += step) {
    FG_UNROLL
    for (size_t v = 0; v < 4; v++) {
      sums[v] += fg_load(x + i + v * FG_LANES) * fg_load(y + i + v * FG_LANES);
    }
  }
  double sum = fg_lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; i < n; i++) sum += x[i] * y[i];
  return sum;
}

/* The loops over packed rows end with a vector that steps back to fit, so they need this many. */
FG_ROW int fills_a_vector(size_t length) { return length >= FG_LANES; }

/* Sets `out` to the sum of `count` packed rows of length n, times weights that are `step` apart. */
FG_ROW void mix_rows(const double *a, size_t n, const double *weights, size_t count, size_t step,
                     double *restrict out) {
  for (size_t j = 0; !fills_a_vector(n) && j < n; j++) {
    out[j] = 0;
    for (size_t k = 0; k < count; k++) out[j] += weights[k * step] * a[k * n + j];
  }
  for (size_t j = 0; fills_a_vector(n) && j < n; j += FG_LANES) {
    const size_t at = j + FG_LANES < n ? j : n - FG_LANES;
    fg_real sum = weights[0] * fg_load(a + at);
    for (size_t k = 1; k < count; k++) sum += weights[k * step] * fg_load(a + k * n + at);
    fg_store(out + at, sum);
  }
}

#endif
