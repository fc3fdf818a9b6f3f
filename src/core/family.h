/* From a family's unbounded parameters to the shapes that its rows use. */
#ifndef FG_FAMILY_H
#define FG_FAMILY_H

#include "pass.h"

/* `theta` has family->n_theta entries, on mgcv's scales. */
fg_family fg_family_at(const fg_family *family, double scale, const double *theta);

#endif
