/* What the host and the device must agree on about the model matrix. */
#ifndef FG_TYPES_H
#define FG_TYPES_H

#ifdef __CUDACC_RTC__
#define FG_SHARED static __device__ __forceinline__
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef unsigned short uint16_t;
#else
#include <math.h>
#include <stdint.h>
#define FG_SHARED static inline
#endif

enum { FG_MAX_MARGINS = 8, FG_MAX_CELLS = 65536 };

typedef enum { FG_STORED, FG_FACTOR, FG_SPLINE, FG_RADIAL, FG_ZONAL } fg_margin_kind;

/* A function of distance r, with u = rate r. */
typedef enum {
  FG_POLYHARMONIC,      /* r^degree if that is odd, and r^degree log(r^2) if it is even */
  FG_DAMPED_CUBIC,      /* cubic(u) exp(-u), which gives the Matern correlations */
  FG_TRUNCATED_CUBIC,   /* cubic(u) up to u = 1, and then zero */
  FG_POWER_EXPONENTIAL, /* exp(-u^power) */
  /* The rest are kernels on the unit sphere, where r is the chord: see zonal.h. */
  FG_SOBOLEV, /* of order 2 */
  FG_PSEUDO,  /* of order `degree` */
  FG_FOLDED_TABLE
} fg_radial_shape;

enum { FG_CELL_TERMS = 8 };

typedef struct {
  fg_radial_shape shape;
  int degree;
  double rate;
  double power;
  double cubic[4]; /* the constant first */
  int cells;
  const double *table; /* [2][cells][FG_CELL_TERMS], on the device aligned to its cells */
} fg_radial_function;

/* A basis in one group of covariates. A row has `width` adjacent nonzeros among `columns`.
   Every input is used as x[j] - shift[j]. */
typedef struct {
  fg_margin_kind kind;
  int columns;
  int width;
  int n_inputs;
  const double *const *x;
  const double *shift;

  /* FG_STORED: a column of ones if width > n_inputs, then each input times its scale. */
  const double *scale;

  /* FG_FACTOR: the indicator of `level`, which counts from 1. */
  const int *level;

  /* FG_SPLINE: a polynomial in each of n_knots + 1 cells, the outer two unbounded. Cell c has
     its origin at knots[max(c - 1, 0)], its first nonzero in column first[c], and the
     coefficients coef[c][0..degree][0..width). A cyclic input is wrapped into the knots. */
  int n_knots;
  int degree;
  int cyclic;
  const double *knots;
  const int *first;
  const double *coef;

  /* FG_RADIAL: `radial` of the distance to each of knots[input][0..n_knots), then the monomials
     with exponents powers[input][0..n_monomials), all times coef[..][0..width).
     FG_ZONAL: the same for unit vectors, with a column for each knot and then a column of ones. It
     has no `coef`, so a row is cheap. */
  fg_radial_function radial;
  int n_monomials;
  const int *powers;
} fg_margin;

/* How many rows of `width` a spline's or a radial margin's `coef` has. */
FG_SHARED int64_t fg_coef_rows(const fg_margin *margin) {
  if (margin->kind == FG_ZONAL) return 0;
  if (margin->kind == FG_RADIAL) return margin->n_knots + margin->n_monomials;
  return (int64_t)(margin->n_knots + 1) * (margin->degree + 1);
}

/* The row-wise Kronecker product of some margins; the last varies fastest. */
typedef struct {
  int n_margins;
  int margins[FG_MAX_MARGINS];
  int first; /* column in the design */
  int columns;
} fg_block;

#endif
