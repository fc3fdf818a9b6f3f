/* The terms of the REML or ML Hessian that the frozen model leaves out. */
#ifndef FG_CURVATURE_H
#define FG_CURVATURE_H

#include "pirls.h"

/* Adds them to the criterion's Hessian, which makes it exact. With a stride above 1 they are
   estimated from that subsample, provided that they turn out to be slight. */
fg_status fg_add_row_curvature(fg_pirls *pirls, int64_t stride);

#endif
