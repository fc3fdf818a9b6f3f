/* Dense algebra, which src/algebra provides. Matrices are column-major. Large ones are shared among
   threads, so a parallel region may call these only if fg_algebra_threads() sized it. */
#ifndef FG_DENSE_H
#define FG_DENSE_H

#include <stddef.h>

#include "status.h"

/* c = alpha op(a) op(b) + beta c, which is m by n. `ops` is "NN", "TN" or "NT". */
void fg_gemm(const char *ops, int m, int n, int k, double alpha, const double *a, int lda,
             const double *b, int ldb, double beta, double *c, int ldc);

/* c = op(a) op(b), which is n by n, in at least its lower triangle. */
void fg_gemm_lower(const char *ops, int n, int k, const double *a, int lda, const double *b,
                   int ldb, double *c, int ldc);

/* Sets what multiplies matrices: 0 is the BLAS, and 1 or more our kernel for that one of the
   supported instruction sets. A negative `choice` takes the faster. Returns the choice made. */
int fg_choose_products(int choice);

/* Each gives `to` no gaps between its columns. */
void fg_copy_matrix(size_t rows, size_t columns, const double *from, size_t ld, double *to);
void fg_transpose(size_t rows, size_t columns, const double *from, double *to);

/* Zeros what is below the diagonal. */
void fg_clear_lower(size_t n, double *a);

void fg_kronecker(size_t a_rows, size_t a_columns, const double *a, size_t b_rows, size_t b_columns,
                  const double *b, double *out);

/* The diagonal of a b, for a of n by k. */
void fg_product_diagonal(size_t n, size_t k, const double *a, const double *b, double *out);

/* Copies one triangle of a square matrix over the other. */
void fg_mirror(size_t n, double *a, int from_upper);

/* y = alpha op(a) x + beta y, for a of m by n. `op` is "N" or "T". */
void fg_gemv(const char *op, int m, int n, double alpha, const double *a, const double *x,
             double beta, double *y);

double fg_dot(size_t n, const double *x, const double *y);
double fg_norm(int n, const double *x);

/* tr(a) and tr(a b), for matrices of n by n. */
double fg_trace(size_t n, const double *a);
double fg_trace_of_product(size_t n, const double *a, const double *b);
/* tr(a b) for each of `count` matrices b, which lie `step` apart. `scratch` is n by n. */
void fg_traces_with(size_t n, const double *a, int count, const double *b, size_t step,
                    double *scratch, double *traces);

/* The lower Cholesky factor, in place, spoiling the upper triangle. Returns 0 unless `a` is
   positive definite. */
int fg_cholesky(int n, double *a);
void fg_cholesky_solve(int n, const double *factor, int n_rhs, double *b);
void fg_cholesky_invert(int n, const double *factor, double *inverse);

/* Fills the first rows of `root`, which is n by n, with a matrix whose cross-product is `gram`, and
   returns their number. A variable counts as dependent once the others explain all but a share
   `tolerance` of it, or all but rounding if that is negative. `work` has n (n + 2) doubles. */
int fg_gram_root(size_t n, const double *gram, double tolerance, double *root, double *work,
                 int *order);

enum { FG_QR_WORK = 32 };

/* Leaves the R factor of `a`, which is m by n, in its upper triangle. `work` has FG_QR_WORK doubles
   for each column. */
void fg_qr(int m, int n, double *a, int ld, double *work);
/* The same for the columns that lie further than their `floors` from the span of those before
   them. The others' floors become -1. Returns the number kept. */
int fg_qr_in_order(int m, int n, double *a, int ld, double *work, double *floors);
/* b = b triangle^-1, for b of `rows` by n. */
void fg_divide_by_upper(int n, const double *triangle, int rows, double *b);

/* Eigenvalues in ascending order; the vectors replace `a`. */
fg_status fg_eigen(int n, double *a, double *values);
/* The same for a tridiagonal matrix, whose diagonal becomes the values. Spoils `off`. */
fg_status fg_eigen_tridiagonal(int n, double *diagonal, double *off, double *vectors);

static inline void fg_add_corner(size_t n, const double *corner, double *to, size_t ld) {
  for (size_t j = 0; j < n; j++) {
    for (size_t i = 0; i < n; i++) to[i + j * ld] += corner[i + j * n];
  }
}

#endif
