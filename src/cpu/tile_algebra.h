/* Products with a tile X: X b, X's, X'WX and x'Ax, on the arrays of layout.h. */
#ifndef FG_TILE_ALGEBRA_H
#define FG_TILE_ALGEBRA_H

#include "tile_build.h"
#include "transpose.h"

/* The doubles in a row of tile->partial, and the columns in a strip. */
enum { PARTIAL = FG_LANES >= 8 ? 8 : 4, STRIP = 3 * FG_LANES };

static void clear_partial(fg_tile *tile) {
  for (size_t i = 0; i < (size_t)PARTIAL * FG_TILE; i += FG_LANES)
    fg_store(tile->partial + i, fg_splat(0));
}

/* Adds to out[r] row r's `partial` lanes, if there are any, and its first `width` dense columns
   times `coef`. */
FG_ROW void finish_rows(const fg_layout *layout, const fg_tile *tile, const double *partial,
                        const double *coef, int width, double *out) {
  const size_t ld = layout->ld;
  for (size_t r = 0; r < (size_t)tile->count; r += FG_LANES) {
    fg_real sums[FG_LANES];
    FG_UNROLL
    for (size_t i = 0; i < FG_LANES; i++) {
      sums[i] = partial ? fg_load(partial + (r + i) * PARTIAL) : fg_splat(0);
      if (partial && FG_LANES < 4) sums[i] += fg_load(partial + (r + i) * PARTIAL + 2);
    }
    for (int j = 0; j < width; j += FG_LANES) {
      const fg_real right = fg_load(coef + j);
      FG_UNROLL
      for (size_t i = 0; i < FG_LANES; i++)
        sums[i] += right * fg_load(tile->dense + (r + i) * ld + j);
    }
    fg_store(out + r, fg_load(out + r) + fg_lane_sums(sums));
  }
}

/* A quad adds to the tile's partial lanes, and any other run to `eta`. */
static void predict_run(const fg_slot *slot, fg_tile *tile, int run, const double *coef,
                        double *restrict eta) {
  const double *values = run_values(tile, run);
  const int *columns = run_columns(tile, run);
  const size_t count = tile->count;
  if (slot->terms == 4) {
    for (size_t r = 0; r < count; r++) {
      const double *c = coef + 4 * (size_t)columns[r];
      eta[r] += c[0] + values[r] * (c[1] + values[r] * (c[2] + values[r] * c[3]));
    }
  } else if (slot->terms == 1) {
    for (size_t r = 0; r < count; r++) eta[r] += coef[4 * (size_t)columns[r]];
  } else if (slot->lanes == 1) {
    for (size_t r = 0; r < count; r++) eta[r] += values[4 * r] * coef[4 * (size_t)columns[r]];
  } else {
    double *partial = tile->partial;
    for (size_t r = 0; r < count; r++) {
      FG_QUAD(partial + PARTIAL * r) +=
          FG_QUAD(values + 4 * r) * FG_QUAD(coef + 4 * (size_t)columns[r]);
    }
  }
}

static void predict_tile(const fg_layout *layout, fg_tile *tile, const double *coef, double *eta) {
  const double *partial = NULL;
  memset(eta, 0, sizeof(double) * FG_TILE);
  for (int s = layout->first_sparse; s < layout->n_slots; s++) {
    const fg_slot *slot = &layout->slots[s];
    if (!partial && slot->lanes == 4 && !slot->terms) {
      clear_partial(tile);
      partial = tile->partial;
    }
    for (int run = slot->position; run < slot->position + slot->n_runs; run++)
      predict_run(slot, tile, run, coef + slot->in_vector, eta);
  }
  finish_rows(layout, tile, partial, coef, layout->dense_width, eta);
}

