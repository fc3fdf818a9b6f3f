/* The part of a tile that belongs to its rows' levels: see levels/job.h. */
#ifndef FG_TILE_LEVELS_H
#define FG_TILE_LEVELS_H

#include "tile_algebra.h"

/* Writes the rows out in the design's own order, zeros and all. */
static void flatten_tile(const fg_layout *layout, fg_tile *tile) {
  const size_t pitch = fg_flat_pitch(layout);
  const size_t count = tile->count;
  memset(tile->flat, 0, sizeof(double) * pitch * count);
  for (int j = layout->n_dense - 1; j >= layout->n_adjacent; j--) {
    const fg_dense_column own = layout->dense_columns[j];
    for (size_t r = 0; r < count; r++)
      tile->flat[r * pitch + own.column] = own.scale * tile->dense[r * layout->ld + own.position];
  }
  for (int s = 0; s < layout->n_slots; s++) {
    const fg_slot *slot = &layout->slots[s];
    const fg_margin *last =
        &layout->margins[slot->block->margins[slot->block->n_margins - 1]].basis;
    double *to = tile->flat + slot->block->first;
    const double *from = tile->dense + slot->position;
    for (size_t r = 0; slot->width > 0 && r < count; r++)
      memcpy(to + r * pitch, from + r * layout->ld, sizeof(double) * slot->width);
    for (int run = slot->position; run < slot->position + slot->n_runs; run++) {
      const double *values = run_values(tile, run);
      const int *first = run_columns(tile, run);
      if (slot->lanes == 1) {
        for (size_t r = 0; r < count; r++) to[r * pitch + first[r]] = values[4 * r];
      } else if (last->width % 4 == 0) {
        for (size_t r = 0; r < count; r++)
          FG_QUAD(to + r * pitch + first[r]) = FG_QUAD(values + 4 * r);
      } else {
        for (size_t r = 0; r < count; r++)
          FG_QUAD(to + r * pitch + first[r]) += FG_QUAD(values + 4 * r);
      }
    }
  }
}

FG_ROW const int *levels_of(const fg_job *job) {
  return job->data->margins[job->levels->margin].level;
}

static void add_level_predictors(const fg_job *job, const fg_tile *tile, double *eta) {
  const fg_level_job at = *job->levels;
  const size_t pitch = fg_flat_pitch(job->layout);
  const int *level = levels_of(job);
  for (int k = 0; k < job->pass->n_coef; k++, eta += FG_TILE) {
    for (int a = 0; a < at.width; a++) {
      const double *z = tile->flat + at.rows - at.width + a;
      const double *coef = at.coef + k * at.columns + a;
      for (int r = 0; r < tile->count; r++)
        eta[r] += z[r * pitch] * coef[fg_level_column(&at, level[tile->row[r]] - 1)];
    }
  }
}

static void add_level_leverages(const fg_job *job, const fg_tile *tile, double *h) {
  enum { AHEAD = 16 };
  const fg_level_job at = *job->levels;
  const size_t pitch = fg_flat_pitch(job->layout);
  const int shared = at.rows - at.width;
  const int *level = levels_of(job);
  for (int r = 0; r < tile->count; r++) {
    if (r + AHEAD < tile->count) {
      const double *next =
          at.form + fg_level_column(&at, level[tile->row[r + AHEAD]] - 1) * at.rows;
      for (int j = 0; j < at.rows; j += 8) __builtin_prefetch(next + j);
    }
    const double *x = tile->flat + r * pitch;
    const double *form = at.form + fg_level_column(&at, level[tile->row[r]] - 1) * at.rows;
    for (int a = shared; a < at.rows; a++, form += at.rows) {
      if (x[a] == 0) continue;
      fg_real across = fg_splat(0);
      int j = 0;
      for (; j + FG_LANES <= shared; j += FG_LANES) across += fg_load(x + j) * fg_load(form + j);
      double sum = fg_lane_sum(across);
      for (; j < shared; j++) sum += x[j] * form[j];
      for (sum *= 2; j < at.rows; j++) sum += x[j] * form[j];
      h[r] += x[a] * sum;
    }
  }
}

/* In columns of a Gram matrix, which is far larger than the caches. */
enum { WRITE_AHEAD = 8 };

/* Sums one level's rows, from `from` to `to`. The `first` of them replace the old sums. */
FG_ROW void sum_level(const fg_job *job, fg_tile *tile, size_t column, int from, int to,
                      int first) {
  const fg_level_job *at = job->levels;
  const size_t pitch = fg_flat_pitch(job->layout);
  const size_t rows = at->rows;
  for (size_t a = rows - at->width; a < rows; a++, column++) {
    const double *z = tile->flat + a;
    for (size_t k = 0; k < (size_t)job->pass->n_scores; k++) {
      const double *s = tile->rows.score + k * FG_TILE;
      double *score = at->scores + k * at->columns + column;
      double sum = first ? 0 : *score;
      for (int r = from; r < to; r++) sum += s[r] * z[r * pitch];
      *score = sum;
    }
    for (size_t k = 0; k < (size_t)job->pass->n_grams; k++) {
      const double *w = tile->rows.weight + k * FG_TILE;
      double *gram = at->grams + (k * at->columns + column) * rows;
      double *sums = tile->flat + FG_TILE * pitch;
      for (size_t j = 0; j < rows; j += 8) __builtin_prefetch(gram + WRITE_AHEAD * rows + j, 1);
      for (size_t j = 0; j < rows; j += FG_FLAT_GROUP * (size_t)FG_LANES) {
        fg_real group[FG_FLAT_GROUP] = {{0}};
        for (int r = from; r < to; r++) {
          const double weight = w[r] * z[r * pitch];
          FG_UNROLL
          for (size_t v = 0; v < FG_FLAT_GROUP; v++)
            group[v] += weight * fg_load(tile->flat + r * pitch + j + v * FG_LANES);
        }
        FG_UNROLL
        for (size_t v = 0; v < FG_FLAT_GROUP; v++) fg_store(sums + j + v * FG_LANES, group[v]);
      }
      for (size_t j = 0; !first && j < rows; j++) sums[j] += gram[j];
      memcpy(gram, sums, sizeof(double) * rows);
    }
  }
}

static void add_level_sums(const fg_job *job, fg_tile *tile) {
  const int64_t *starts = job->levels->starts;
  const int64_t top = tile->row[0];
  for (int from = 0, to = 0; from < tile->count; from = to) {
    const int level = levels_of(job)[top + from] - 1;
    to = starts[level + 1] - top < tile->count ? (int)(starts[level + 1] - top) : tile->count;
    sum_level(job, tile, fg_level_column(job->levels, level), from, to, starts[level] >= top);
  }
}

#endif
