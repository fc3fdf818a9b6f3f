/* How far a Cholesky factor moves when the parameters of its matrix are uncertain.

   With H = R'R, W = R^-1 and a rate of change L_j of H, R moves by F_j R, where F_j is the upper
   triangle of W'L_j W with half its diagonal. The result is T = sum_jk V_jk F_j F_k'.

   Taken as it stands, that costs p^3 for each parameter. But for diagonal rates d_j and a <= c,
   T_ac = w_a'(K o C_c) w_c, with K = sum_jk V_jk d_j d_k' and C_c the sum of w_b w_b' over the
   columns b of W past c. So the columns are taken in panels, from the last: the formula above
   serves within a panel, this one for all that lies beyond it, and the cost is p^3 in all. */
#include "factor_spread.h"

#include <string.h>

#include "tiles.h"

enum { PANEL = 128 };

typedef struct {
  const fg_factor_rates *in;
  int *first, *end;       /* the rows that each rate reaches */
  double *own, *mixed;    /* the panel's F_j, and sum_k V_jk F_k */
  double *pulled;         /* p by the panel */
  double *total;          /* p by the panel: W' times this gives the panel's columns of T */
  double *weights;        /* K, in its lower triangle */
  double *beyond, *inner; /* C, in its lower triangle, and K o C */
} spread;

/* `pulled` = L_j x, in the rows that L_j reaches. x has `width` columns, p apart. */
static void apply_rate(const spread *s, size_t j, const double *x, size_t width, double *pulled) {
  const size_t p = s->in->p;
  const int first = s->first[j];
  const int rows = s->end[j] - first;
  if (s->in->dense) {
    fg_gemm("NN", rows, (int)width, rows, 1, s->in->rates + j * p * p + first * (p + 1), (int)p,
            x + first, (int)p, 0, pulled + first, (int)p);
    return;
  }
  for (size_t c = 0; c < width; c++) {
    for (int i = first; i < s->end[j]; i++)
      pulled[i + c * p] = s->in->rates[i + j * p] * x[i + c * p];
  }
}

/* Sets `own` and `mixed`, for the panel `w`. */
static void panel_changes(const spread *s, const double *w, int width) {
  const int p = s->in->p;
  const int count = s->in->count;
  const size_t entries = (size_t)width * width;
  for (size_t j = 0; j < (size_t)count; j++) {
    double *own = s->own + j * entries;
    apply_rate(s, j, w, width, s->pulled);
    fg_gemm("TN", width, width, s->end[j] - s->first[j], 1, w + s->first[j], p,
            s->pulled + s->first[j], p, 0, own, width);
    fg_clear_lower(width, own);
    for (size_t c = 0; c < (size_t)width; c++) own[c * (width + 1)] /= 2;
  }
  fg_gemm("NN", (int)entries, count, count, 1, s->own, (int)entries, s->in->covariance, count, 0,
          s->mixed, (int)entries);
}

/* `total` = (K o C) w, in the first `height` rows. */
static void pull_from_beyond(const spread *s, const double *w, int width, int height) {
  const size_t p = s->in->p;
  FG_PARALLEL_FOR(fg_sweep_threads(height), schedule(dynamic, 16))
  for (size_t j = 0; j < (size_t)height; j++) {
    for (size_t i = j; i < (size_t)height; i++)
      s->inner[i + j * height] = s->weights[i + j * p] * s->beyond[i + j * p];
  }
  fg_mirror(height, s->inner, 0);
  fg_gemm("NN", height, width, height, 1, s->inner, height, w, (int)p, 0, s->total, (int)p);
}

/* Adds what the panel's own columns b give to the rows of T above it. */
static void pull_from_within(const spread *s, const double *w, int width) {
  const int p = s->in->p;
  for (size_t j = 0; j < (size_t)s->in->count; j++) {
    apply_rate(s, j, w, width, s->pulled);
    fg_gemm("NT", s->end[j] - s->first[j], width, width, 1, s->pulled + s->first[j], p,
            s->mixed + j * width * width, width, 1, s->total + s->first[j], p);
  }
}

static void find_reaches(const spread *s) {
  const size_t p = s->in->p;
  for (size_t j = 0; j < (size_t)s->in->count; j++) {
    const double *diagonal = s->in->rates + j * (s->in->dense ? p * p : p);
    const size_t step = s->in->dense ? p + 1 : 1;
    s->first[j] = fg_lead(diagonal, 1, 1, step, (int)p);
    s->end[j] = s->first[j] < (int)p ? fg_reach(diagonal, 1, 1, step, (int)p) : (int)p;
  }
}

fg_status fg_factor_spread(const fg_factor_rates *in, fg_context *context, fg_arena *arena,
                           double *out) {
  const int p = in->p;
  const size_t size = p;
  const fg_cuts cuts = fg_cut(p, in->dense ? p : PANEL);
  const size_t step = cuts.count > 1 ? cuts.step : p;
  const size_t far = cuts.count > 1 ? size * size : 0;
  const spread s = {in,
                    fg_take(arena, in->count, sizeof(int)),
                    fg_take(arena, in->count, sizeof(int)),
                    fg_take_dirty(arena, step * step * in->count, sizeof(double)),
                    fg_take_dirty(arena, step * step * in->count, sizeof(double)),
                    fg_take_dirty(arena, size * (step + in->count), sizeof(double)),
                    fg_doubles(arena, far ? size * step : 0),
                    fg_take_dirty(arena, far, sizeof(double)),
                    fg_doubles(arena, far),
                    fg_take_dirty(arena, far, sizeof(double))};
  FG_TRY(fg_arena_status(arena));
  find_reaches(&s);
  if (far) {
    fg_gemm("NN", p, in->count, in->count, 1, in->rates, p, in->covariance, in->count, 0, s.pulled,
            p);
    fg_gemm_lower("NT", p, in->count, s.pulled, p, in->rates, p, s.weights, p);
  }
  for (int panel = cuts.count - 1; panel >= 0; panel--) {
    FG_TRY(fg_poll(context));
    const int left = panel * cuts.step;
    const int width = fg_span_of(cuts, panel);
    const int last = panel == cuts.count - 1;
    const double *w = in->whitening + left * size;
    double *columns = out + left * size;
    double *corner = columns + left;
    /* W is triangular by blocks, so the earlier panels need ever fewer rows. */
    const int height = fg_reach(in->whitening, left + width, size, 1, p);
    panel_changes(&s, w, width);
    if (!last) {
      pull_from_beyond(&s, w, width, height);
      fg_gemm("TN", width, width, height, 1, w, p, s.total, p, 0, corner, p);
    }
    fg_product_lower(
        &(fg_product){"NT", width * in->count, 1, !last, s.own, s.mixed, corner, width, width, p},
        width);
    for (size_t c = 1; c < (size_t)width; c++) {
      for (size_t a = 0; a < c; a++) corner[a + c * size] = corner[c + a * size];
    }
    if (panel == 0) break;
    pull_from_within(&s, w, width);
    fg_gemm("TN", left, width, height, 1, in->whitening, p, s.total, p, 0, columns, p);
    fg_product_lower(&(fg_product){"NT", width, 1, 1, w, w, s.beyond, p, p, p}, height);
  }
  fg_mirror(p, out, 1);
  return FG_OK;
}