static void add_run_score(const fg_slot *slot, const fg_tile *tile, int run, const double *s,
                          double *score) {
  const double *values = run_values(tile, run);
  const int *columns = run_columns(tile, run);
  const size_t count = tile->count;
  if (slot->terms == 4) {
    for (size_t r = 0; r < count; r++) {
      const fg_quad odd = values[r] * (fg_quad){0, 1, 0, 1} + (fg_quad){1, 0, 1, 0};
      const fg_quad late = values[r] * (fg_quad){0, 0, 1, 1} + (fg_quad){1, 1, 0, 0};
      FG_QUAD(score + 4 * (size_t)columns[r]) += (s[r] * odd) * (late * late);
    }
  } else if (slot->terms == 1) {
    for (size_t r = 0; r < count; r++) score[4 * (size_t)columns[r]] += s[r];
  } else if (slot->lanes == 1) {
    for (size_t r = 0; r < count; r++)
      score[4 * (size_t)columns[r] + r % 4] += s[r] * values[4 * r];
  } else {
    for (size_t r = 0; r < count; r++)
      FG_QUAD(score + 4 * (size_t)columns[r]) += s[r] * FG_QUAD(values + 4 * r);
  }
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
    for (int run = slot->position; run < slot->position + slot->n_runs; run++)
      add_run_score(slot, tile, run, s, score + slot->in_vector);
  }
}

/* Taking a few partners together shares the work on a run's own values, and overlaps the waits of
   rows that fall in one cell. */
enum { PARTNERS = 4 };

/* A run a, some runs b, and where their cells start. A Gram matrix adds a_i b_j to each cell; a
   leverage adds up cell times a_i b_j. The first b has a `share`, which is 1/2 if it is a itself,
   as a cell counts twice. */
typedef struct {
  const double *a, *b[PARTNERS];
  const int *a_columns, *b_columns[PARTNERS];
  size_t starts[PARTNERS];
  size_t span;
  double share;
  int count;
} meeting;

/* What is done with the cells. `adding` is a constant: 1 adds to `gram`, 0 reads `form`. */
typedef struct {
  int adding;
  const double *w;
  double *gram;
  const double *form;
  double *leverages;
} cell_use;

FG_ROW void meet_factors(const meeting *runs, fg_tile *tile, cell_use use) {
  const meeting at = *runs;
  const size_t count = tile->count;
  double *partial = tile->partial;
  for (size_t r = 0; r < count; r++) {
    const size_t cell = at.starts[0] + at.b_columns[0][r] * at.span + at.a_columns[r];
    const double product = at.share * at.a[4 * r] * at.b[0][4 * r];
    if (use.adding) use.gram[cell] += use.w[r] * product;
    if (!use.adding) partial[PARTIAL * r] += use.form[cell] * product;
  }
}

FG_ROW void meet_quads(const meeting *runs, fg_tile *tile, size_t a_lanes, int partners,
                       cell_use use) {
  const meeting at = *runs;
  const size_t count = tile->count;
  double *partial = tile->partial;
  for (size_t r = 0; r < count; r++) {
    const size_t column = at.a_columns[r];
    const double weight = use.adding ? use.w[r] : 1;
    fg_quad own[4] = {{0}}; /* when adding, a's values; otherwise their sums */
    if (use.adding) {
      FG_UNROLL
      for (size_t i = 0; i < a_lanes; i++) own[i] = at.a[4 * r + i] - (fg_quad){0};
    }
    FG_UNROLL
    for (int k = 0; k < partners; k++) {
      const size_t cell = at.starts[k] + 4 * (at.b_columns[k][r] * at.span + column);
      const fg_quad b = (k == 0 ? at.share * weight : weight) * FG_QUAD(at.b[k] + 4 * r);
      FG_UNROLL
      for (size_t i = 0; i < a_lanes; i++) {
        if (use.adding) {
          FG_QUAD(use.gram + cell + 4 * i) += own[i] * b;
        } else {
          own[i] += b * FG_QUAD(use.form + cell + 4 * i);
        }
      }
    }
    if (use.adding) continue;
    fg_quad sum = at.a[4 * r] * own[0];
    FG_UNROLL
    for (size_t i = 1; i < a_lanes; i++) sum += at.a[4 * r + i] * own[i];
    FG_QUAD(partial + PARTIAL * r) += sum;
  }
}

