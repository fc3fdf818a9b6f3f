/* Wahba's (1981) kernels on the unit sphere, as functions of the squared chord r2. A dot product
   would lose nearby points. With t the cosine of the angle, u = r2 / 4 is (1 - t) / 2. Any r2
   gives a finite value, since vector code evaluates a few lanes that it then ignores. */
#ifndef FG_ZONAL_H
#define FG_ZONAL_H

#include "chord.h"

/* Keeps a logarithm finite where its factor vanishes. */
#define FG_NEARLY_ZERO 1e-300

/* The constant first. */
FG_ROW fg_real fg_ascending(const double *coef, int count, fg_real x) {
  fg_real sum = fg_splat(coef[count - 1]);
  FG_UNROLL
  for (int i = count - 2; i >= 0; i--) sum = sum * x + coef[i];
  return sum;
}

/* The lesser of u and 1 - u. */
FG_ROW fg_real fg_folded(fg_real r2) {
  const fg_real x = fg_select(r2 > 2.0, 1.0 - 0.25 * r2, 0.25 * r2);
  return fg_select(x > 0.0, x, fg_splat(0));
}

/* 4 pi K = 1 - pi^2 / 6 + Li2(1 - u). Euler's reflection brings the argument to x <= 1/2, where
   the dilogarithm is a short series in y = -log(1 - x), with B_2j / (2j + 1)! as coefficients. */
FG_ROW fg_real fg_sobolev(fg_real r2) {
  FG_TABLE bernoulli[] = {1.0,
                          1.0 / 36,
                          -1.0 / 3600,
                          1.0 / 211680,
                          -1.0 / 10886400,
                          1.0 / 526901760,
                          -4.0647616451442255e-11,
                          8.921691020456453e-13};
  const fg_real x = fg_folded(r2);
  const fg_real rest = 1.0 - x;
  /* The first term restores what rounding `rest` lost. */
  const fg_real y = (x + (rest - 1.0)) - fg_log_normal(rest);
  const fg_real dilogarithm = y * (fg_ascending(bernoulli, 8, y * y) - 0.25 * y);
  const fg_real near = 1.0 + (y * fg_log_normal(x + FG_NEARLY_ZERO) - dilogarithm);
  return 0.07957747154594767 * fg_select(r2 > 2.0, dilogarithm - 0.6449340668482264, near);
}

/* 2 pi K = p(u) log(1 + 1 / r) + q(u) r + s(u), for r = sqrt(u) and three polynomials. */
FG_ROW fg_real fg_pseudo(fg_real r2, int order) {
  FG_TABLE pqs[4][3][5] = {
      {{0, 2}, {-2}, {1.0 / 2}},
      {{0, -1, 3}, {0, -3}, {1.0 / 12, 3.0 / 2}},
      {{0, 0, -2, 10.0 / 3}, {0, 8.0 / 9, -10.0 / 3}, {1.0 / 72, -1.0 / 6, 5.0 / 3}},
      {{0, 0, 1.0 / 4, -5.0 / 2, 35.0 / 12},
       {0, 0, 55.0 / 36, -35.0 / 12},
       {1.0 / 480, -1.0 / 72, -25.0 / 48, 35.0 / 24}}};
  const fg_real u = 0.25 * r2;
  const fg_real r = fg_sqrt(u);
  const fg_real logarithm = fg_log_normal((1.0 + r) / (r + FG_NEARLY_ZERO));
  return 0.15915494309189535 *
         (fg_ascending(pqs[order - 1][0], 5, u) * logarithm +
          fg_ascending(pqs[order - 1][1], 4, u) * r + fg_ascending(pqs[order - 1][2], 4, u));
}

/* The polynomial at x in the table's cell number `cell`. */
#ifdef __CUDACC_RTC__
FG_ROW fg_real fg_cell_value(const double *table, fg_real cell, fg_real x) {
  /* Known alignment allows loads of two coefficients at a time. */
  const void *coef = __builtin_assume_aligned(table + (int)cell * FG_CELL_TERMS, 16);
  return fg_ascending((const double *)coef, FG_CELL_TERMS, x);
}
#else
#include "transpose.h"

/* Loading whole cells and transposing them is several times faster than gathering. */
FG_ROW fg_real fg_cell_value(const double *table, fg_real cell, fg_real x) {
  const fg_bits starts = (fg_bits)(cell * (double)FG_CELL_TERMS + FG_ROUNDER);
  fg_real coef[FG_CELL_TERMS];
  FG_UNROLL
  for (int top = 0; top < FG_CELL_TERMS; top += FG_LANES) {
    FG_UNROLL
    for (int i = 0; i < FG_LANES; i++) coef[top + i] = fg_load(table + (uint32_t)starts[i] + top);
    fg_transpose(coef + top);
  }
  fg_real sum = coef[FG_CELL_TERMS - 1];
  FG_UNROLL
  for (int k = FG_CELL_TERMS - 2; k >= 0; k--) sum = sum * x + coef[k];
  return sum;
}
#endif

/* A truncated series oscillates about evenly in s = sqrt(1 - |t|). Cell c is a polynomial in
   s (cells - 1) - c, from -1/2 to 1/2, and the cells for negative t follow the others. */
FG_ROW fg_real fg_table_position(int cells, fg_real r2) {
  const fg_real first = fg_select(r2 > 2.0, fg_splat(cells), fg_splat(0));
  return first + fg_sqrt(2.0 * fg_folded(r2)) * (double)(cells - 1);
}

FG_ROW fg_real fg_table_value(const double *table, fg_real position) {
  const fg_real cell = fg_round(position);
  return fg_cell_value(table, cell, position - cell);
}

FG_ROW fg_real fg_zonal_value(fg_radial_function f, fg_real r2) {
  if (f.shape == FG_FOLDED_TABLE) return fg_table_value(f.table, fg_table_position(f.cells, r2));
  return f.shape == FG_SOBOLEV ? fg_sobolev(r2) : fg_pseudo(r2, f.degree);
}

#endif
