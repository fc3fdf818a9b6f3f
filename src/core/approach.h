/* The first stage of a fit, which gets near the answer by cheap passes. */
#ifndef FG_APPROACH_H
#define FG_APPROACH_H

#include "fitter.h"

/* Leaves an expansion on all the rows, from the starting values `beta` and `outer`, by way of the
 * subsample that `stride` picks. */
fg_status fg_approach(fg_fitter *f, int64_t stride, const double *beta, const double *outer);

#endif