FG_ROW void meet(const meeting *runs, fg_tile *tile, int a_lanes, int b_lanes, cell_use use) {
  FG_UNROLL
  for (int count = 1; count <= PARTNERS; count++) {
    if (b_lanes == 4 && runs->count == count && a_lanes == 1) meet_quads(runs, tile, 1, count, use);
    if (b_lanes == 4 && runs->count == count && a_lanes == 4) meet_quads(runs, tile, 4, count, use);
  }
  if (b_lanes == 1) meet_factors(runs, tile, use);
}

FG_ROW void meet_dense(const fg_layout *layout, fg_tile *tile, const fg_slot *slot, int run,
                       size_t lanes, cell_use use) {
  const int adding = use.adding;
  const double *values = run_values(tile, run);
  const int *columns = run_columns(tile, run);
  const size_t pitch = layout->dense_padded;
  const size_t width = layout->dense_width;
  const size_t start = slot->with_dense;
  const size_t ld = layout->ld;
  const size_t count = tile->count;
  const double *x = tile->dense;
  double *partial = tile->partial;
  for (size_t r = 0; width > 0 && r < count; r++, x += ld, partial += PARTIAL) {
    const size_t cell = start + columns[r] * pitch;
    fg_real a[4];
    fg_real sum = adding ? fg_splat(0) : fg_load(partial);
    FG_UNROLL
    for (size_t i = 0; i < lanes; i++) a[i] = fg_splat((adding ? use.w[r] : 1) * values[4 * r + i]);
    for (size_t j = 0; j < width; j += FG_LANES) {
      const fg_real row = fg_load(x + j);
      fg_real entries = adding ? row : a[0] * fg_load(use.form + cell + j);
      FG_UNROLL
      for (size_t i = !adding; i < lanes; i++) {
        const size_t at = cell + i * pitch + j;
        if (adding) fg_store(use.gram + at, fg_load(use.gram + at) + a[i] * row);
        if (!adding) entries += a[i] * fg_load(use.form + at);
      }
      sum += row * entries;
    }
    if (!adding) fg_store(partial, sum);
  }
}

/* Run i of slot `sa` against itself and every later run. */
FG_ROW void meet_later_runs(const fg_layout *layout, fg_tile *tile, int sa, int i, cell_use use) {
  const fg_slot *a = &layout->slots[sa];
  meeting runs = {
      .a = run_values(tile, i), .a_columns = run_columns(tile, i), .span = a->span, .share = 0.5};
  const fg_slot *b = a;
  for (int j = i; j < layout->n_runs; j++) {
    b += j == b->position + b->n_runs;
    runs.b[runs.count] = run_values(tile, j);
    runs.b_columns[runs.count] = run_columns(tile, j);
    runs.starts[runs.count++] = b->with_slots[sa];
    if (b->lanes == 4 && runs.count < PARTNERS && j + 1 < layout->n_runs) continue;
    meet(&runs, tile, a->lanes, b->lanes, use);
    runs.count = 0;
    runs.share = 1;
  }
}

FG_ROW void meet_runs(const fg_layout *layout, fg_tile *tile, cell_use use) {
  for (int s = layout->first_sparse; s < layout->n_slots; s++) {
    const fg_slot *slot = &layout->slots[s];
    for (int i = slot->position; i < slot->position + slot->n_runs; i++) {
      if (!fg_has_only_ones(layout)) {
        if (slot->lanes == 1) meet_dense(layout, tile, slot, i, 1, use);
        if (slot->lanes == 4) meet_dense(layout, tile, slot, i, 4, use);
      } else if (use.adding) {
        add_run_score(slot, tile, i, use.w, use.gram + slot->with_dense);
      } else {
        predict_run(slot, tile, i, use.form + slot->with_dense, use.leverages);
      }
      meet_later_runs(layout, tile, s, i, use);
    }
  }
}

