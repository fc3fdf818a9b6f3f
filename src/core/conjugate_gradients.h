/* Solves A x = b on the host, for a symmetric A that is known only by its products. */
#ifndef FG_CONJUGATE_GRADIENTS_H
#define FG_CONJUGATE_GRADIENTS_H

#include "arena.h"
#include "pcg.h"

typedef struct {
  int p;
  const double *diagonal; /* of A; entries that are not positive are floored */
  /* out = A v. The two do not overlap. */
  fg_status (*multiply)(void *data, fg_context *context, const double *v, double *out);
  void *data;
} fg_operator;

/* Starts from zero, and polls before each product. |b|^2 must neither overflow nor underflow.
   An operator that is found to be indefinite is an outcome in `state`, not a failure. */
fg_status fg_pcg_solve(const fg_operator *a, const double *b, fg_context *context, fg_arena *arena,
                       fg_pcg_state *state, double *x);

#endif
