#include "fit.h"

#include <string.h>

#include "dense.h"
#include "pirls.h"
#include "search.h"

/* After this many frozen searches the rows' curvature evidently matters. */
enum { FROZEN_ITERATIONS = 6, MAX_PIRLS_STEPS = 100, MAX_RETREATS = 25 };

typedef struct {
  fg_pirls pirls;
  fg_search search;
  const fg_control *control;
  double tolerance; /* on step' G step / scale */
  double *rho;      /* scratch */

  /* The last rho whose criterion was accepted. */
  double *best_rho;
  double best_value, best_doubt;

  /* How far the model has moved since the adjoint pass. */
  double *adjoint_traces;
  double drift;
} fitter;

/* The weighted root mean square change in eta that the criterion's step would make. */
static double eta_change(const fitter *f) {
  if (f->pirls.model->constant_weights) return 0;
  return sqrt(fmax(f->pirls.criterion.movement, 0) / f->pirls.expansion.total_weight);
}

static double scaled_movement(const fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  return (c->movement - f->pirls.expansion.rounding) * exp(-c->log_scale);
}

/* The size of the terms that the frozen model leaves out of the criterion's value: the third
   order in the deviance and the second in log|H|. */
static double doubt(const fitter *f) {
  const double change = eta_change(f);
  return change * (fmax(scaled_movement(f), 0) + f->pirls.model->p * change);
}

/* Separated data send unpenalised coefficients to infinity, by steps that stay long while their
   weight vanishes. Going on would only make the system singular. */
static int is_adrift(const fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  double length = 0;
  for (int i = 0; i < f->pirls.model->p; i++)
    length += c->penalty.diagonal[i] > 0 ? 0 : c->step[i] * c->step[i];
  return scaled_movement(f) < 1e-5 && c->movement < 1e-7 * length * f->pirls.expansion.total_weight;
}

static fg_status step(fitter *f, int *moved) {
  f->drift += eta_change(f);
  return fg_pirls_step(&f->pirls, moved);
}

/* Takes Newton steps at the current rho until `measure` is below `limit`. */
static fg_status settle(fitter *f, double (*measure)(const fitter *), double limit) {
  int moved = 1;
  for (int i = 0; i < MAX_PIRLS_STEPS && moved && measure(f) > limit && !is_adrift(f); i++)
    FG_TRY(step(f, &moved));
  return FG_OK;
}

/* Gets near the answer without the passes that make the criterion exact. Each use starts rho
   afresh, since a term that looks straight in a subsample may not be. */
static fg_status approach(fitter *f, int64_t stride, const double *beta, const double *start) {
  int moved = 0;
  for (int j = 0; j < f->pirls.model->n_rho; j++) f->rho[j] = start[j] - log((double)stride);
  FG_TRY(fg_pirls_begin(&f->pirls, stride, beta, f->rho));
  if (stride > 1) FG_TRY(settle(f, eta_change, 0.15));
  FG_TRY(fg_search_minimise(&f->search, &f->pirls.criterion, f->pirls.context));
  FG_TRY(step(f, &moved));
  return settle(f, eta_change, 0.05);
}

/* The adjoint's share of the gradient shrinks as n grows, so on large data one pass serves. */
static fg_status refresh_adjoint(fitter *f) {
  fg_criterion *c = &f->pirls.criterion;
  const int p = f->pirls.model->p;
  const int m = f->pirls.model->n_rho;
  if (f->pirls.model->constant_weights) return FG_OK;

  fg_criterion_derivatives(c);
  double share = 0;
  double staleness = f->drift;
  for (int j = 0; j < m; j++) {
    share = fmax(share, fabs(fg_dot(p, f->pirls.expansion.adjoint, c->jacobian + (size_t)j * p)));
    staleness += fabs(c->traces[j] - f->adjoint_traces[j]) / sqrt(p);
  }
  if (isfinite(f->drift) && share * staleness < sqrt(f->tolerance)) return FG_OK;
  memcpy(f->adjoint_traces, c->traces, sizeof(double) * m);
  f->drift = 0;
  return fg_pirls_adjoint(&f->pirls);
}

static int scale_is_stale(const fitter *f) {
  const fg_expansion *at = &f->pirls.expansion;
  return at->saturated[2] != 0 && fabs(f->pirls.criterion.log_scale - at->log_scale) > 1e-4;
}

/* Makes the criterion's value and gradient at the current rho those of the true model. */
static fg_status make_exact(fitter *f) {
  /* The first value is compared with no other, and its doubt widens the next comparison. */
  FG_TRY(settle(f, doubt, isfinite(f->best_value) ? 1e-3 : 3e-2));
  for (int i = 0; i < 5 && scale_is_stale(f); i++) {
    FG_TRY(fg_pirls_saturated(&f->pirls, f->pirls.criterion.log_scale));
  }
  return refresh_adjoint(f);
}

