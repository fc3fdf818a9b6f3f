/* One tile of a pass, from the covariates to its sums. */
#ifndef FG_TILE_PASS_H
#define FG_TILE_PASS_H

#include "tile_algebra.h"

/* The shared headers use what vector.h defines. */
#include "modes.h"

FG_ROW void run_mode(fg_family family, fg_mode mode, const fg_tile *tile) {
  const fg_rows rows = tile->rows;
  const int count = tile->count;
  for (int i = 0; i < count; i += FG_LANES) fg_run_mode(family, mode, &rows, i);
}

/* Two switches turn the family and the mode into constants, which specialises each pair. */
FG_ROW void run_family(fg_family family, fg_mode mode, const fg_tile *tile) {
#define FG_MODE_CASE(id, name)                                                                     \
  case id: run_mode(family, id, tile); break;
  switch (mode) {
    FG_MODES(FG_MODE_CASE)
  default: break;
  }
}

#define FG_FAMILY_FUNCTION(id, name)                                                               \
  static void run_##id(fg_mode mode, const fg_tile *tile) { run_family(id, mode, tile); }
FG_FAMILIES(FG_FAMILY_FUNCTION)

#define FG_FAMILY_ENTRY(id, name) run_##id,
static void (*const family_runners[])(fg_mode, const fg_tile *) = {FG_FAMILIES(FG_FAMILY_ENTRY)};

static void gather(const fg_tile *tile, const double *column, double absent, double *out) {
  const int count = tile->count;
  if (!column) {
    for (int r = 0; r < FG_TILE; r++) out[r] = absent;
  } else if (tile->row[count - 1] - tile->row[0] == count - 1) {
    prefetch_next_tile(tile, column, sizeof(double));
    memcpy(out, column + tile->row[0], sizeof(double) * count);
  } else {
    for (int r = 0; r < count; r++) out[r] = column[tile->row[r]];
  }
}

/* Column k of a tile's results, with zeros in the rows that the tile does not have. */
static const double *result_column(const fg_tile *tile, double *columns, size_t k) {
  double *column = columns + k * FG_TILE;
  for (int r = tile->count; r < FG_TILE; r++) column[r] = 0;
  return column;
}

static void run(const fg_job *job, fg_tile *tile, int64_t first, double *totals) {
  const fg_data *data = job->data;
  const fg_pass *pass = job->pass;
  const fg_layout *layout = job->layout;
  double(*inputs)[FG_TILE] = (double(*)[FG_TILE])tile->inputs;
  gather(tile, data->y, 0, inputs[0]);
  gather(tile, data->prior, 1, inputs[1]);
  gather(tile, data->trials ? data->trials : data->prior, 1, inputs[2]);
  gather(tile, data->offset, 0, inputs[3]);
  build_tile(layout, tile);
  if (job->form) leverage_tile(layout, tile, job->form, inputs[4]);
  for (int k = 0; k < pass->n_coef; k++) {
    predict_tile(layout, tile, job->coef + k * layout->vector_size, inputs[5 + k]);
  }

  family_runners[data->family](pass->mode, tile);

  for (int k = 0; k < pass->n_grams; k++, totals += layout->matrix_size) {
    add_gram(layout, tile, result_column(tile, tile->rows.weight, k), totals);
  }
  for (int k = 0; k < pass->n_scores; k++, totals += layout->vector_size) {
    add_score(layout, tile, result_column(tile, tile->rows.score, k), totals);
  }
  for (int k = 0; k < pass->n_sums; k++) {
    const double *terms = result_column(tile, tile->rows.terms, k);
    fg_real sum = fg_splat(0);
    for (int r = 0; r < FG_TILE; r += FG_LANES) sum += fg_load(terms + r);
    totals[k] += fg_lane_sum(sum);
  }
  for (size_t k = 0; k < (size_t)pass->n_outputs; k++) {
    if (!pass->outputs[k]) continue;
    memcpy(pass->outputs[k] + first, tile->rows.output + k * FG_TILE, sizeof(double) * tile->count);
  }
}

#define FG_KERNEL_TABLE(name)                                                                      \
  { name, run, keep, extent, radial, dot }

#endif
