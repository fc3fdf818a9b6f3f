/* Penalised iteratively reweighted least squares: every pass that a fit makes starts here. */
#ifndef FG_PIRLS_H
#define FG_PIRLS_H

#include "criterion.h"

typedef struct {
  fg_engine *engine;
  fg_context *context;
  const fg_model *model;
  fg_expansion expansion;
  fg_criterion criterion;
  int64_t stride;
  int has_gram;
  double ridge; /* on the raw coefficients, while on a subsample */
  int passes;   /* over all the rows */
  double *raw_coef, *raw_score, *raw_matrix, *vectors;
} fg_pirls;

fg_status fg_pirls_init(fg_pirls *pirls, fg_engine *engine, fg_context *context,
                        const fg_model *model, fg_arena *arena);

/* Expands about `beta` on the rows that `stride` picks, and evaluates the criterion at rho. */
fg_status fg_pirls_begin(fg_pirls *pirls, int64_t stride, const double *beta, const double *rho);

/* Moves the expansion to the criterion's beta, or as far towards it as lowers the penalised
   deviance, and evaluates the criterion there. `moved` is 0 if no step does. */
fg_status fg_pirls_step(fg_pirls *pirls, int *moved);

/* Each of these refreshes one more part of the expansion, then the criterion's value. */
fg_status fg_pirls_adjoint(fg_pirls *pirls);
fg_status fg_pirls_saturated(fg_pirls *pirls, double log_scale);

/* Adds the rows' terms to the criterion's Hessian, which makes it exact. With a stride above 1
   they are estimated from that subsample, provided that they turn out to be slight. */
fg_status fg_pirls_curvature(fg_pirls *pirls, int64_t stride);

/* Leaves the Fisher-weighted Gram matrix at the criterion's beta in the system. */
fg_status fg_pirls_fisher(fg_pirls *pirls);

#endif
