/* A row Hessian's inner loops, compiled for each instruction set by hessian_*.c. A lane is a row.
   Memory is read once, in order: a panel's second use finds it in the cache. */
#ifndef FG_HESSIAN_PANELS_H
#define FG_HESSIAN_PANELS_H

#include "hessian.h"
#include "vector.h"

enum { VECTORS = FG_PANEL / FG_LANES, LINE = 8, AHEAD = 512 };

/* One value for each row of a panel. */
typedef struct {
  fg_real part[VECTORS];
} strip;

FG_ROW strip load_field(const double *field) {
  strip x;
  FG_UNROLL
  for (int i = 0; i < VECTORS; i++) x.part[i] = fg_load(field + i * FG_LANES);
  return x;
}

/* Loads a field, and asks for the next `lines` cache lines at `ahead`. */
FG_ROW strip stream_field(const double *field, const double **ahead, int lines) {
  for (int i = 0; i < lines; i++, *ahead += LINE) __builtin_prefetch(*ahead);
  return load_field(field);
}

FG_ROW void add_scaled(strip *sum, strip x, double factor) {
  FG_UNROLL
  for (int i = 0; i < VECTORS; i++) sum->part[i] += x.part[i] * factor;
}

FG_ROW void add_product(strip *sum, strip x, strip y) {
  FG_UNROLL
  for (int i = 0; i < VECTORS; i++) sum->part[i] += x.part[i] * y.part[i];
}

FG_ROW void add_dot(fg_real *sum, strip x, strip y) {
  fg_real total = *sum;
  FG_UNROLL
  for (int i = 0; i < VECTORS; i++) total += x.part[i] * y.part[i];
  *sum = total;
}

/* u = P_i v and t = H_i u in their first m coordinates; then sums += P_i' H_i u, less the corner.
 */
FG_ROW void multiply_panel(const fg_row_hessian *h, const double *panel, const double *v, strip *u,
                           strip *t, fg_real *sums) {
  const strip zero = {0};
  const double *field = panel;
  /* A field is two lines, and a design's is used twice: so memory is kept busy throughout. */
  const double *ahead = panel + AHEAD + FG_PANEL * (int64_t)fg_design_columns(h) / 2;
  for (int k = 0; k < h->m; k++) {
    strip sum = zero;
    for (int j = h->starts[k]; j < h->starts[k + 1]; j++, field += FG_PANEL)
      add_scaled(&sum, stream_field(field, &ahead, 1), v[j]);
    u[k] = sum;
    t[k] = zero;
  }
  for (int k = 0; k < h->m; k++) {
    const strip own = u[k];
    strip sum = t[k];
    for (int l = k; l < h->m; l++, field += FG_PANEL) {
      const strip entry = stream_field(field, &ahead, 2);
      add_product(&sum, entry, u[l]);
      if (l > k) add_product(t + l, entry, own);
    }
    for (int j = fg_design_columns(h); j < h->p; j++, field += FG_PANEL) {
      const strip entry = stream_field(field, &ahead, 2);
      add_scaled(&sum, entry, v[j]);
      add_dot(sums + j, entry, own);
    }
    for (int64_t j = h->starts[k]; j < h->starts[k + 1]; j++)
      add_dot(sums + j, stream_field(panel + j * FG_PANEL, &ahead, 1), sum);
  }
}

static void multiply(const fg_row_hessian *h, int64_t first, int64_t last, const double *v,
                     double *scratch, double *out) {
  strip *u = (strip *)scratch;
  strip *t = u + h->m;
  fg_real *sums = (fg_real *)(t + h->m);
  for (int j = 0; j < h->p; j++) sums[j] = fg_splat(0);
  for (int64_t i = first; i < last; i++)
    multiply_panel(h, h->panels + i * fg_panel_size(h), v, u, t, sums);
  for (int j = 0; j < h->p; j++) out[j] = fg_lane_sum(sums[j]);
}

static double dot(int n, const double *x, const double *y) {
  const double *ahead = x + AHEAD;
  strip sum = {0};
  int j = 0;
  for (; j + FG_PANEL <= n; j += FG_PANEL)
    add_product(&sum, stream_field(x + j, &ahead, 2), load_field(y + j));
  double total = 0;
  FG_UNROLL
  for (int i = 0; i < VECTORS; i++) total += fg_lane_sum(sum.part[i]);
  for (; j < n; j++) total += x[j] * y[j];
  return total;
}

#endif
