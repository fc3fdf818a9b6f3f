/* The rounds that take a fit to a minimum of the true criterion. */
#ifndef FG_CONVERGE_H
#define FG_CONVERGE_H

#include "fitter.h"

/* Goes on from the current expansion, and counts its rounds in fit->iterations. */
fg_status fg_converge(fg_fitter *f, fg_fit *fit);

/* Steps can jam against the edge of the link's range, even when the optimum is inside it. A
   barrier keeps them off the edge, and is then lowered to nothing. */
fg_status fg_converge_from_within(fg_fitter *f, fg_fit *fit);

#endif
