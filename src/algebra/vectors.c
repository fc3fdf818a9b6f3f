/* Work that is too slight for threads. */
#include "core/arena.h"
#include "tiles.h"

void fg_gemv(const char *op, int m, int n, double alpha, const double *a, const double *x,
             double beta, double *y) {
  const int one = 1;
  const int lda = m > 0 ? m : 1;
  F77_CALL(dgemv)(op, &m, &n, &alpha, a, &lda, x, &one, &beta, y, &one FCONE);
}

double fg_dot(size_t n, const double *x, const double *y) {
  /* Separate sums need not wait for each other. */
  double sums[8] = {0};
  size_t i = 0;
  for (; i + 8 <= n; i += 8) {
#pragma GCC unroll 8
    for (size_t j = 0; j < 8; j++) sums[j] += x[i + j] * y[i + j];
  }
  for (; i < n; i++) sums[0] += x[i] * y[i];
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

double fg_norm(int n, const double *x) { return F77_CALL(dnrm2)(&n, x, &(int){1}); }

double fg_trace(size_t n, const double *a) {
  double sum = 0;
  for (size_t i = 0; i < n; i++) sum += a[i * (n + 1)];
  return sum;
}

double fg_trace_of_product(size_t n, const double *a, const double *b) {
  double sum = 0;
  for (size_t j = 0; j < n; j++) {
    for (size_t i = 0; i < n; i++) sum += a[i + j * n] * b[j + i * n];
  }
  return sum;
}

fg_status fg_eigen(int n, double *a, double *values) {
  fg_arena arena = {0};
  int n_work = 34 * n;
  int info = 0;
  double *work = fg_doubles(&arena, n_work);
  if (!work) return FG_NO_MEMORY;
  F77_CALL(dsyev)("V", "L", &n, a, &n, values, work, &n_work, &info FCONE FCONE);
  fg_arena_free(&arena);
  return info == 0 ? FG_OK : FG_NUMERICAL;
}

fg_status fg_eigen_tridiagonal(int n, double *diagonal, double *off, double *vectors) {
  fg_arena arena = {0};
  int n_work = 1 + 4 * n + n * n;
  int n_indices = 3 + 5 * n;
  int info = 0;
  double *work = fg_doubles(&arena, n_work);
  int *indices = fg_take(&arena, n_indices, sizeof(int));
  const fg_status status = fg_arena_status(&arena);
  if (status == FG_OK) {
    F77_CALL(dstedc)
    ("I", &n, diagonal, off, vectors, &n, work, &n_work, indices, &n_indices, &info FCONE);
  }
  fg_arena_free(&arena);
  return info == 0 ? status : FG_NUMERICAL;
}
