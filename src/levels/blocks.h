/* Algebra on `count` small square matrices of side k, column-major and end to end. */
#ifndef FG_LEVELS_BLOCKS_H
#define FG_LEVELS_BLOCKS_H

#include <stddef.h>

/* Replaces each symmetric matrix by the inverse F of its lower Cholesky factor, so that F'F is its
   inverse. A column whose pivot is not above `tolerance` times its diagonal is left out, as a zero
   row and column of F. Returns the sum of the log determinants, or NaN if any was left out. */
double fg_blocks_root(size_t count, size_t k, double tolerance, double *blocks);

/* out = a'b. */
void fg_blocks_cross(size_t count, size_t k, const double *a, const double *b, double *out);

/* out = a b, where each `a` and `out` has `rows` rows. */
void fg_blocks_times(size_t count, size_t rows, size_t k, const double *a, const double *b,
                     double *out);

/* The same where each `b` has `columns` columns, and they are `step` apart. */
void fg_blocks_times_any(size_t count, size_t rows, size_t k, size_t columns, const double *a,
                         const double *b, size_t step, double *out);

/* sum += a m b', with m' for m if `transposed`. `row` has room for k numbers. */
void fg_blocks_add_sandwich(size_t count, size_t k, const double *a, const double *m,
                            int transposed, const double *b, double *row, double *sum);

/* The sum of tr(a b). */
double fg_blocks_trace(size_t count, size_t k, const double *a, const double *b);

#endif
