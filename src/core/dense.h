/* BLAS and LAPACK behind C signatures. Column-major; never call these from a parallel region. */
#ifndef FG_DENSE_H
#define FG_DENSE_H

#include <stddef.h>

#include "status.h"

/* c = alpha op(a) op(b) + beta c, which is m by n. `ops` is "NN", "TN" or "NT". */
void fg_gemm(const char *ops, int m, int n, int k, double alpha, const double *a, int lda,
             const double *b, int ldb, double beta, double *c, int ldc);

/* y = alpha op(a) x + beta y, for a of m by n. `op` is "N" or "T". */
void fg_gemv(const char *op, int m, int n, double alpha, const double *a, const double *x,
             double beta, double *y);

double fg_dot(size_t n, const double *x, const double *y);

/* tr(a) and tr(a b), for matrices of n by n. */
double fg_trace(size_t n, const double *a);
double fg_trace_of_product(size_t n, const double *a, const double *b);

/* The lower Cholesky factor, in place. Returns 0 unless `a` is positive definite. */
int fg_cholesky(int n, double *a);
void fg_cholesky_solve(int n, const double *factor, int n_rhs, double *b);
/* Replaces a factor by the whole inverse. */
void fg_cholesky_invert(int n, double *factor);

/* Eigenvalues in ascending order; the vectors replace `a`. */
fg_status fg_eigen(int n, double *a, double *values);
/* The same for a tridiagonal matrix, whose diagonal becomes the values. Spoils `off`. */
fg_status fg_eigen_tridiagonal(int n, double *diagonal, double *off, double *vectors);

#endif
