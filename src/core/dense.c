#define USE_FC_LEN_T
#include "dense.h"

#include <R_ext/BLAS.h>
#include <R_ext/Lapack.h>

#include "arena.h"

static int leading(int rows) { return rows > 0 ? rows : 1; }

void fg_gemm(const char *ops, int m, int n, int k, double alpha, const double *a, int lda,
             const double *b, int ldb, double beta, double *c, int ldc) {
  if (m == 0 || n == 0) return;
  lda = leading(lda);
  ldb = leading(ldb);
  F77_CALL(dgemm)(ops, ops + 1, &m, &n, &k, &alpha, a, &lda, b, &ldb, &beta, c, &ldc FCONE FCONE);
}

void fg_gemv(const char *op, int m, int n, double alpha, const double *a, const double *x,
             double beta, double *y) {
  const int one = 1;
  const int lda = leading(m);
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

int fg_cholesky(int n, double *a) {
  int info = 0;
  F77_CALL(dpotrf)("L", &n, a, &n, &info FCONE);
  return info == 0;
}

void fg_cholesky_solve(int n, const double *factor, int n_rhs, double *b) {
  int info = 0;
  F77_CALL(dpotrs)("L", &n, &n_rhs, factor, &n, b, &n, &info FCONE);
}

void fg_cholesky_invert(int n, double *factor) {
  int info = 0;
  F77_CALL(dpotri)("L", &n, factor, &n, &info FCONE);
  for (size_t j = 0; j < (size_t)n; j++) {
    for (size_t i = 0; i < j; i++) factor[i + j * n] = factor[j + i * n];
  }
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
