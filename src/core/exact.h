/* Brings the frozen model up to date, with no more passes than its errors call for. */
#ifndef FG_EXACT_H
#define FG_EXACT_H

#include "fitter.h"

/* Makes the criterion's value and gradient at the current rho those of the true model. */
fg_status fg_make_exact(fg_fitter *f);

/* How far from the truth the value may still be. */
double fg_value_doubt(const fg_fitter *f);

#endif
