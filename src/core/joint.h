/* Passes for a model with several linear predictors. To the rest of the core such a model has one
   coefficient vector, one score and one Gram matrix, over its stacked design. The back end sees a
   flat design, in which a block that predictors share appears once. */
#ifndef FG_JOINT_H
#define FG_JOINT_H

#include "engine.h"

/* For the newton, fisher, ladder and adjoint modes. */
fg_status fg_run_stacked(fg_engine *engine, fg_context *context, const fg_pass *pass);

#endif
