#include "optima.h"

#include <string.h>

#include "converge.h"

/* Beyond this many coefficients the searches are most of a fit's time, so one has to do. */
enum { MAX_RESTARTS = 3, MAX_RESTART_SIZE = 500 };

/* Follows the frozen model to the optimum that it has found. One that breaks down is no rival. */
static fg_status converge_elsewhere(fg_fitter *f, fg_fit *rival) {
  int moved = 0;
  fg_status status = fg_take_step(f, &moved);
  if (status == FG_OK) status = fg_converge(f, rival);
  return status == FG_NUMERICAL ? FG_OK : status;
}

static fg_status restart(fg_fitter *f, int from_below, fg_fit *fit) {
  fg_criterion *c = &f->pirls.criterion;
  for (int i = 0; i < MAX_RESTARTS && fit->converged && !f->pirls.confined && !fg_is_adrift(f);
       i++) {
    const double target = c->value - 1e-5;
    memcpy(f->home_beta, c->beta, sizeof(double) * c->model->p);
    memcpy(f->home_outer, c->outer, sizeof(double) * c->model->n_outer);
    FG_TRY(fg_search_again(&f->search, c, from_below, f->pirls.context));
    const double benefit = fg_step_movement(f) > 1e-2 ? fmin(fg_step_doubt(f), 0.5) : 0;
    if (!(c->value < target + benefit)) return fg_move_to(f, f->home_outer);

    fg_fit rival = {0};
    FG_TRY(converge_elsewhere(f, &rival));
    if (rival.converged && c->value < target && !f->pirls.confined) continue;
    FG_TRY(fg_pirls_begin(&f->pirls, 1, f->home_beta, f->safe_beta, f->home_outer));
    fit->iterations = fit->converged = 0;
    return fg_converge(f, fit);
  }
  return FG_OK;
}

fg_status fg_seek_better_optimum(fg_fitter *f, fg_fit *fit) {
  const fg_model *model = f->pirls.model;
  if (model->n_rho == 0 || model->p > MAX_RESTART_SIZE) return FG_OK;
  FG_TRY(restart(f, 0, fit));
  /* ML can have distant optima, each well determined, and a subsample favours the smoother. */
  return model->method == FG_ML && f->control->stride > 1 ? restart(f, 1, fit) : FG_OK;
}
