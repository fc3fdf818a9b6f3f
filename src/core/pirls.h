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
  int coasting;    /* expansions correct the last Gram matrix, and do not make their own */
  int confined;    /* the last step was cut short by the range of the link */
  int stuck;       /* to next to nothing */
  double fraction; /* of the last step that was taken */
  double barrier;  /* see fg_rows */
  double *ridge;   /* on the raw coefficients' distance from `anchor`, while on a subsample */
  struct {
    int size;          /* the first so many working coefficients are tethered, if any */
    double *stiffness; /* size by size */
    double *anchor, *stretch, *pull;
  } tether;
  int passes; /* over all the rows */
  double *anchor, *sums, *raw_centre, *raw_coef, *raw_score, *raw_matrix, *vectors;
  double *raw_gram;               /* the last one, which is raw_matrix unless the fit can coast */
  double *last_coef, *last_score; /* raw, from the last expansion */
} fg_pirls;

/* `stride` is that of the subsample which is to give starting values. */
fg_status fg_pirls_init(fg_pirls *pirls, fg_engine *engine, fg_context *context,
                        const fg_model *model, int64_t stride, fg_arena *arena);

/* Whether passes without a Gram matrix are cheap enough to stand in for some of those with one. */
static inline int fg_can_coast(const fg_pirls *pirls) {
  return pirls->raw_gram != pirls->raw_matrix;
}

/* Completes and runs a pass whose mode is set, with `coef` in the working basis. By default it is
   at the expansion's theta, on its rows, with its sums in pirls->sums. Its scores go to
   pirls->raw_score. */
fg_status fg_pirls_run(fg_pirls *pirls, fg_pass *pass, int n_coef, const double *coef);

/* Expands about `beta` on the rows that `stride` picks, and evaluates the criterion at `outer`. If
   the deviance is not finite there, it moves towards `safe` until it is. */
fg_status fg_pirls_begin(fg_pirls *pirls, int64_t stride, const double *beta, const double *safe,
                         const double *outer);

/* Moves the expansion to the criterion's theta and beta, or as far towards that beta as lowers the
   penalised deviance, and evaluates the criterion there. `moved` is 0 if no step does. */
fg_status fg_pirls_step(fg_pirls *pirls, int *moved);

/* Whether the family has the third derivatives that an adjoint pass needs. */
static inline int fg_has_adjoint(const fg_pirls *pirls) {
  return !fg_is_joint(pirls->model) || pirls->engine->data.family.n_theta == 0;
}

/* Each of these refreshes one more part of the expansion, then the criterion's value. The
   first needs the criterion's derivatives. */
fg_status fg_pirls_adjoint(fg_pirls *pirls);
fg_status fg_pirls_saturated(fg_pirls *pirls);

/* Returns the system with the Fisher-weighted Gram matrix at the criterion's beta and theta. */
fg_status fg_pirls_fisher(fg_pirls *pirls, const fg_system **system);

#endif
