/* Where the rows' terms of the criterion's Hessian cannot be had, Newton steps may overshoot again
   and again. The changes in the gradient over those steps show the curvature that was missing. */
#ifndef FG_SECANT_H
#define FG_SECANT_H

#include "criterion.h"

typedef struct {
  double *last_outer, *last_gradient; /* valid if `has_last` */
  int has_last;
  double *learned; /* n_outer by n_outer */
  double *expected;
  double *last_end, *last_move; /* of the last frozen search; valid if `searched` */
  int searched;
} fg_secant;

fg_secant fg_secant_new(int n_outer, fg_arena *arena);
static inline void fg_secant_forget(fg_secant *secant) { secant->has_last = secant->searched = 0; }

/* Corrects the Hessian of a criterion that has just had its derivatives. */
void fg_secant_correct(fg_secant *secant, fg_criterion *c);

/* After a frozen search from `origin`: the secant through it and the one before (Anderson's method,
   led by the best determined parameters). Returns whether the point in `ahead` is to be trusted. */
int fg_secant_extrapolate(fg_secant *secant, const fg_criterion *c, const double *origin,
                          double *ahead);

#endif
