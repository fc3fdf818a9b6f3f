/* The part of a tile that belongs to its rows' levels: see src/levels/job.h. */
#include "scalar.h"

#include "block.h"

/* Adds to each row's linear predictors and, unless `form` is NULL, its leverage. */
extern "C" __global__ void fg_level_rows(fg_span span, fg_device_levels at, const double *tile,
                                         int n_coef, const double *coef, const double *form,
                                         double *eta, double *leverage) {
  const int64_t i = thread_number();
  if (i >= span.count) return;
  const int shared = at.rows - at.width;
  const int64_t level = at.level[fg_sample_row(span.first + i, span.stride)] - 1;
  for (int a = 0; a < at.width; a++) {
    const double z = tile[i + (shared + a) * span.ld];
    const int64_t column = level * at.width + a;
    if (z == 0) continue;
    for (int k = 0; k < n_coef; k++) eta[i + k * span.ld] += z * coef[column + k * at.columns];
    if (!form) continue;
    double sum = 0;
    for (int j = 0; j < at.rows; j++)
      sum += (j < shared ? 2 : 1) * tile[i + j * span.ld] * form[j + column * at.rows];
    leverage[i] += z * sum;
  }
}

/* Adds to the sums of `n_levels` levels from `first`, with column blockIdx.y of `weights`. They are
   Gram matrices' columns if `gram`, and otherwise scores. One thread takes one sum through its
   level's rows in order, so it repeats bit for bit. */
extern "C" __global__ void fg_level_sums(fg_span span, fg_device_levels at, int first, int n_levels,
                                         int gram, const double *__restrict__ tile,
                                         const double *__restrict__ weights, double *sums) {
  const int rows = gram ? at.rows : 1;
  const int64_t entry = thread_number();
  if (entry >= (int64_t)n_levels * at.width * rows) return;
  const int j = (int)(entry % rows);
  const int64_t column = (int64_t)first * at.width + entry / rows;
  const int64_t level = column / at.width;
  const double *z = tile + (at.rows - at.width + column % at.width) * span.ld;
  const double *w = weights + blockIdx.y * span.ld;
  const int64_t from = at.starts[level] > span.first ? at.starts[level] - span.first : 0;
  const int64_t to = min(at.starts[level + 1] - span.first, span.count);
  double sum = 0;
  for (int64_t i = from; i < to; i++) sum += w[i] * z[i] * (gram ? tile[i + j * span.ld] : 1);
  sums[j + (column + blockIdx.y * at.columns) * rows] += sum;
}