/* Moves the criterion to `rho`, or towards best_rho until the system can be factored. */
static fg_status move_to(fitter *f, double *rho) {
  for (int i = 0; i < MAX_RETREATS; i++) {
    if (fg_criterion_value(&f->pirls.criterion, rho)) return FG_OK;
    for (int j = 0; j < f->pirls.model->n_rho; j++) rho[j] = (rho[j] + f->best_rho[j]) / 2;
  }
  return fg_fail(f->pirls.context, FG_NUMERICAL, "The REML criterion cannot be evaluated.");
}

/* Halves the last move in rho until the true criterion is no worse than before it. */
static fg_status accept(fitter *f, int *retreats) {
  const fg_criterion *c = &f->pirls.criterion;
  const int m = f->pirls.model->n_rho;
  for (*retreats = 0; *retreats < MAX_RETREATS; ++*retreats) {
    FG_TRY(make_exact(f));
    const double margin = 10 * (doubt(f) + f->best_doubt) + 1e-6 + 1e-11 * fabs(c->value);
    if (m == 0 || c->value <= f->best_value + margin) break;
    for (int j = 0; j < m; j++) f->rho[j] = (c->rho[j] + f->best_rho[j]) / 2;
    FG_TRY(move_to(f, f->rho));
  }
  memcpy(f->best_rho, c->rho, sizeof(double) * m);
  f->best_value = c->value;
  f->best_doubt = doubt(f);
  return FG_OK;
}

static fg_status exact_newton_step(fitter *f, double *gain) {
  fg_criterion *c = &f->pirls.criterion;
  fg_criterion_derivatives(c);
  FG_TRY(fg_pirls_curvature(&f->pirls, 1));
  FG_TRY(fg_search_direction(&f->search, c, gain));
  for (int j = 0; j < f->pirls.model->n_rho; j++) f->rho[j] = c->rho[j] + f->search.direction[j];
  return move_to(f, f->rho);
}

static fg_status converge(fitter *f, fg_fit *fit) {
  int careful = 0;
  f->best_value = f->drift = INFINITY;
  while (fit->iterations < f->control->max_iterations) {
    int retreats = 0;
    int moved = 0;
    double gain = 0;
    FG_TRY(accept(f, &retreats));
    const int adrift = is_adrift(f);
    fit->iterations++;
    careful |= retreats > 0 || fit->iterations > FROZEN_ITERATIONS;
    FG_TRY(careful ? exact_newton_step(f, &gain)
                   : fg_search_minimise(&f->search, &f->pirls.criterion, f->pirls.context));
    const int still = scaled_movement(f) < f->tolerance && gain < 1e-5;
    if ((still || (adrift && scaled_movement(f) < 1e-2)) && !scale_is_stale(f)) {
      fit->converged = 1;
      break;
    }
    if (retreats == MAX_RETREATS) break;
    FG_TRY(step(f, &moved));
  }
  return FG_OK;
}

static fg_status report(fitter *f, fg_fit *fit) {
  fg_criterion *c = &f->pirls.criterion;
  const size_t p = f->pirls.model->p;
  const size_t m = f->pirls.model->n_rho;
  fg_criterion_derivatives(c);
  FG_TRY(fg_pirls_curvature(&f->pirls, f->control->stride));
  FG_TRY(fg_pirls_fisher(&f->pirls));
  memcpy(fit->beta, c->beta, sizeof(double) * p);
  memcpy(fit->gram, fg_system_gram(f->pirls.expansion.system), sizeof(double) * p * p);
  for (size_t i = 0; i < m; i++) fit->rho[i] = c->rho[i];
  for (size_t i = 0; i < p * m; i++) fit->jacobian[i] = c->jacobian[i];
  for (int i = 0; i < c->size; i++) fit->gradient[i] = c->gradient[i];
  for (int i = 0; i < c->size * c->size; i++) fit->hessian[i] = c->hessian[i];
  fit->criterion = c->value;
  fit->log_scale = c->log_scale;
  fit->passes = f->pirls.passes;
  return FG_OK;
}

static fg_status fit_in(fg_arena *arena, fg_engine *engine, fg_context *context,
                        const fg_model *model, const fg_control *control, fg_fit *fit) {
  fitter f = {.control = control,
              .tolerance = control->tolerance * control->tolerance * (double)engine->data.n,
              .rho = fg_doubles(arena, model->n_rho),
              .best_rho = fg_doubles(arena, model->n_rho),
              .adjoint_traces = fg_doubles(arena, model->n_rho)};
  fg_search_init(&f.search, model->n_rho, fit->rho, arena);
  FG_TRY(fg_pirls_init(&f.pirls, engine, context, model, arena));

  if (control->stride > 1 && !model->constant_weights) {
    FG_TRY(approach(&f, control->stride, fit->beta, fit->rho));
    FG_TRY(approach(&f, 1, f.pirls.criterion.beta, fit->rho));
  } else {
    FG_TRY(fg_pirls_begin(&f.pirls, 1, fit->beta, fit->rho));
  }
  FG_TRY(converge(&f, fit));
  return report(&f, fit);
}

fg_status fg_fit_model(fg_engine *engine, fg_context *context, const fg_model *model,
                       const fg_control *control, fg_fit *fit) {
  fg_arena arena = {0};
  const fg_status status = fit_in(&arena, engine, context, model, control, fit);
  fg_arena_free(&arena);
  return status;
}
