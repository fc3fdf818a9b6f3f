/* Products with a tile X: X b, X's, X'WX and x'Ax, on the arrays of layout.h. */
#ifndef FG_TILE_ALGEBRA_H
#define FG_TILE_ALGEBRA_H

#include "tile_build.h"

/* out[r] = the sum of row r's quad and of its dense part times `right`, whose rows are `ld` apart.
 */
FG_ROW void finish_rows(const fg_layout *layout, const fg_tile *tile, const double *right,
                        size_t ld, double *out) {
  const int width = layout->dense_width;
  const int count = tile->count;
  for (int r = 0; r < count; r++) {
    const double *x = tile->dense + (size_t)r * layout->ld;
    fg_real sum = fg_splat(0);
    for (int j = 0; j < width; j += FG_LANES) sum += fg_load(x + j) * fg_load(right + r * ld + j);
    const double *quad = tile->quads + 4 * (size_t)r;
    out[r] = fg_lane_sum(sum) + ((quad[0] + quad[2]) + (quad[1] + quad[3]));
  }
}

static void predict_tile(const fg_layout *layout, fg_tile *tile, const double *coef, double *eta) {
  const size_t count = tile->count;
  double *quads = tile->quads;
  memset(quads, 0, sizeof(double) * 4 * FG_TILE);
  for (int s = layout->first_sparse; s < layout->n_slots; s++) {
    const fg_slot *slot = &layout->slots[s];
    const double *own = coef + slot->in_vector;
    for (int run = slot->position; run < slot->position + slot->n_runs; run++) {
      const double *values = run_values(tile, run);
      const int *columns = run_columns(tile, run);
      for (size_t r = 0; r < count; r++) {
        FG_QUAD(quads + 4 * r) += FG_QUAD(values + 4 * r) * FG_QUAD(own + 4 * (size_t)columns[r]);
      }
    }
  }
  finish_rows(layout, tile, coef, 0, eta);
}

static void add_score(const fg_layout *layout, const fg_tile *tile, const double *s,
                      double *score) {
  const size_t count = tile->count;
  const size_t ld = layout->ld;
  for (int j = 0; j < layout->dense_width; j += FG_LANES) {
    fg_real sums[4] = {{0}};
    for (size_t r = 0; r < count; r += 4) {
      FG_UNROLL
      for (size_t i = 0; i < 4; i++) sums[i] += s[r + i] * fg_load(tile->dense + (r + i) * ld + j);
    }
    fg_store(score + j, fg_load(score + j) + ((sums[0] + sums[1]) + (sums[2] + sums[3])));
  }
  for (int b = layout->first_sparse; b < layout->n_slots; b++) {
    const fg_slot *slot = &layout->slots[b];
    double *own = score + slot->in_vector;
    for (int run = slot->position; run < slot->position + slot->n_runs; run++) {
      const double *values = run_values(tile, run);
      const int *columns = run_columns(tile, run);
      for (size_t r = 0; r < count; r++) {
        FG_QUAD(own + 4 * (size_t)columns[r]) += s[r] * FG_QUAD(values + 4 * r);
      }
    }
  }
}

/* Two runs and the cells where they meet. A Gram matrix adds a_i b_j to each cell; a leverage
   adds up cell times a_i b_j. `share` is 1/2 for a run with itself, as a cell counts twice. */
typedef struct {
  const double *a, *b;
  const int *a_columns, *b_columns;
  size_t span;
  double share;
} run_pair;

FG_ROW void meet_lanes(const run_pair *pair, fg_tile *tile, size_t a_lanes, size_t b_lanes,
                       int adding, const double *w, double *gram, const double *form) {
  const run_pair at = *pair;
  const size_t count = tile->count;
  double *quads = tile->quads;
  for (size_t r = 0; r < count; r++) {
    const size_t cell = (at.b_columns[r] * at.span + at.a_columns[r]) * b_lanes;
    const double *a = at.a + 4 * r;
    if (b_lanes == 1) {
      const double product = at.share * a[0] * at.b[4 * r];
      if (adding) gram[cell] += w[r] * product;
      if (!adding) quads[4 * r] += form[cell] * product;
    } else if (adding) {
      const fg_quad b = (at.share * w[r]) * FG_QUAD(at.b + 4 * r);
      FG_UNROLL
      for (size_t i = 0; i < a_lanes; i++) FG_QUAD(gram + cell + 4 * i) += a[i] * b;
    } else {
      fg_quad sum = a[0] * FG_QUAD(form + cell);
      FG_UNROLL
      for (size_t i = 1; i < a_lanes; i++) sum += a[i] * FG_QUAD(form + cell + 4 * i);
      FG_QUAD(quads + 4 * r) += at.share * sum * FG_QUAD(at.b + 4 * r);
    }
  }
}

