/* Points on the unit sphere: their kernel matrices and well-spread subsets. */
#ifndef FG_SPHERE_H
#define FG_SPHERE_H

#include "core/arena.h"
#include "types.h"

/* Unit vectors, as three columns. */
typedef struct {
  const double *x[3];
  int64_t n;
} fg_points;

/* For finite angles. In degrees, the poles and multiples of 90 are exact. */
void fg_unit_vectors(const double *latitude, const double *longitude, int64_t n, int radians,
                     int threads, double *const *out);

/* The even and odd terms of the sum over l = 1..lmax of coef[l - 1] P_l(1 - w), at n values of w.
 */
void fg_legendre_series(const double *coef, int lmax, const double *w, int64_t n, int threads,
                        double *even, double *odd);

/* The kernel between every point and k centres. If `constrained`, each row is reflected along
   1 + sqrt(k) e_1 and loses its first column, which is a basis for coefficients that sum to zero.
 */
typedef struct {
  fg_points points;
  const double *centres; /* k by 3 */
  int k;
  fg_radial_function kernel;
  int constrained;
  int threads;
} fg_sphere_matrix;

/* `out` is n by k - constrained, and `simd` numbers the supported instruction sets. */
fg_status fg_sphere_fill(const fg_sphere_matrix *matrix, int simd, fg_context *context,
                         fg_arena *arena, double *out);

/* Up to k rows, each the farthest from those before it. See inst/kernels/chord.h. */
typedef struct {
  fg_points points;
  int k;
  int threads;
  int *rows; /* counting from 1, and 0 once every distinct point is taken; rows[0] is given */
} fg_selection;

/* The row, counting from 1, that is best aligned with the mean vector. */
int fg_central_row(const fg_points *points, int threads);

fg_status fg_select_farthest(const fg_selection *selection, fg_context *context, fg_arena *arena);

#endif
