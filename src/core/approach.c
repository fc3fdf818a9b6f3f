#include "approach.h"

#include <string.h>

enum { MAX_APPROACHES = 10 };

/* The subsample's Gram matrix steers until eta is within about 0.001. A search on the true one,
   from `start` again, then leaves rho so near its end that one adjoint pass will serve. */
static fg_status leave_subsample(fg_fitter *f, const double *start) {
  fg_criterion *c = &f->pirls.criterion;
  int moved = 0;
  FG_TRY(fg_search_minimise(&f->search, c, f->pirls.context));
  FG_TRY(fg_coast(f, 1, 0.5, 1e-6 * c->model->n_used));
  FG_TRY(fg_search_minimise(&f->search, c, f->pirls.context));
  FG_TRY(fg_take_step(f, &moved));
  FG_TRY(fg_settle(f, fg_step_change, 0.05));
  memcpy(f->best_outer, c->outer, sizeof(double) * c->model->n_outer);
  memcpy(f->trial, c->outer, sizeof(double) * c->model->n_outer);
  memcpy(f->trial, start, sizeof(double) * c->model->n_rho);
  FG_TRY(fg_move_to(f, f->trial));
  return fg_search_minimise(&f->search, c, f->pirls.context);
}

/* Gets near the answer without the passes that make the criterion exact. Each search starts rho
   afresh, since a term that looks straight in a subsample, or at the wrong theta, may not be. */
static fg_status approach_on(fg_fitter *f, int64_t stride, const double *beta, const double *theta,
                             const double *start) {
  fg_criterion *c = &f->pirls.criterion;
  const int n_rho = c->model->n_rho;
  const size_t theta_bytes = sizeof(double) * fg_n_theta(c->model);
  const int fresh = !f->pirls.has_gram;
  for (int j = 0; j < n_rho; j++) f->trial[j] = start[j] - log((double)stride);
  memcpy(f->trial + n_rho, theta, theta_bytes);
  f->pirls.coasting = !fresh && fg_can_coast(&f->pirls);
  FG_TRY(fg_pirls_begin(&f->pirls, stride, beta, f->safe_beta, f->trial));
  if (f->pirls.coasting) return leave_subsample(f, start);
  if (fresh) FG_TRY(fg_settle(f, fg_step_change, 0.15));
  for (int i = 1;; i++) {
    int moved = 0;
    FG_TRY(fg_search_minimise(&f->search, c, f->pirls.context));
    const int near = (fg_is_joint(c->model) ? fg_step_change(f) : fg_step_in_theta(f)) < 0.1 ||
                     i == MAX_APPROACHES;
    FG_TRY(fg_take_step(f, &moved));
    FG_TRY(fg_settle(f, fg_step_change, 0.05));
    if (near) return FG_OK;
    if (fg_saturated_is_stale(f, 0.01)) FG_TRY(fg_pirls_saturated(&f->pirls));
    memcpy(f->trial + n_rho, c->outer + n_rho, theta_bytes);
    memcpy(f->best_outer, c->outer, sizeof(double) * c->model->n_outer);
    FG_TRY(fg_move_to(f, f->trial));
  }
}

fg_status fg_approach(fg_fitter *f, int64_t stride, const double *beta, const double *outer) {
  const fg_model *model = f->pirls.model;
  const fg_criterion *c = &f->pirls.criterion;
  const double *theta = outer + model->n_rho;
  f->pirls.has_gram = f->pirls.coasting = 0;
  f->most_weight = 0;
  if (stride > 1 && !model->constant_weights) {
    FG_TRY(approach_on(f, stride, beta, theta, outer));
    return approach_on(f, 1, c->beta, c->outer + model->n_rho, outer);
  }
  if (fg_n_theta(model) > 0 || fg_is_joint(model)) return approach_on(f, 1, beta, theta, outer);
  return fg_pirls_begin(&f->pirls, 1, beta, f->safe_beta, outer);
}
