/* The costly parts of building a thin-plate regression spline (Wood 2003). */
#ifndef FG_THIN_PLATE_H
#define FG_THIN_PLATE_H

#include "core/arena.h"
#include "types.h"

/* `constant` times the kernel of `basis` between its knots, which are sorted if they have one
   dimension. Only the knots, n_knots, n_inputs and degree of `basis` are read. */
typedef struct {
  fg_margin basis;
  double constant;
  int threads;
} fg_knot_kernel;

/* The whole n_knots by n_knots matrix. */
fg_status fg_kernel_matrix(const fg_knot_kernel *kernel, fg_arena *arena, double *matrix);

/* The k eigenpairs of largest magnitude, in descending order of value. */
fg_status fg_kernel_eigen(const fg_knot_kernel *kernel, int k, fg_context *context, fg_arena *arena,
                          double *values, double *vectors);

/* In one dimension, f(x) = sum_j weights[j] |x - knots[j]|^degree is a polynomial in each of the
   n + 1 cells of a spline margin. Adds coefficient k of cell c to taylor[(c (degree + 1) + k)
   step]. It takes linear time. */
void fg_kernel_pieces(const double *knots, int n, int degree, const double *weights, double *taylor,
                      size_t step);

enum { FG_MAX_DEGREE = 15 };

#endif
