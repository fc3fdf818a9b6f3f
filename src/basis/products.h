/* The inner loops of Lanczos's iteration, written once (product_loops.h) and compiled for each
   instruction set. Every length is a multiple of FG_WIDEST. */
#ifndef FG_BASIS_PRODUCTS_H
#define FG_BASIS_PRODUCTS_H

#include "cpu/kernels.h"

typedef struct {
  /* out += (B + B')v, where B is zero but for the FG_WIDEST rows that end at `length`. They are in
     `band`, each of that length. So a symmetric matrix is read only once, from one triangle. */
  void (*add_band)(const double *band, size_t length, const double *v, double *out);
  /* out = a'x, for `a` of `rows` by `columns`. */
  void (*project)(const double *a, size_t rows, size_t ld, int columns, const double *x,
                  double *out);
  /* y -= a x. */
  void (*subtract)(const double *a, size_t rows, size_t ld, int columns, const double *x,
                   double *y);
  /* out = factor x, which may be in place. */
  void (*scale)(const double *x, size_t length, double factor, double *out);
} fg_products;

extern const fg_products fg_products_baseline, fg_products_avx2, fg_products_avx512;

#endif
