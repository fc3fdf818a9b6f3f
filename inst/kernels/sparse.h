/* Sparse QR factors, laid out for solving; docs/sparse-qr.md has the method. The same arrays serve
   the CPU and the GPU. A right-hand side is a vector y whose first n entries become the solution.
 */
#ifndef FG_SPARSE_H
#define FG_SPARSE_H

#include "types.h"

enum {
  FG_PANEL_WIDTH = 8, /* the most reflectors in a panel */
  FG_SHORT_TASK = 32, /* a panel with no more rows than this, or a row with no more entries */
  FG_MOST_GPU_LANES = 8
};

/* Tasks in the order of their levels. Those of a level are independent, and all short or all long.
   Task t has the entries index[start[t]] to index[start[t + 1] - 1] of y. */
typedef struct {
  int n_levels;
  const int *level_start;
  const int *start;
  const int *index;
  const void *values; /* float or double */
} fg_schedule;

typedef struct {
  int m, n;
  int single;
  const int *slot; /* row i of a right-hand side goes to y[slot[i]] */

  /* Panel t applies width[t] reflectors I - u u' in turn. From values[first_value[t]] it has the
     products u_j'u_k for k = 1, 2, ... and j < k, and then a row of the u's for each entry. */
  fg_schedule panels;
  const int *width;
  const int *first_value;

  /* The rows of a triangle with columns of unit length. A row's first entry is the one it solves
     for, with the reciprocal of the diagonal as its value. */
  fg_schedule rows;

  const int *position; /* coefficient j is y[position[j]] / norm[j] */
  const double *norm;
} fg_sparse_qr;

FG_SHARED int fg_panel_products(int width) { return width * (width - 1) / 2; }

/* The power of two by which a right-hand side is divided, so that a float can hold it. */
FG_SHARED double fg_sparse_unit(double largest) {
  int exponent;
  (void)frexp(largest, &exponent);
  return ldexp(1.0, exponent < -1000 ? -1000 : exponent > 1000 ? 1000 : exponent);
}

#endif
