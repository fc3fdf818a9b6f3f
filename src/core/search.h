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

/* Moves a criterion that has a value to the minimum of its frozen model. */
fg_status fg_search_minimise(fg_search *search, fg_criterion *criterion, fg_context *context);

/* From a minimum, where the criterion has its derivatives, searches again with the smoothing
   parameters that it leaves loose set low, or `from_below` with them all far lower. The end may be
   the same, better or worse. */
fg_status fg_search_again(fg_search *search, fg_criterion *criterion, int from_below,
                          fg_context *context);

#endif
