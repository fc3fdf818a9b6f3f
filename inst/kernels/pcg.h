/* What the host and the device must agree on about conjugate gradients. */
#ifndef FG_PCG_H
#define FG_PCG_H

#include "types.h"

typedef enum { FG_PCG_CONVERGED, FG_PCG_INDEFINITE, FG_PCG_LIMIT, FG_PCG_OVERFLOW } fg_pcg_outcome;

/* What the next product is for: a step, the true residual of x, or nothing. */
typedef enum { FG_PCG_SEARCHING, FG_PCG_CHECKING, FG_PCG_FINISHED } fg_pcg_phase;

/* The caller sets the first two fields, and reads the next three once the phase is FINISHED. */
typedef struct {
  double tolerance;
  int max_iterations;
  fg_pcg_outcome outcome;
  int iterations;
  double residual; /* |b - A x| / |b|, from x itself */
  fg_pcg_phase phase;
  double b_squared, r_dot_z;
} fg_pcg_state;

/* Each has p elements. Between steps, the operator turns `direction` into `product`. */
typedef struct {
  int p;
  const double *b, *diagonal;
  double *x, *r, *inverse, *direction, *product;
} fg_pcg_vectors;

#endif
