#include "converge.h"

#include <string.h>

#include "curvature.h"
#include "drift.h"
#include "exact.h"

/* After this many frozen searches the rows' curvature evidently matters. */
enum { FROZEN_ITERATIONS = 6, MAX_RETREATS = 25, MAX_ADRIFT_ROUNDS = 5, CALM_ROUNDS = 5 };
/* Past this the rounds are following log|H| down to a point where the coefficients' optimum
   vanishes. The criterion has no minimum there. */
static const double MOST_EXCESS = 5;

/* Halves the last move in rho until the true criterion is no worse than before it. */
static fg_status accept(fg_fitter *f, int *retreats) {
  const fg_criterion *c = &f->pirls.criterion;
  const int m = f->pirls.model->n_outer;
  for (*retreats = 0; *retreats < MAX_RETREATS; ++*retreats) {
    FG_TRY(fg_make_exact(f));
    const double margin = 10 * (fg_value_doubt(f) + f->best_doubt) + 1e-6 + 1e-11 * fabs(c->value);
    if (m == 0 || f->pirls.stuck || fg_has_collapsed(f) || c->value <= f->best_value + margin)
      break;
    f->careful = 1;
    for (int j = 0; j < m; j++) f->trial[j] = (c->outer[j] + f->best_outer[j]) / 2;
    FG_TRY(fg_move_to(f, f->trial));
  }
  memcpy(f->best_beta, f->pirls.expansion.beta, sizeof(double) * c->model->p);
  memcpy(f->best_outer, c->outer, sizeof(double) * m);
  /* After coasting, the first value may hide a long step in a few rows, and rho has little left to
     move. So it is not held against the second. */
  f->best_doubt = isinf(f->best_value) && fg_can_coast(&f->pirls) ? INFINITY : fg_value_doubt(f);
  f->best_value = c->value;
  return FG_OK;
}

static fg_status exact_newton_step(fg_fitter *f, double *gain) {
  fg_criterion *c = &f->pirls.criterion;
  fg_criterion_derivatives(c);
  FG_TRY(fg_add_row_curvature(&f->pirls, 1));
  if (!fg_has_adjoint(&f->pirls) || c->model->method == FG_GCV) fg_secant_correct(&f->secant, c);
  FG_TRY(fg_search_direction(&f->search, c, gain));
  for (int j = 0; j < f->pirls.model->n_outer; j++)
    f->trial[j] = c->outer[j] + f->search.direction[j];
  return fg_move_to(f, f->trial);
}

/* Sets `gain` to the fall in the criterion that is owed to theta, to first order. */
static fg_status frozen_search(fg_fitter *f, double *gain) {
  fg_criterion *c = &f->pirls.criterion;
  FG_TRY(fg_search_minimise(&f->search, c, f->pirls.context));
  for (int j = c->model->n_rho; j < c->model->n_outer; j++) {
    const double moved = c->outer[j] - f->best_outer[j];
    *gain += fabs(c->hessian[j + j * c->size]) * moved * moved;
  }
  return FG_OK;
}

/* With few rows to a level, each frozen search leaves a steady share of the way undone. */
static fg_status extrapolate(fg_fitter *f) {
  const fg_model *model = f->pirls.model;
  if (model->design->n_levels == 0 || model->constant_weights) return FG_OK;
  const int usable =
      fg_secant_extrapolate(&f->secant, &f->pirls.criterion, f->best_outer, f->trial);
  return usable ? fg_move_to(f, f->trial) : FG_OK;
}

/* Takes the steps of a round that can do with the old X'WX. */
static fg_status coast(fg_fitter *f) {
  const fg_model *model = f->pirls.model;
  const double change = fg_step_change(f);
  /* Slow steps show that X'WX has changed enough to need another round anyway. */
  if (fg_can_coast(&f->pirls)) return fg_coast(f, 3 * change, 0.02, f->tolerance / 10);
  /* A step leaves about a quarter of its square, which over many levels can call for another. */
  const int needs_two = model->p * pow(change * change / 4, 2) > 1e-3;
  return model->design->n_levels > 0 && needs_two && change < 0.1 ? fg_coast(f, 1, 0, 0) : FG_OK;
}

static int has_converged(const fg_fitter *f, double gain) {
  const fg_criterion *c = &f->pirls.criterion;
  /* A row that is about to lose its weight makes a narrow minimum, where a slope gains little. */
  for (int j = 0; f->careful && j < c->model->n_rho; j++) {
    if (f->search.direction[j] != 0 && fabs(c->gradient[j]) > 1e-2) return 0;
  }
  return fg_step_movement(f) < f->tolerance && gain < 1e-5 && fg_step_in_few_rows(f) < 1e-3 &&
         (!fg_saturated_is_stale(f, 1e-4) || fg_step_in_theta(f) > 1e-4);
}

