/* The criterion can have several optima: a term may be straight or curved, and of two that overlap
 * either may do the work. */
#ifndef FG_OPTIMA_H
#define FG_OPTIMA_H

#include "fitter.h"

/* Moves a converged fit to a better optimum, if it finds one. */
fg_status fg_seek_better_optimum(fg_fitter *f, fg_fit *fit);

#endif
