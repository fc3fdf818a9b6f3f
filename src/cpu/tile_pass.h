/* One tile of a pass, from the covariates to its sums. */
#ifndef FG_TILE_PASS_H
#define FG_TILE_PASS_H

#include "tile_level_sums.h"

/* The shared headers use what vector.h defines. */
#include "modes.h"

#define FG_VARIANT_LOOP(id, name)                                                                  \
  static void run_##id(fg_mode mode, const fg_rows *rows, int count) {                             \
    fg_run_rows(id, mode, rows, count);                                                            \
  }
FG_VARIANTS(FG_VARIANT_LOOP)

#define FG_VARIANT_ENTRY(id, name) run_##id,
static fg_row_loop *const row_loops[] = {FG_VARIANTS(FG_VARIANT_ENTRY)};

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
  own_rows own;
  if (job->levels) add_level_rows(job, tile, &own, inputs[5], inputs[4]);

  for (size_t k = 0; k < (size_t)pass->n_table; k++) {
    memcpy(inputs[5 + pass->n_coef + k], pass->table + k * pass->count + first,
           sizeof(double) * tile->count);
  }

  const fg_variant variant = data->family.variant;
  (variant == FG_CUSTOM ? data->custom_loop : row_loops[variant])(pass->mode, &tile->rows,
                                                                  tile->count);

  if (job->levels) add_level_sums(job, tile, &own);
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
  { name, run, keep, enter_patch, extent, radial, dot }

#endif
