/* The costly parts of building a reduced-rank radial basis (Wood 2003). */
#ifndef FG_RADIAL_H
#define FG_RADIAL_H

#include "core/arena.h"
#include "types.h"

/* `constant` times the kernel of `basis` between its knots, which are sorted if they have one
   dimension. The rows of `basis` are not read. */
typedef struct {
  fg_margin basis;
  double constant;
  int threads;
} fg_knot_kernel;

/* The whole n_knots by n_knots matrix. */
fg_status fg_kernel_matrix(const fg_knot_kernel *kernel, fg_arena *arena, double *matrix);

/* How to run Lanczos's iteration. A truncated basis depends slightly on where the iteration starts
   and stops, and its signs wholly. */
typedef struct {
  int k;
  int steps;           /* at most; from k to n_knots */
  double tolerance;    /* for residuals, relative to the largest eigenvalue */
  const double *start; /* n_knots values, of any norm */
} fg_iteration;

/* The k eigenpairs of largest magnitude, in descending order of value. */
fg_status fg_kernel_eigen(const fg_knot_kernel *kernel, const fg_iteration *rule,
                          fg_context *context, fg_arena *arena, double *values, double *vectors);

/* A copy of f's table with one cell to a cache line, or NULL if it has none. */
const double *fg_aligned_table(const fg_radial_function *f, fg_arena *arena);

/* Whether f is a polynomial times an exponential, whose sums can be carried along a line. */
int fg_has_pieces(const fg_radial_function *f);

/* Expands sum_j weights[j] kernel(x, knots[j]) to the given degree in each of the n_knots + 1 cells
   of a spline margin, in linear time. Adds coefficient k of cell c to
   taylor[(c (degree + 1) + k) step]. The kernel has pieces. */
void fg_kernel_pieces(const fg_knot_kernel *kernel, int degree, const double *weights,
                      double *taylor, size_t step);

/* Fills a zeroed `table` for the spline margin that is the kernel's basis. `coef` has a column for
   each of the margin's: its weight on each knot, then its `terms` coefficients of 1, x, ... */
void fg_kernel_table(const fg_knot_kernel *kernel, const double *coef, int terms, double *table);

enum { FG_MAX_DEGREE = 15 };

#endif
