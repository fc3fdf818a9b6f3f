/* The criterion on a frozen model: the rows enter only through an expansion of the deviance and of
   log|H| about one point. It costs no pass, it is exact for a Gaussian model, and otherwise its
   value and gradient are exact where the expansion was made. */
#ifndef FG_CRITERION_H
#define FG_CRITERION_H

#include "system.h"

/* What the passes found at `beta` and `theta`. */
typedef struct {
  double *beta, *theta;
  double deviance;
  double *deviance_slopes; /* in theta; then the second derivatives, packed as modes.h says */
  double total_weight, total_bend;
  double *score; /* followed by its derivative in each theta */
  fg_system *system;
  fg_system *fisher_system; /* whose edf GCV counts; `system` itself if the weights are the same */
  double *adjoint;          /* the gradient of log|H|, or of the edf, in beta and then in theta */
  /* The saturated pass's sums, and where it was made. */
  double *saturated, *saturated_theta;
  double log_scale;
  double rounding; /* a deviance below this is noise */
} fg_expansion;

/* The frozen model at one value of the outer parameters, with the coefficients and the scale at
   their best. */
typedef struct {
  const fg_model *model;
  const fg_expansion *expansion;

  /* From fg_criterion_value(). */
  double *outer;
  double *lambda; /* n_penalties */
  fg_penalty penalty;
  double *step, *theta_step; /* from the expansion's beta and theta */
  double *beta;
  double *theta_slopes; /* the deviance's, at the expansion's beta */
  double theta_change;  /* likewise, its change */
  double decrement;     /* step' H step */
  double movement;      /* step' G step */
  double deviance;
  double edf; /* under GCV */
  double log_scale;
  double value;

  /* From fg_criterion_derivatives(). */
  int size;
  double *gradient;
  double *hessian;
  fg_penalty *parts; /* the derivative of S in each outer parameter */
  double *pulls;     /* likewise of the gradient of half the penalised deviance */
  double *jacobian;  /* likewise of beta */
  double *u;         /* the inverse of H times the adjoint */
  double *traces;    /* tr(A B_j), or the like under GCV */
  double *trace_pairs;

  double *work, *penalty_work, *penalty_traces, *penalty_pairs, *adjoint_pulls;
} fg_criterion;

void fg_criterion_init(fg_criterion *criterion, const fg_model *model,
                       const fg_expansion *expansion, fg_arena *arena);

/* Factors the system at `outer`. Returns 0 if that fails or the value is not finite. */
int fg_criterion_value(fg_criterion *criterion, const double *outer);
/* Where the last successful fg_criterion_value() was. */
void fg_criterion_derivatives(fg_criterion *criterion);

/* The parts that depend on the method: REML and ML, then GCV and UBRE. */
double fg_likelihood_value(fg_criterion *criterion);
void fg_likelihood_derivatives(fg_criterion *criterion);
double fg_prediction_error_value(fg_criterion *criterion);
void fg_prediction_error_derivatives(fg_criterion *criterion);

/* For those parts: sets u from the gradient of some function of beta. The second then gives that
   gradient times the second derivative of beta, less any term in its first derivative. */
void fg_criterion_pull_back(fg_criterion *criterion, const double *gradient);
double fg_criterion_turn(const fg_criterion *criterion, int j, int k);

/* The deviance's second derivative in two thetas. */
static inline double fg_theta_curvature(const fg_criterion *criterion, int j, int k) {
  return criterion->expansion->deviance_slopes[fg_n_theta(criterion->model) + fg_packed(j, k)];
}

/* Beyond this, parameter j's pulls are zero. With levels, most stop at the shared columns. */
static inline size_t fg_pull_extent(const fg_criterion *c, int j) {
  return j < c->model->n_rho && c->model->design->n_levels > 0 ? c->parts[j].extent : c->model->p;
}

#endif
