/* The REML criterion on a frozen model: the rows enter only through an expansion of the deviance
   and of log|H| about one coefficient vector. It costs no pass, it is exact for a Gaussian model,
   and otherwise its value and gradient are exact where the expansion was made. */
#ifndef FG_CRITERION_H
#define FG_CRITERION_H

#include "system.h"

/* What the passes found at `beta`. */
typedef struct {
  double *beta;
  double deviance;
  double total_weight;
  double *score;
  fg_system *system;
  double *adjoint; /* the gradient of log|H| in beta */
  /* The saturated log-likelihood and its first two derivatives, at log_scale. */
  double saturated[3];
  double log_scale;
  double rounding; /* a deviance below this is noise */
} fg_expansion;

/* The frozen model at one rho, with the coefficients and the scale at their best. */
typedef struct {
  const fg_model *model;
  const fg_expansion *expansion;

  /* From fg_criterion_value(). */
  double *rho;
  double *lambda; /* n_penalties */
  fg_penalty penalty;
  double *step; /* beta less the expansion's */
  double *beta;
  double decrement; /* step' H step */
  double movement;  /* step' G step */
  double penalised_deviance;
  double log_scale;
  double value;

  /* From fg_criterion_derivatives(). The last coordinate is log(scale), if it is estimated. */
  int size;
  double *gradient;
  double *hessian;
  fg_penalty *parts; /* dS/drho_j */
  double *jacobian;  /* dbeta/drho, p by n_rho */
  double *u;         /* the inverse of H times the adjoint */
  double *traces;    /* tr(A dS/drho_j) */
  double *trace_pairs;

  double *work, *penalty_work, *penalty_traces, *penalty_pairs, *pulls, *adjoint_pulls;
} fg_criterion;

void fg_criterion_init(fg_criterion *criterion, const fg_model *model,
                       const fg_expansion *expansion, fg_arena *arena);

/* Factors the system at rho. Returns 0 if that fails or the value is not finite. */
int fg_criterion_value(fg_criterion *criterion, const double *rho);
/* At the rho of the last successful fg_criterion_value(). */
void fg_criterion_derivatives(fg_criterion *criterion);

#endif
