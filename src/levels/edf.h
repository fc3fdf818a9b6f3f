/* What GCV needs of a system, from the operations that REML uses. A G A is the rate at which A
   falls as G is scaled up, so central differences in that scale stand in for it. They enter only
   the Hessian and the adjoint; the edf and its derivatives at fixed weights are exact. */
#ifndef FG_LEVELS_EDF_H
#define FG_LEVELS_EDF_H

#include "core/system.h"

typedef struct {
  const fg_penalty *total; /* set this at each factorisation */
  fg_penalty scaled;
  fg_penalty *parts;
  double *single, *pairs, *form;
} fg_edf_work;

fg_edf_work fg_edf_work_new(const fg_model *model, fg_arena *arena);

/* As in fg_system_table. `inverse` writes A in the raw basis. */
double fg_edf(fg_system *system, const fg_edf_work *work);
void fg_edf_traces(fg_system *system, fg_edf_work *work, int count, const fg_penalty *parts,
                   double *single, double *pairs);
void fg_edf_form(fg_system *system, fg_edf_work *work, void (*inverse)(fg_system *, double *),
                 double *raw);

#endif
