#ifndef FG_ALGEBRA_FACTOR_SPREAD_H
#define FG_ALGEBRA_FACTOR_SPREAD_H

#include "core/arena.h"

typedef struct {
  int p, count;
  const double *whitening;  /* W, p by p, in any basis for its rows */
  const double *rates;      /* each L_j in that basis: its diagonal, or all of it if `dense` */
  int dense;                /* a dense L_j is positive semidefinite */
  const double *covariance; /* V, count by count */
} fg_factor_rates;

/* out = T, p by p, as factor_spread.c defines it. */
fg_status fg_factor_spread(const fg_factor_rates *in, fg_context *context, fg_arena *arena,
                           double *out);

#endif
