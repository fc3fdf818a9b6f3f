/* Fits a model in as few passes as it can. docs/methods.md has the algorithm, whose stages are
   in approach.h, converge.h, drift.h and optima.h. */
#ifndef FG_FIT_H
#define FG_FIT_H

#include "model.h"

typedef struct {
  int64_t stride;   /* of the subsample that gives starting values; 1 for none */
  double tolerance; /* on the root mean square change in eta, in standard deviations of y */
  int max_iterations;
  int pcg; /* Newton steps come from conjugate gradients */
} fg_control;

/* The caller owns the arrays. `size` is fg_criterion_size(). */
typedef struct {
  double *beta;            /* p; holds the starting values on entry */
  double *outer;           /* n_outer; likewise */
  const double *safe_beta; /* within the range of the link, in case those are not */
  double *gram;            /* fg_working_rows() by p, with Fisher weights */
  double *jacobian;        /* of beta in the outer parameters */
  double *gradient;        /* size */
  double *hessian;         /* size by size */
  double criterion;
  double log_scale;
  int iterations;
  int passes;
  int converged;
  int adrift;   /* it stopped with coefficients still on their way to infinity */
  int boundary; /* steps were being cut short by the range of the link */
} fg_fit;

fg_status fg_fit_model(fg_engine *engine, fg_context *context, const fg_model *model,
                       const fg_control *control, fg_fit *fit);

#endif