FG_ROW int vectors_for(int columns) {
  return columns > 2 * FG_LANES ? 3 : (columns + FG_LANES - 1) / FG_LANES;
}

FG_ROW void add_gram_panel(const panel *m, int rows, int vectors) {
  if (vectors == 3 && rows == PANEL) multiply_widest(m, 0);
  if (vectors == 3 && rows < PANEL) multiply_registers(m, 0, rows, 3);
  if (vectors == 2) multiply_registers(m, 0, rows, 2);
  if (vectors == 1) multiply_registers(m, 0, rows, 1);
}

/* A weighted strip of columns stays in the first-level cache while the columns below it pass. */
static void add_gram(const fg_layout *layout, fg_tile *tile, const double *w, double *gram) {
  const size_t ld = layout->ld;
  const size_t pitch = layout->dense_padded;
  const int width = layout->dense_width;
  const int count = tile->count;
  const double *x = tile->dense;
  double *strip = tile->strip;
  for (int left = 0; left < width; left += STRIP) {
    const size_t end = (size_t)vectors_for(width - left) * FG_LANES;
    for (size_t r = 0; r < (size_t)count; r++) {
      const double weight = w[r];
      FG_UNROLL
      for (size_t j = 0; j < STRIP; j += FG_LANES) {
        if (j < end) fg_store(strip + r * STRIP + j, weight * fg_load(x + r * ld + left + j));
      }
    }
    for (int i = left; i < width; i += PANEL) {
      const panel product = {x + i, 1, ld, strip, STRIP, gram + i * pitch + left, pitch, count};
      const int rows = width - i < PANEL ? width - i : PANEL;
      const int vectors = vectors_for(i + rows - left);
      if (rows <= 2) {
        add_gram_panel(&product, 2, vectors);
      } else if (rows <= 4) {
        add_gram_panel(&product, 4, vectors);
      } else {
        add_gram_panel(&product, PANEL, vectors);
      }
    }
  }
  meet_runs(layout, tile, (cell_use){.adding = 1, .w = w, .gram = gram});
}

/* For PANEL rows and a strip of the form, whose triangle gains a vector every FG_LANES rows. */
FG_ROW void add_strip_leverages(const panel *m, int left, int vectors) {
  panel_sums sums;
  clear_sums(sums);
  FG_UNROLL
  for (int v = 1; v <= vectors; v++) {
    add_products(m, left + (v - 1) * FG_LANES, v < vectors ? left + v * FG_LANES : m->depth, left,
                 PANEL, v, sums);
  }
  FG_UNROLL
  for (size_t i = 0; i < PANEL; i++) {
    fg_real total = fg_load(m->c + i * PARTIAL);
    FG_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++)
      total += sums[i][v] * fg_load(m->a + i * m->a_row + left + v * FG_LANES);
    fg_store(m->c + i * PARTIAL, total);
  }
}

static void leverage_tile(const fg_layout *layout, fg_tile *tile, const double *form, double *h) {
  const size_t ld = layout->ld;
  const int width = layout->dense_width;
  clear_partial(tile);
  for (int left = 0; left < width; left += STRIP) {
    const int vectors = vectors_for(width - left);
    for (size_t r = 0; r < (size_t)tile->count; r += PANEL) {
      const panel product = {tile->dense + r * ld,        ld,      1,    form, layout->dense_padded,
                             tile->partial + r * PARTIAL, PARTIAL, width};
      if (vectors == 3) add_strip_leverages(&product, left, 3);
      if (vectors == 2) add_strip_leverages(&product, left, 2);
      if (vectors == 1) add_strip_leverages(&product, left, 1);
    }
  }
  memset(h, 0, sizeof(double) * FG_TILE);
  meet_runs(layout, tile, (cell_use){.form = form, .leverages = h});
  finish_rows(layout, tile, tile->partial, NULL, 0, h);
}

#endif
