/* The mathematics of the bases. */
#ifndef FG_MARGINS_H
#define FG_MARGINS_H

#include "types.h"

FG_ROW double fg_spline_input(const fg_margin *margin, int64_t row) {
  const double u = margin->x[0][row] - margin->shift[0];
  if (!margin->cyclic) return u;
  const double low = margin->knots[0];
  const double high = margin->knots[margin->n_knots - 1];
  if (u > high) return low + fmod(u - high, high - low);
  return u < low ? high - fmod(low - u, high - low) : u;
}

/* The cell of each of `count` inputs: the number of knots at or below it. The searches advance
   together and without branches, so that their loads overlap. */
FG_ROW void fg_spline_cells(const fg_margin *margin, const double *u, int count, int *cell) {
  for (int i = 0; i < count; i++) cell[i] = 0;
  for (int span = margin->n_knots; span > 1; span -= span / 2) {
    const int half = span / 2;
    FG_UNROLL
    for (int i = 0; i < count; i++) cell[i] += half & -(margin->knots[cell[i] + half] <= u[i]);
  }
  for (int i = 0; i < count; i++) cell[i] += margin->knots[cell[i]] <= u[i];
}

FG_ROW double fg_spline_origin(const fg_margin *margin, int cell) {
  return margin->knots[cell - (cell > 0)];
}

/* The thin-plate kernel at squared distance r2, up to its constant: r^(2m - d) in odd
   dimensions and r^(2m - d) log(r^2) in even ones. */
FG_ROW fg_real fg_thin_plate(fg_real r2, int dimension, int order) {
  const int odd = dimension % 2;
  /* The smallest normal number keeps log(0) finite and changes nothing else. */
  fg_real value = odd ? fg_sqrt(r2) : fg_log_normal(r2 + 2.2250738585072014e-308);
  for (int i = odd; i < order - dimension / 2; i++) value *= r2;
  return value;
}

FG_ROW double fg_monomial(const fg_margin *margin, int64_t row, int which) {
  double value = 1;
  for (int j = 0; j < margin->n_inputs; j++) {
    const double u = margin->x[j][row] - margin->shift[j];
    for (int k = 0; k < margin->powers[j * margin->n_monomials + which]; k++) value *= u;
  }
  return value;
}

#endif
