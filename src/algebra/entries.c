/* Work of one step for each entry of a matrix. */
#include <string.h>

#include "tiles.h"

/* The columns that are transposed together. */
enum { STRIP = 16 };

void fg_copy_matrix(size_t rows, size_t columns, const double *from, size_t ld, double *to) {
  FG_PARALLEL_FOR(fg_sweep_threads(rows < columns ? rows : columns), schedule(static))
  for (size_t j = 0; j < columns; j++) memcpy(to + j * rows, from + j * ld, sizeof(double) * rows);
}

void fg_transpose(size_t rows, size_t columns, const double *from, double *to) {
  FG_PARALLEL_FOR(fg_sweep_threads(rows < columns ? rows : columns), schedule(static))
  for (size_t top = 0; top < rows; top += STRIP) {
    for (size_t j = 0; j < columns; j++) {
      for (size_t i = top; i < top + STRIP && i < rows; i++)
        to[j + i * columns] = from[i + j * rows];
    }
  }
}

void fg_mirror(size_t n, double *a, int from_upper) {
  const size_t down = from_upper ? n : 1;
  const size_t across = from_upper ? 1 : n;
  FG_PARALLEL_FOR(fg_sweep_threads(n), schedule(dynamic))
  for (size_t left = 0; left < n; left += STRIP) {
    for (size_t i = left + 1; i < n; i++) {
      for (size_t j = left; j < left + STRIP && j < i; j++)
        a[j * down + i * across] = a[i * down + j * across];
    }
  }
}

void fg_clear_lower(size_t n, double *a) {
  FG_PARALLEL_FOR(fg_sweep_threads(n), schedule(dynamic, STRIP))
  for (size_t j = 0; j < n; j++) memset(a + j * (n + 1) + 1, 0, sizeof(double) * (n - j - 1));
}

void fg_product_diagonal(size_t n, size_t k, const double *a, const double *b, double *out) {
  FG_PARALLEL_FOR(fg_sweep_threads(n), schedule(static))
  for (size_t top = 0; top < n; top += STRIP) {
    const size_t count = n - top < STRIP ? n - top : STRIP;
    double sums[STRIP] = {0};
    for (size_t j = 0; j < k; j++) {
      for (size_t i = 0; i < count; i++) sums[i] += a[top + i + j * n] * b[j + (top + i) * k];
    }
    memcpy(out + top, sums, sizeof(double) * count);
  }
}

void fg_kronecker(size_t a_rows, size_t a_columns, const double *a, size_t b_rows, size_t b_columns,
                  const double *b, double *out) {
  FG_PARALLEL_FOR(fg_sweep_threads(a_columns * b_columns), schedule(static))
  for (size_t j = 0; j < a_columns * b_columns; j++) {
    const double *left = a + j / b_columns * a_rows;
    const double *right = b + j % b_columns * b_rows;
    double *to = out + j * a_rows * b_rows;
    for (size_t i = 0; i < a_rows; i++) {
      for (size_t k = 0; k < b_rows; k++) *to++ = left[i] * right[k];
    }
  }
}

void fg_traces_with(size_t n, const double *a, int count, const double *b, size_t step,
                    double *scratch, double *traces) {
  fg_transpose(n, n, a, scratch);
  FG_PARALLEL_FOR(fg_algebra_threads(n < 128 ? 1 : count), schedule(static))
  for (int k = 0; k < count; k++) traces[k] = fg_dot(n * n, scratch, b + k * step);
}
