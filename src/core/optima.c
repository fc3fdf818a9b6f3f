#include "optima.h"

#include <string.h>

#include "converge.h"

/* Beyond this many coefficients the searches are most of a fit's time, so one has to do. */
enum { MAX_RESTARTS = 3, MAX_RESTART_SIZE = 500 };
/* A log smoothing parameter with less curvature has a standard error above 1.2. */
static const double LOOSE_CURVATURE = 0.7;
/* Below the first guess by this much, a term is free enough to take work from its rivals. */
static const double RESTART_DROP = 3;
/* And by this much, it is all but unpenalised. */
static const double DEEP_DROP = 12;
/* An optimum must be lower by this much to count as another. */
static const double LEAST_GAIN = 1e-5;

/* Each of these starts at an optimum, with its derivatives and a copy in f->trial. It changes that
   to a point from which to search again, or returns 0. It may leave the criterion anywhere. */
typedef int (*new_start)(fg_fitter *f);

static int is_loose(const fg_criterion *c, int j) {
  return fg_search_curvature(c, j, j) < LOOSE_CURVATURE;
}

static int with_loose_terms_free(fg_fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  int any = 0;
  for (int j = 0; j < c->model->n_rho; j++) {
    if (!is_loose(c, j)) continue;
    f->trial[j] = f->search.centre[j] - RESTART_DROP;
    any = 1;
  }
  return any;
}

/* The lowest point of a coarse scan along each loose parameter, if it beats the optimum. */
static int with_one_term_moved(fg_fitter *f) {
  static const double offsets[] = {-4, -2, 0, 2, 4, 15};
  fg_criterion *c = &f->pirls.criterion;
  double lowest = c->value - LEAST_GAIN;
  double best_rho = 0;
  int best = -1;
  for (int j = 0; j < c->model->n_rho; j++) {
    for (size_t k = 0; is_loose(c, j) && k < sizeof offsets / sizeof *offsets; k++) {
      f->trial[j] = f->search.centre[j] + offsets[k];
      if (!(fg_criterion_value(c, f->trial) && c->value < lowest)) continue;
      lowest = c->value;
      best_rho = f->trial[j];
      best = j;
    }
    f->trial[j] = f->home_outer[j];
  }
  if (best >= 0) f->trial[best] = best_rho;
  return best >= 0;
}

static int with_all_terms_free(fg_fitter *f) {
  for (int j = 0; j < f->pirls.model->n_rho; j++)
    f->trial[j] = fmin(f->trial[j], f->search.centre[j]) - DEEP_DROP;
  return 1;
}

/* Whether the frozen model, searched from where it is, has an optimum that may be below `target`.
 */
static fg_status screen(fg_fitter *f, double target, int *promising) {
  fg_criterion *c = &f->pirls.criterion;
  FG_TRY(fg_search_minimise(&f->search, c, f->pirls.context));
  const double benefit = fg_step_movement(f) > 1e-2 ? fmin(fg_step_doubt(f), 0.5) : 0;
  *promising = c->value < target + benefit;
  return FG_OK;
}

/* A rival that breaks down has not converged. */
static fg_status converge_elsewhere(fg_fitter *f, fg_fit *rival) {
  f->careful = 0;
  fg_status status = fg_follow_search(f);
  if (status == FG_OK) status = fg_converge(f, rival);
  return status == FG_NUMERICAL ? FG_OK : status;
}

/* Unless `screened`, the rows are visited whatever the frozen model says. */
static fg_status restart(fg_fitter *f, new_start choose, int screened, fg_fit *fit) {
  fg_criterion *c = &f->pirls.criterion;
  for (int i = 0; i < MAX_RESTARTS && fit->converged && !f->pirls.confined && !fit->adrift; i++) {
    const double target = c->value - LEAST_GAIN;
    const int careful = f->careful;
    memcpy(f->home_beta, c->beta, sizeof(double) * c->model->p);
    memcpy(f->home_outer, c->outer, sizeof(double) * c->model->n_outer);
    memcpy(f->trial, c->outer, sizeof(double) * c->model->n_outer);
    fg_criterion_derivatives(c);
    int promising = choose(f) && fg_criterion_value(c, f->trial);
    if (promising && (screened || i > 0)) FG_TRY(screen(f, target, &promising));
    if (!promising) return fg_move_to(f, f->home_outer);

    fg_fit rival = {0};
    FG_TRY(converge_elsewhere(f, &rival));
    if (rival.converged && !rival.adrift && c->value < target && !f->pirls.confined) continue;
    FG_TRY(fg_pirls_begin(&f->pirls, 1, f->home_beta, f->safe_beta, f->home_outer));
    fit->iterations = fit->converged = 0;
    f->careful = careful;
    return fg_converge(f, fit);
  }
  return FG_OK;
}

fg_status fg_seek_better_optimum(fg_fitter *f, fg_fit *fit) {
  const fg_model *model = f->pirls.model;
  const int subsampled = f->control->stride > 1;
  if (model->n_rho == 0 || model->p > MAX_RESTART_SIZE) return FG_OK;
  /* A frozen model that did not lead to this optimum may not show another. */
  const int screened = !f->careful || subsampled || !fg_has_adjoint(&f->pirls);
  FG_TRY(restart(f, with_loose_terms_free, screened, fit));
  FG_TRY(restart(f, with_one_term_moved, 1, fit));
  /* ML can have distant optima, each well determined, and a subsample favours the smoother. */
  if (model->method != FG_ML || !subsampled) return FG_OK;
  return restart(f, with_all_terms_free, !f->rough, fit);
}
