/* The mathematics of the bases. */
#ifndef FG_MARGINS_H
#define FG_MARGINS_H

#include "types.h"
#include "zonal.h"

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

FG_ROW fg_real fg_polyharmonic(fg_real r2, int degree) {
  /* The smallest normal number keeps log(0) finite and changes nothing else. */
  fg_real value = degree % 2 ? fg_sqrt(r2) : fg_log_normal(r2 + 2.2250738585072014e-308);
  for (int i = 0; i < degree / 2; i++) value *= r2;
  return value;
}

/* At squared distance r2. */
FG_ROW fg_real fg_radial_value(fg_radial_function f, fg_real r2) {
  if (f.shape == FG_POLYHARMONIC) return fg_polyharmonic(r2, f.degree);
  if (f.shape >= FG_SOBOLEV) return fg_zonal_value(f, r2);
  if (f.shape == FG_POWER_EXPONENTIAL) {
    const fg_real u2 = r2 * (f.rate * f.rate);
    return fg_exp(f.power == 2 ? -u2 : -fg_exp(0.5 * f.power * fg_log(u2)));
  }
  const fg_real u = f.rate * fg_sqrt(r2);
  const fg_real cubic = f.cubic[0] + u * (f.cubic[1] + u * (f.cubic[2] + u * f.cubic[3]));
  return f.shape == FG_DAMPED_CUBIC ? cubic * fg_exp(-u) : fg_select(u > 1.0, fg_splat(0), cubic);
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