/* The flexible model's splines have third derivatives that jump, and so has its criterion's
   gradient. At a minimum on such a kink, the value stays put while the gradient straddles zero. */
static int rests_on_kink(fg_fitter *f, double gain) {
  const fg_criterion *c = &f->pirls.criterion;
  if (fg_has_adjoint(&f->pirls) || !f->careful) return 0;
  if (!(fabs(f->best_value - f->calm.value) < 1e-5)) {
    f->calm.value = f->best_value;
    f->calm.rounds = 0;
  }
  int straddles = 1;
  for (int j = 0; j < c->model->n_outer; j++) {
    f->calm.low[j] = f->calm.rounds ? fmin(f->calm.low[j], c->gradient[j]) : c->gradient[j];
    f->calm.high[j] = f->calm.rounds ? fmax(f->calm.high[j], c->gradient[j]) : c->gradient[j];
    straddles &= f->calm.low[j] < 1e-2 && f->calm.high[j] > -1e-2;
  }
  return ++f->calm.rounds > CALM_ROUNDS && straddles && gain < 1e-5;
}

/* Each step of a fit that is adrift takes H nearer to singularity, so roughly right has to do. */
static int has_drifted_enough(const fg_fitter *f, int rounds) {
  return rounds >= MAX_ADRIFT_ROUNDS || (fg_step_movement(f) < 1e-2 && fg_step_in_theta(f) < 1e-3 &&
                                         !fg_saturated_is_stale(f, 1e-4));
}

static fg_status run_rounds(fg_fitter *f, fg_fit *fit) {
  int frozen_rounds = 0;
  int adrift_rounds = 0;
  int routs = 0;

  f->best_value = f->drift = f->calm.value = INFINITY;
  fg_secant_forget(&f->secant);
  while (fit->iterations < f->control->max_iterations) {
    int retreats = 0;
    double gain = 0;
    f->careful |= frozen_rounds >= FROZEN_ITERATIONS;
    FG_TRY(accept(f, &retreats));
    if (fg_can_hold_drift(f)) {
      FG_TRY(fg_hold_drift(f));
      f->best_value = f->drift = INFINITY;
      FG_TRY(accept(f, &retreats));
    }
    fit->adrift = fg_is_adrift(f);
    fit->iterations++;
    if (f->pirls.stuck || fg_has_collapsed(f)) break;
    FG_TRY(f->careful ? exact_newton_step(f, &gain) : frozen_search(f, &gain));
    frozen_rounds += fg_step_in_theta(f) < 0.3;
    adrift_rounds += fit->adrift;
    fit->converged = fit->adrift ? has_drifted_enough(f, adrift_rounds)
                                 : has_converged(f, gain) || rests_on_kink(f, gain);
    if (fit->converged || (f->careful && fg_excess_trace(&f->pirls.criterion) > MOST_EXCESS)) break;
    /* Back where it was and still no better: the old value was wrong, which may happen once. */
    if (retreats == MAX_RETREATS && ++routs > 1) break;
    if (!f->careful) FG_TRY(extrapolate(f));
    if (!f->careful) FG_TRY(coast(f));
    FG_TRY(fg_follow_search(f));
  }
  fit->boundary = f->pirls.confined && !fit->converged;
  return FG_OK;
}

fg_status fg_converge(fg_fitter *f, fg_fit *fit) {
  for (;;) {
    const fg_status status = run_rounds(f, fit);
    if (status != FG_NUMERICAL || f->pirls.confined || !isfinite(f->best_value)) return status;
    /* H has become singular. From the last sound point, careful rounds may avoid that. If they do
       not, that point shows the user more than an error would. */
    f->pirls.coasting = 0;
    FG_TRY(fg_pirls_begin(&f->pirls, 1, f->best_beta, f->safe_beta, f->best_outer));
    if (f->careful) return FG_OK;
    f->careful = 1;
  }
}

fg_status fg_converge_from_within(fg_fitter *f, fg_fit *fit) {
  static const double barriers[] = {1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 0};
  const double *beta = f->safe_beta;
  const double *outer = fit->outer;
  for (size_t i = 0; i < sizeof barriers / sizeof *barriers; i++) {
    f->pirls.barrier = barriers[i];
    fit->iterations = fit->converged = f->careful = 0;
    FG_TRY(fg_pirls_begin(&f->pirls, 1, beta, f->safe_beta, outer));
    FG_TRY(fg_converge(f, fit));
    beta = f->pirls.expansion.beta;
    outer = f->pirls.criterion.outer;
  }
  return FG_OK;
}
