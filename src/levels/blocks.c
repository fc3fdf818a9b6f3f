#include "blocks.h"

#include <math.h>

#include "core/dense.h"
#include "cpu/threads.h"

/* The factor replaces the lower triangle, with the reciprocals of its diagonal. */
static double factorise(size_t k, double tolerance, double *a) {
  double log_det = 0;
  for (size_t j = 0; j < k; j++) {
    double *column = a + j * k;
    const double least = tolerance * column[j];
    for (size_t m = 0; m < j; m++) {
      for (size_t i = j; i < k; i++) column[i] -= a[i + m * k] * a[j + m * k];
      column[m] = 0;
    }
    const int kept = column[j] > least && column[j] > 0;
    log_det += kept ? log(column[j]) : NAN;
    column[j] = kept ? 1 / sqrt(column[j]) : 0;
    for (size_t i = j + 1; i < k; i++) column[i] *= column[j];
  }
  return log_det;
}

double fg_blocks_root(size_t count, size_t k, double tolerance, double *blocks) {
  double log_det = 0;
  for (double *a = blocks; a < blocks + count * k * k; a += k * k) {
    log_det += factorise(k, tolerance, a);
    for (size_t j = 0; j + 1 < k; j++) {
      for (size_t i = j + 1; i < k; i++) {
        double sum = 0;
        for (size_t m = j; m < i; m++) sum += a[i + m * k] * a[m + j * k];
        a[i + j * k] = -sum * a[i + i * k];
      }
    }
  }
  return log_det;
}

void fg_blocks_cross(size_t count, size_t k, const double *a, const double *b, double *out) {
  if (k == 1) {
    fg_blocks_times(count, 1, 1, a, b, out);
    return;
  }
  for (size_t l = 0; l < count; l++, a += k * k, b += k * k) {
    for (size_t j = 0; j < k; j++) {
      for (size_t i = 0; i < k; i++) {
        double sum = 0;
        for (size_t m = 0; m < k; m++) sum += a[m + i * k] * b[m + j * k];
        *out++ = sum;
      }
    }
  }
}

void fg_blocks_times(size_t count, size_t rows, size_t k, const double *a, const double *b,
                     double *out) {
  fg_blocks_times_any(count, rows, k, k, a, b, k * k, out);
}

static inline __attribute__((always_inline)) void times_sized(size_t count, size_t rows, size_t k,
                                                              size_t columns, const double *a,
                                                              const double *b, size_t step,
                                                              double *restrict out) {
  for (size_t l = 0; l < count; l++, a += rows * k, b += step) {
    for (size_t j = 0; j < columns; j++, out += rows) {
      for (size_t i = 0; i < rows; i++) {
        double sum = 0;
#pragma GCC unroll 8
        for (size_t m = 0; m < k; m++) sum += a[i + m * rows] * b[m + j * k];
        out[i] = sum;
      }
    }
  }
}

void fg_blocks_times_any(size_t count, size_t rows, size_t k, size_t columns, const double *a,
                         const double *b, size_t step, double *out) {
  if (rows * k * columns == 1 && step == 1) {
    FG_OMP(simd)
    for (size_t l = 0; l < count; l++) out[l] = a[l] * b[l];
    return;
  }
  /* The commonest widths get loops of their own, which unroll. */
#pragma GCC unroll 8
  for (size_t width = 1; width <= 8; width++) {
    if (k == width) times_sized(count, rows, width, columns, a, b, step, out);
  }
  if (k > 8) times_sized(count, rows, k, columns, a, b, step, out);
}

void fg_blocks_add_sandwich(size_t count, size_t k, const double *a, const double *m,
                            int transposed, const double *b, double *row, double *sum) {
  if (k == 1) {
    FG_OMP(simd)
    for (size_t l = 0; l < count; l++) sum[l] += a[l] * m[l] * b[l];
    return;
  }
  const size_t down = transposed ? k : 1;
  const size_t across = transposed ? 1 : k;
  for (size_t at = 0; at < count * k * k; at += k * k) {
    for (size_t i = 0; i < k; i++) {
      for (size_t j = 0; j < k; j++) {
        double entry = 0;
        for (size_t n = 0; n < k; n++) entry += a[at + i + n * k] * m[at + n * down + j * across];
        row[j] = entry;
      }
      for (size_t j = 0; j < k; j++) {
        double entry = 0;
        for (size_t n = 0; n < k; n++) entry += row[n] * b[at + j + n * k];
        sum[at + i + j * k] += entry;
      }
    }
  }
}

double fg_blocks_trace(size_t count, size_t k, const double *a, const double *b) {
  if (k == 1) return fg_dot(count, a, b);
  double sum = 0;
  for (size_t l = 0; l < count; l++, a += k * k, b += k * k) {
    for (size_t j = 0; j < k; j++) {
      for (size_t i = 0; i < k; i++) sum += a[i + j * k] * b[j + i * k];
    }
  }
  return sum;
}
