/* A Newton step by conjugate gradients, in place of the one that the criterion's factor gave. */
#ifndef FG_PCG_STEP_H
#define FG_PCG_STEP_H

#include "criterion.h"

/* Replaces the criterion's step and beta. An iterate that has not converged still goes downhill. */
fg_status fg_step_by_pcg(fg_criterion *criterion, const fg_engine *engine, fg_context *context);

#endif
