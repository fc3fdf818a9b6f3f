/* The tile product for an R whose BLAS is not a tuned one, written once (gemm_loops.h) and compiled
   for each instruction set. */
#ifndef FG_ALGEBRA_GEMM_H
#define FG_ALGEBRA_GEMM_H

#include <stddef.h>
#include <string.h>

/* c = alpha op(a) op(b) + beta c, with a sum of k terms in each entry. */
typedef struct {
  const char *ops;
  int k;
  double alpha, beta;
  const double *a, *b;
  double *c;
  int lda, ldb, ldc;
} fg_product;

typedef struct {
  void (*run)(const fg_product *product, int rows, int columns);
} fg_gemm_kernel;

extern const fg_gemm_kernel fg_gemm_baseline, fg_gemm_avx2, fg_gemm_avx512;

#endif