FG_ROW void meet_dense(const fg_layout *layout, fg_tile *tile, int run, size_t lanes, int adding,
                       double *gram, const double *form) {
  const double *values = run_values(tile, run);
  const int *columns = run_columns(tile, run);
  const size_t pitch = layout->dense_padded;
  const size_t width = layout->dense_width;
  const size_t ld = layout->ld;
  const size_t count = tile->count;
  double *product = tile->product;
  for (size_t r = 0; r < count; r++, product += ld) {
    const size_t cell = columns[r] * pitch;
    fg_real a[4];
    FG_UNROLL
    for (size_t i = 0; i < lanes; i++) a[i] = fg_splat(values[4 * r + i]);
    for (size_t j = 0; j < width; j += FG_LANES) {
      fg_real row = fg_load(product + j);
      FG_UNROLL
      for (size_t i = 0; i < lanes; i++) {
        const size_t at = cell + i * pitch + j;
        if (adding) fg_store(gram + at, fg_load(gram + at) + a[i] * row);
        if (!adding) row += a[i] * fg_load(form + at);
      }
      if (!adding) fg_store(product + j, row);
    }
  }
}

/* Every run against the dense part and against each run up to itself. `adding` is a constant:
   1 adds to `gram`, 0 reads `form`. */
FG_ROW void meet_runs(const fg_layout *layout, fg_tile *tile, int adding, const double *w,
                      double *gram, const double *form) {
  for (int sb = layout->first_sparse; sb < layout->n_slots; sb++) {
    const fg_slot *b = &layout->slots[sb];
    for (int j = b->position; j < b->position + b->n_runs; j++) {
      double *sums = adding ? gram + b->with_dense : NULL;
      const double *entries = adding ? NULL : form + b->with_dense;
      if (b->lanes == 1) meet_dense(layout, tile, j, 1, adding, sums, entries);
      if (b->lanes == 4) meet_dense(layout, tile, j, 4, adding, sums, entries);

      for (int sa = layout->first_sparse; sa <= sb; sa++) {
        const fg_slot *a = &layout->slots[sa];
        sums = adding ? gram + b->with_slots[sa] : NULL;
        entries = adding ? NULL : form + b->with_slots[sa];
        for (int i = a->position; i < a->position + a->n_runs && i <= j; i++) {
          const run_pair pair = {run_values(tile, i),
                                 run_values(tile, j),
                                 run_columns(tile, i),
                                 run_columns(tile, j),
                                 a->span,
                                 i == j ? 0.5 : 1};
          if (b->lanes == 1) {
            meet_lanes(&pair, tile, 1, 1, adding, w, sums, entries);
          } else if (a->lanes == 1) {
            meet_lanes(&pair, tile, 1, 4, adding, w, sums, entries);
          } else {
            meet_lanes(&pair, tile, 4, 4, adding, w, sums, entries);
          }
        }
      }
    }
  }
}

static void add_gram(const fg_layout *layout, fg_tile *tile, const double *w, double *gram) {
  const size_t ld = layout->ld;
  const size_t pitch = layout->dense_padded;
  const int width = fg_round_up(layout->dense_width, FG_LANES);
  const int count = tile->count;
  const double *x = tile->dense;
  double *weighted = tile->product;
  for (int r = 0; r < count; r++) {
    const double weight = w[r];
    for (int j = 0; j < width; j += FG_LANES) {
      fg_store(weighted + r * ld + j, weight * fg_load(x + r * ld + j));
    }
  }
  for (int i = 0; i < layout->dense_width; i += PANEL) {
    const panel product = {x + i, 1, ld, weighted, ld, gram + i * pitch, pitch, count};
    multiply_panel(&product, i, width);
  }
  meet_runs(layout, tile, 1, w, gram, NULL);
}

static void leverage_tile(const fg_layout *layout, fg_tile *tile, const double *form, double *h) {
  const size_t ld = layout->ld;
  const int width = fg_round_up(layout->dense_width, FG_LANES);
  memset(tile->product, 0, sizeof(double) * ld * FG_TILE);
  memset(tile->quads, 0, sizeof(double) * 4 * FG_TILE);
  /* The form is upper triangular, so a group of columns needs only the rows down to its last. */
  for (int to = width; to > 0; to -= 3 * FG_LANES) {
    const int depth = to < layout->dense_width ? to : layout->dense_width;
    for (int r = 0; r < tile->count; r += PANEL) {
      const panel product = {tile->dense + r * ld,   ld, 1,    form, layout->dense_padded,
                             tile->product + r * ld, ld, depth};
      multiply_panel(&product, to > 3 * FG_LANES ? to - 3 * FG_LANES : 0, to);
    }
  }
  meet_runs(layout, tile, 0, NULL, NULL, form);
  finish_rows(layout, tile, tile->product, ld, h);
}

#endif
