/* Separated data send unpenalised coefficients to infinity, by steps that stay long while their
   weight vanishes. */
#ifndef FG_DRIFT_H
#define FG_DRIFT_H

#include "fitter.h"

/* Whether they have gone so far that going on would only make the system singular. */
int fg_is_adrift(const fg_fitter *f);

/* When separation is complete, every row loses its weight along with its deviance. */
int fg_has_collapsed(const fg_fitter *f);

/* Notes the step that is about to be taken, and lengthens it if it is one of a steady drift. */
void fg_hasten_drift(fg_fitter *f);

/* Each step of a drift lowers log|H|, which hides any rise in the criterion. So the
   coefficients that are adrift are held where they are, while the rest converge. */
int fg_can_hold_drift(const fg_fitter *f);
fg_status fg_hold_drift(fg_fitter *f);
fg_status fg_release_drift(fg_fitter *f);

#endif
