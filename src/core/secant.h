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
} fg_secant;

fg_secant fg_secant_new(int n_outer, fg_arena *arena);

/* Each corrects the Hessian of a criterion that has just had its derivatives: from the last step
   alone, or from them all where the missing part is large in several directions. */
void fg_secant_from_last(fg_secant *secant, fg_criterion *c);
void fg_secant_from_all(fg_secant *secant, fg_criterion *c);

#endif
