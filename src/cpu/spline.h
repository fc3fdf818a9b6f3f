/* What the CPU prepares for a spline margin, so that its rows cost less. */
#ifndef FG_SPLINE_H
#define FG_SPLINE_H

#include "layout.h"

/* Sets the margin's `straight` columns aside, and lays out the rest of `whole` for the rows. */
fg_status fg_spline_prepare(fg_cpu_margin *margin, const fg_margin *whole, int64_t n,
                            fg_arena *arena);

/* Writes the cells of `count` rows, at most FG_TILE, from row `first`. */
void fg_spline_locate(const fg_cpu_margin *margin, int64_t first, int count, uint16_t *cells);

/* A radial basis has a knot at every value of a heavily tied input. If all `n` rows lie on knots,
   this keeps only the table's constant terms, and makes the degree 0. */
void fg_spline_flatten(fg_cpu_margin *margin, int64_t n);

/* On a cell, a combination of the columns is one polynomial. Spreading gives its four coefficients
   for every cell. Folding goes back from every cell's sums of s, s h, s h^2 and s h^3 to X's. Both
   add to their destination, and need a degree of at most 3. */
void fg_spline_spread(const fg_cpu_margin *margin, const double *coef, double *polynomials);
void fg_spline_fold(const fg_cpu_margin *margin, const double *moments, double *score);

/* The sums of h^0 to h^7 in each cell give X'1 and X'X. The first function adds those of `count`
   rows from `first`. In the second, `basis` has the whole table of a dense margin. */
enum { FG_CELL_POWERS = 8 };
void fg_add_cell_powers(const fg_cpu_margin *margin, int64_t first, int count, double *powers);
void fg_moments_from_powers(const fg_margin *basis, const double *powers, double *sums,
                            double *gram);

/* Upper bounds on the absolute row sums of a margin times a map, over equal pieces of each cell. */
typedef struct {
  const fg_cpu_margin *margin;
  int pieces;
  double *rates;  /* pieces to a unit of input, by cell */
  double *bounds; /* [cell][piece] */
} fg_spline_bounds;

/* Whether bounds exist for the margin, and cost less than `n` rows would. */
int fg_is_worth_bounding(const fg_cpu_margin *margin, int64_t n);

/* `map` has a row of `size` for each column. */
fg_status fg_spline_bound(fg_spline_bounds *found, const fg_cpu_margin *margin, const double *map,
                          int size, int64_t n, fg_arena *arena);

/* Multiplies each of `products` by the bound of its row, from row `first`. */
void fg_apply_bounds(const fg_spline_bounds *bounds, int64_t first, int count, double *products);

#endif
