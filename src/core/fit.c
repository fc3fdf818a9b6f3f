#include "fit.h"

#include <string.h>

#include "approach.h"
#include "converge.h"
#include "curvature.h"
#include "drift.h"
#include "optima.h"

static void add_centre(const fg_model *model, double sign, const double *from, double *to) {
  for (int i = 0; i < model->p; i++)
    to[i] = from[i] + (model->centre ? sign * model->centre[i] : 0);
}

static fg_status report(fg_fitter *f, fg_fit *fit) {
  fg_criterion *c = &f->pirls.criterion;
  const size_t p = f->pirls.model->p;
  const size_t m = f->pirls.model->n_outer;
  fg_criterion_derivatives(c);
  FG_TRY(fg_add_row_curvature(&f->pirls, f->control->stride));
  /* Only the expansion's own coefficients are known to be within the range of the link. */
  if (!fit->converged || f->pirls.confined)
    memcpy(c->beta, f->pirls.expansion.beta, sizeof(double) * p);
  const fg_system *fisher = NULL;
  FG_TRY(fg_pirls_fisher(&f->pirls, &fisher));
  add_centre(f->pirls.model, 1, c->beta, fit->beta);
  if (fg_system_gram(fisher) != fit->gram)
    memcpy(fit->gram, fg_system_gram(fisher), sizeof(double) * fg_working_rows(f->pirls.model) * p);
  for (size_t i = 0; i < m; i++) fit->outer[i] = c->outer[i];
  for (size_t i = 0; i < p * m; i++) fit->jacobian[i] = c->jacobian[i];
  for (int i = 0; i < c->size; i++) fit->gradient[i] = c->gradient[i];
  for (int i = 0; i < c->size * c->size; i++) fit->hessian[i] = c->hessian[i];
  fit->criterion = c->value;
  fit->log_scale = c->log_scale;
  fit->passes = f->pirls.passes;
  return FG_OK;
}

static fg_status fit_from(fg_fitter *f, int64_t stride, const double *beta, int may_hold,
                          fg_fit *fit) {
  fit->iterations = fit->converged = f->careful = f->pirls.tether.size = 0;
  f->pirls.barrier = 0;
  FG_TRY(fg_approach(f, stride, beta, fit->outer));
  /* Only here, since a held criterion cannot be compared with any other. */
  f->may_hold = may_hold;
  const fg_status status = fg_converge(f, fit);
  f->may_hold = 0;
  return status;
}

static fg_status optimise(fg_fitter *f, int may_hold, fg_fit *fit) {
  fg_status status = fit_from(f, f->control->stride, fit->beta, may_hold, fit);
  /* A subsample knows nothing of rows far beyond its range, and can lead to a singular system. */
  if (status == FG_NUMERICAL && f->control->stride > 1)
    status = fit_from(f, 1, f->safe_beta, may_hold, fit);
  FG_TRY(status);
  if (fit->boundary && f->pirls.engine->data.family.variant == FG_COMPOSED)
    FG_TRY(fg_converge_from_within(f, fit));
  FG_TRY(fg_seek_better_optimum(f, fit));
  if (f->pirls.tether.size == 0) return FG_OK;
  FG_TRY(fg_release_drift(f));
  fit->iterations = fit->converged = 0;
  return fg_converge(f, fit);
}

static fg_status fit_in(fg_arena *arena, fg_engine *engine, fg_context *context,
                        const fg_model *model, const fg_control *control, fg_fit *fit) {
  fg_fitter f;
  FG_TRY(fg_fitter_init(&f, engine, context, model, control, fit->outer, arena));
  add_centre(model, -1, fit->beta, fit->beta);
  add_centre(model, -1, fit->safe_beta, f.safe_beta);
  fg_status status = optimise(&f, model->n_outer > 0 && model->method != FG_GCV, fit);
  /* Going on with separated data can end in a singular system, where stopping early does not. */
  if (status == FG_NUMERICAL && f.pirls.tether.stiffness) status = optimise(&f, 0, fit);
  FG_TRY(status);
  return report(&f, fit);
}

fg_status fg_fit_model(fg_engine *engine, fg_context *context, const fg_model *model,
                       const fg_control *control, fg_fit *fit) {
  fg_arena arena = {0};
  const fg_status status = fit_in(&arena, engine, context, model, control, fit);
  fg_arena_free(&arena);
  return status;
}
