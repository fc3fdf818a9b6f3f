/* The scores and Gram columns of a tile's levels, from rows in order of level: see levels/job.h. */
#ifndef FG_TILE_LEVEL_SUMS_H
#define FG_TILE_LEVEL_SUMS_H

#include "tile_level_rows.h"

/* Whether the tile's first level began in an earlier tile, whose sums it then carries on. */
FG_ROW int resumes_level(const fg_job *job, const fg_tile *tile) {
  const int level = job->data->margins[job->levels->margin].level[tile->row[0]] - 1;
  return job->levels->starts[level] < tile->row[0];
}

FG_ROW void weigh_own(const own_rows *own, size_t a, const double *w, double *restrict out) {
  const double *z = own->z + a;
  if (own->pitch == 1) {
    for (size_t r = 0; r < FG_TILE; r += FG_LANES)
      fg_store(out + r, fg_load(w + r) * fg_load(z + r));
  } else {
    for (size_t r = 0; r < FG_TILE; r++) out[r] = w[r] * z[r * own->pitch];
  }
}

/* A running sum that restarts by arithmetic, as no processor can foresee where a level ends. */
static void add_level_scores(const fg_job *job, const fg_tile *tile, const own_rows *own) {
  const fg_level_job at = *job->levels;
  const size_t count = tile->count;
  const int resumes = resumes_level(job, tile);
  double carried[FG_TILE];
  carried[0] = 1;
  for (size_t r = 1; r < FG_TILE; r++) carried[r] = own->columns[r] == own->columns[r - 1];
  for (size_t k = 0; k < (size_t)job->pass->n_scores; k++) {
    for (int a = 0; a < at.width; a++) {
      double terms[FG_TILE];
      weigh_own(own, a, tile->rows.score + k * FG_TILE, terms);
      double *score = at.scores + k * at.columns + a;
      double sum = resumes ? score[own->columns[0]] : 0;
      __builtin_prefetch(score + own->columns[count - 1] + 16, 1);
      for (size_t r = 0; r < count; r++) score[own->columns[r]] = sum = terms[r] + carried[r] * sum;
    }
  }
}

/* Sets `out` to the sum of `count` rows times their weights, or adds that to it. Both run on to a
   whole vector, with zeros. */
FG_ROW void sum_rows(const double *x, size_t pitch, size_t count, const double *weights, int adding,
                     double *out) {
  for (size_t j = 0; j < pitch; j += FG_FLAT_GROUP * (size_t)FG_LANES) {
    fg_real group[FG_FLAT_GROUP] = {{0}};
    for (size_t r = 0; r < count; r++) {
      FG_UNROLL
      for (size_t v = 0; v < FG_FLAT_GROUP; v++)
        group[v] += weights[r] * fg_load(x + r * pitch + j + v * FG_LANES);
    }
    FG_UNROLL
    for (size_t v = 0; v < FG_FLAT_GROUP; v++) {
      double *to = out + j + v * FG_LANES;
      if (j + v * FG_LANES < pitch) fg_store(to, adding ? fg_load(to) + group[v] : group[v]);
    }
  }
}

/* In columns of a Gram matrix. */
enum { WRITE_AHEAD = 8 };

/* The columns of the levels that have some of the `flat` rows; the i-th stops at row ends[i]. Zeros
   overhang into the next columns, which are written later, but never past `last`: another thread
   may have those. */
FG_ROW void sum_flat_levels(const fg_level_job *at, size_t width, const fg_tile *tile,
                            const own_rows *own, flat_rows flat, const int *ends, const double *w,
                            int resumes, double *gram) {
  const size_t rows = at->rows;
  const int *columns = own->columns + flat.top;
  const size_t skipped = at->skipped * width;
  const double *last = gram + (own->columns[FG_TILE - 1] - skipped + width) * rows;
  double *spare = tile->spare;
  double *restrict weights = tile->weights;
  for (size_t a = 0; a < width; a++) {
    const double *z = own->z + flat.top * width + a;
    for (size_t r = 0; r < FG_FLAT_ROWS; r++) weights[a * FG_FLAT_ROWS + r] = w[r] * z[r * width];
  }
  for (int from = 0; from < flat.count; from = *ends++, resumes = 0) {
    double *column = gram + (columns[from] - skipped) * rows;
    for (size_t a = 0; a < width; a++, column += rows) {
      double *out = column + flat.pitch <= last ? column : spare;
      for (size_t j = 0; j < rows; j += 8) __builtin_prefetch(column + WRITE_AHEAD * rows + j, 1);
      if (out == spare && resumes) memcpy(spare, column, sizeof(double) * rows);
      sum_rows(flat.values + from * flat.pitch, flat.pitch, *ends - from,
               weights + a * FG_FLAT_ROWS + from, resumes, out);
      if (out == spare) memcpy(column, spare, sizeof(double) * rows);
    }
  }
}

static void add_level_grams(const fg_job *job, const fg_tile *tile, const own_rows *own) {
  const fg_level_job at = *job->levels;
  for (int top = 0; top < tile->count; top += FG_FLAT_ROWS) {
    const flat_rows flat = flatten_from(job->layout, tile, top);
    const int *columns = own->columns + top;
    const int resumes = top > 0 ? columns[0] == columns[-1] : resumes_level(job, tile);
    int ends[FG_FLAT_ROWS];
    for (int r = 1, n = 0; r <= flat.count; r++) {
      ends[n] = r;
      n += columns[r] != columns[r - 1];
    }
    for (size_t k = 0; k < (size_t)job->pass->n_grams; k++) {
      const double *w = tile->rows.weight + k * FG_TILE + top;
      double *gram = at.grams + k * at.columns * at.rows;
      if (at.width == 1) sum_flat_levels(&at, 1, tile, own, flat, ends, w, resumes, gram);
      if (at.width > 1) sum_flat_levels(&at, at.width, tile, own, flat, ends, w, resumes, gram);
    }
  }
}

static void add_level_sums(const fg_job *job, const fg_tile *tile, const own_rows *own) {
  if (job->pass->n_scores > 0) add_level_scores(job, tile, own);
  if (job->pass->n_grams > 0) add_level_grams(job, tile, own);
}

#endif
