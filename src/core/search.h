/* Newton's method in the outer parameters. */
#ifndef FG_SEARCH_H
#define FG_SEARCH_H

#include "criterion.h"

typedef struct {
  const double *centre; /* they stay within a wide box about this */
  double *direction, *origin, *trial;
  int *active;
  double *matrix, *values;
} fg_search;

void fg_search_init(fg_search *search, int n_outer, const double *centre, fg_arena *arena);

/* Sets search->direction from the criterion's derivatives, and `gain` to the first-order fall
   along it, which is 0 at a minimum. */
fg_status fg_search_direction(fg_search *search, const fg_criterion *criterion, double *gain);

/* tr(A L_j) cannot exceed tr(S+ L_j) unless negative weights make G indefinite. Then the criterion
   falls without bound as H nears singularity, and this measures how near that is. */
double fg_excess_trace(const fg_criterion *criterion);

/* Moves a criterion that has a value to the minimum of its frozen model. */
fg_status fg_search_minimise(fg_search *search, fg_criterion *criterion, fg_context *context);

/* An entry of the criterion's Hessian, once the scale is profiled out. */
double fg_search_curvature(const fg_criterion *criterion, int j, int k);

#endif
