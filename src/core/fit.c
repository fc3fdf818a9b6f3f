#include "fit.h"

#include <string.h>

#include "curvature.h"
#include "dense.h"
#include "pcg_step.h"
#include "search.h"
#include "secant.h"

/* After this many frozen searches the rows' curvature evidently matters. */
enum { FROZEN_ITERATIONS = 6, MAX_PIRLS_STEPS = 100, MAX_RETREATS = 25, MAX_APPROACHES = 10 };
enum { MAX_COASTS = 4 };
/* Beyond this many coefficients the searches are most of a fit's time, so one has to do. */
enum { MAX_RESTARTS = 3, MAX_RESTART_SIZE = 500 };

typedef struct {
  fg_pirls pirls;
  fg_search search;
  fg_secant secant;
  const fg_control *control;
  double tolerance; /* on step' G step / scale */
  double *safe_beta;
  double *trial;
  double most_weight; /* the largest total that the rows have had */

  /* The last outer parameters whose criterion was accepted. */
  double *best_outer;
  double best_value, best_doubt;

  /* How far the model has moved since the adjoint pass. */
  double *adjoint_traces;
  double drift;
  double old_share; /* in the gradient, of the adjoint that the pass replaced */

  /* Where the last frozen search ended, and its move; valid if `searched`. */
  double *last_end, *last_move;
  int searched;

  /* The best optimum so far, while another is tried. */
  double *home_beta, *home_outer;
} fitter;

static double scaled_movement(const fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  return (c->movement - f->pirls.expansion.rounding) * exp(-c->log_scale);
}

static double theta_change(const fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  return sqrt(fg_dot(fg_n_theta(c->model), c->theta_step, c->theta_step));
}

/* How much the criterion's step would change the weights: its weighted root mean square in eta, in
   units over which they bend, or its length in theta. */
static double change(const fitter *f) {
  const fg_expansion *at = &f->pirls.expansion;
  if (f->pirls.model->constant_weights) return 0;
  const double in_eta = sqrt(f->pirls.criterion.movement * at->total_bend) / at->total_weight;
  /* Weights that jump do not bend, so the step counts in standard deviations too. */
  const double in_spread =
      at->total_bend > 0 ? 0 : sqrt(fmax(scaled_movement(f), 0) / f->pirls.model->n_used);
  return fmax(in_eta + in_spread, theta_change(f));
}

/* The size of the terms that the frozen model leaves out of the criterion's value: the third
   order in the deviance and the second in log|H|. */
static double doubt(const fitter *f) {
  const fg_model *model = f->pirls.model;
  const double in_theta = model->n_used * theta_change(f) * theta_change(f);
  return change(f) * (fmax(scaled_movement(f), 0) + in_theta + model->p * change(f));
}

/* Separated data send unpenalised coefficients to infinity, by steps that stay long while their
   weight vanishes. Going on would only make the system singular. */
static int is_adrift(const fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  double length = 0;
  for (int i = 0; i < f->pirls.model->p; i++)
    length += c->penalty.diagonal[i] > 0 ? 0 : c->step[i] * c->step[i];
  return c->model->separable && theta_change(f) < 1e-3 && scaled_movement(f) < 1e-5 &&
         c->movement < 1e-7 * length * f->pirls.expansion.total_weight;
}

/* When separation is complete, every row loses its weight along with its deviance. */
static int has_collapsed(const fitter *f) {
  const fg_expansion *at = &f->pirls.expansion;
  return fabs(at->deviance) < 1e-12 && at->total_weight < 1e-12 * f->most_weight;
}

static fg_status step(fitter *f, int *moved) {
  *moved = 0;
  if (f->pirls.stuck || has_collapsed(f)) return FG_OK;
  f->most_weight = fmax(f->most_weight, f->pirls.expansion.total_weight);
  f->drift += change(f);
  if (f->control->pcg)
    FG_TRY(fg_step_by_pcg(&f->pirls.criterion, f->pirls.engine, f->pirls.context));
  return fg_pirls_step(&f->pirls, moved);
}

/* Takes steps that make no Gram matrix, while the one after the next is expected to move by more
   than `limit` and the ratio of two steps stays below `slowest`. `rate` is a first guess at that.
 */
static fg_status coast(fitter *f, double rate, double slowest, double limit) {
  int moved = 1;
  f->pirls.coasting = 1;
  for (int i = 0; i < MAX_COASTS && moved && rate * rate * scaled_movement(f) > limit; i++) {
    const double before = scaled_movement(f);
    FG_TRY(step(f, &moved));
    rate = sqrt(scaled_movement(f) / before);
    if (!(rate < slowest)) break;
  }
  f->pirls.coasting = f->pirls.stuck = 0;
  return FG_OK;
}

/* Takes Newton steps at the current rho until `measure` is below `limit`. */
static fg_status settle(fitter *f, double (*measure)(const fitter *), double limit) {
  int moved = 1;
  for (int i = 0; i < MAX_PIRLS_STEPS && moved && measure(f) > limit && !is_adrift(f); i++)
    FG_TRY(step(f, &moved));
  return FG_OK;
}

/* Moves the criterion to `outer`, or towards best_outer until the system can be factored. */
static fg_status move_to(fitter *f, double *outer) {
  for (int i = 0; i < MAX_RETREATS; i++) {
    if (fg_criterion_value(&f->pirls.criterion, outer)) return FG_OK;
    for (int j = 0; j < f->pirls.model->n_outer; j++) outer[j] = (outer[j] + f->best_outer[j]) / 2;
  }
  return fg_fail(f->pirls.context, FG_NUMERICAL, "The criterion cannot be evaluated.");
}

static int saturated_is_stale(const fitter *f, double limit) {
  const fg_expansion *at = &f->pirls.expansion;
  const fg_criterion *c = &f->pirls.criterion;
  int stale = at->saturated[2] != 0 && fabs(c->log_scale - at->log_scale) > limit;
  for (int j = 0; j < fg_n_theta(c->model); j++) {
    stale |= at->saturated[3 + 3 * j] != 0 &&
             fabs(c->outer[c->model->n_rho + j] - at->saturated_theta[j]) > limit;
  }
  return stale;
}

/* The subsample's Gram matrix steers until eta is within about 0.001. A search on the true one,
   from `start` again, then leaves rho so near its end that one adjoint pass will serve. */
static fg_status leave_subsample(fitter *f, const double *start) {
  fg_criterion *c = &f->pirls.criterion;
  int moved = 0;
  FG_TRY(fg_search_minimise(&f->search, c, f->pirls.context));
  FG_TRY(coast(f, 1, 0.5, 1e-6 * c->model->n_used));
  FG_TRY(fg_search_minimise(&f->search, c, f->pirls.context));
  FG_TRY(step(f, &moved));
  FG_TRY(settle(f, change, 0.05));
  memcpy(f->best_outer, c->outer, sizeof(double) * c->model->n_outer);
  memcpy(f->trial, c->outer, sizeof(double) * c->model->n_outer);
  memcpy(f->trial, start, sizeof(double) * c->model->n_rho);
  FG_TRY(move_to(f, f->trial));
  return fg_search_minimise(&f->search, c, f->pirls.context);
}

/* Gets near the answer without the passes that make the criterion exact. Each search starts rho
   afresh, since a term that looks straight in a subsample, or at the wrong theta, may not be. */
static fg_status approach(fitter *f, int64_t stride, const double *beta, const double *theta,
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
  if (fresh) FG_TRY(settle(f, change, 0.15));
  for (int i = 1;; i++) {
    int moved = 0;
    FG_TRY(fg_search_minimise(&f->search, c, f->pirls.context));
    const int near =
        (fg_is_joint(c->model) ? change(f) : theta_change(f)) < 0.1 || i == MAX_APPROACHES;
    FG_TRY(step(f, &moved));
    FG_TRY(settle(f, change, 0.05));
    if (near) return FG_OK;
    if (saturated_is_stale(f, 0.01)) FG_TRY(fg_pirls_saturated(&f->pirls));
    memcpy(f->trial + n_rho, c->outer + n_rho, theta_bytes);
    memcpy(f->best_outer, c->outer, sizeof(double) * c->model->n_outer);
    FG_TRY(move_to(f, f->trial));
  }
}

/* The adjoint's share of the gradient shrinks as n grows, so on large data one pass serves. */
static fg_status refresh_adjoint(fitter *f) {
  fg_criterion *c = &f->pirls.criterion;
  const int p = f->pirls.model->p;
  const int m = f->pirls.model->n_outer;
  if (f->pirls.model->constant_weights) return FG_OK;

  /* With levels these are costly, and the last search's are near enough to judge by. */
  if (c->model->design->n_levels == 0 || !isfinite(f->drift)) fg_criterion_derivatives(c);
  double share = 0;
  double staleness = f->drift;
  for (int j = 0; j < m; j++) {
    share = fmax(share, fabs(fg_dot(p, f->pirls.expansion.adjoint, c->jacobian + (size_t)j * p)));
    staleness += fabs(c->traces[j] - f->adjoint_traces[j]) / sqrt(p);
  }
  for (int j = 0; j < fg_n_theta(c->model); j++) {
    const int own = c->model->n_rho + j;
    share = fmax(share, fabs(f->pirls.expansion.adjoint[p + j]) /
                            sqrt(1 + fabs(c->hessian[own + own * c->size])));
  }
  /* A share can be small by chance, as it changes sign. */
  if (isfinite(f->drift) && fmax(share, f->old_share) * staleness < sqrt(f->tolerance))
    return FG_OK;
  f->old_share = isfinite(f->drift) ? share : 0;
  memcpy(f->adjoint_traces, c->traces, sizeof(double) * m);
  f->drift = 0;
  return fg_pirls_adjoint(&f->pirls);
}

/* What the criterion's step adds to log|H|, to first order. */
static double adjoint_term(const fitter *f) {
  return fabs(fg_dot(f->pirls.model->p, f->pirls.expansion.adjoint, f->pirls.criterion.step));
}

/* Makes the criterion's value and gradient at the current rho those of the true model. */
static fg_status make_exact(fitter *f) {
  /* The first value is compared with no other, and its doubt widens the next comparison. Each of
     many levels adds to that doubt, but also to what the first round gains. */
  const double size = fmax(1, f->pirls.model->design->n_levels / 1e3);
  FG_TRY(settle(f, doubt, isfinite(f->best_value) ? 1e-3 : 3e-2 * size * size));
  for (int i = 0; i < 5 && saturated_is_stale(f, 1e-4); i++) FG_TRY(fg_pirls_saturated(&f->pirls));
  FG_TRY(refresh_adjoint(f));
  /* Near the flexible model's barrier, log|H| moves sharply over a slight step. */
  if (fg_has_adjoint(&f->pirls) || adjoint_term(f) < 3e-3) return FG_OK;
  FG_TRY(settle(f, adjoint_term, 1e-4));
  return refresh_adjoint(f);
}

/* An adjoint that is not fresh serves the gradient, but its term in the value may be wrong. One
   from differences is right only along the Jacobian, so the first order in log|H| is in doubt too.
 */
static double value_doubt(const fitter *f) {
  const double unseen = fg_has_adjoint(&f->pirls) ? 0 : f->pirls.model->p * change(f);
  return doubt(f) + (unseen + (f->drift > 0 ? adjoint_term(f) : 0)) / 10;
}

/* Halves the last move in rho until the true criterion is no worse than before it. */
static fg_status accept(fitter *f, int *retreats) {
  const fg_criterion *c = &f->pirls.criterion;
  const int m = f->pirls.model->n_outer;
  for (*retreats = 0; *retreats < MAX_RETREATS; ++*retreats) {
    FG_TRY(make_exact(f));
    const double margin = 10 * (value_doubt(f) + f->best_doubt) + 1e-6 + 1e-11 * fabs(c->value);
    if (m == 0 || f->pirls.stuck || has_collapsed(f) || c->value <= f->best_value + margin) break;
    for (int j = 0; j < m; j++) f->trial[j] = (c->outer[j] + f->best_outer[j]) / 2;
    FG_TRY(move_to(f, f->trial));
  }
  memcpy(f->best_outer, c->outer, sizeof(double) * m);
  /* After coasting, the first value may hide a long step in a few rows, and rho has little left to
     move. So it is not held against the second. */
  f->best_doubt = isinf(f->best_value) && fg_can_coast(&f->pirls) ? INFINITY : value_doubt(f);
  f->best_value = c->value;
  return FG_OK;
}

static fg_status exact_newton_step(fitter *f, double *gain) {
  fg_criterion *c = &f->pirls.criterion;
  fg_criterion_derivatives(c);
  FG_TRY(fg_add_row_curvature(&f->pirls, 1));
  if (!fg_has_adjoint(&f->pirls)) {
    fg_secant_from_all(&f->secant, c);
  } else if (c->model->method == FG_GCV) {
    fg_secant_from_last(&f->secant, c);
  }
  FG_TRY(fg_search_direction(&f->search, c, gain));
  for (int j = 0; j < f->pirls.model->n_outer; j++)
    f->trial[j] = c->outer[j] + f->search.direction[j];
  return move_to(f, f->trial);
}

/* Sets `gain` to the fall in the criterion that is owed to theta, to first order. */
static fg_status frozen_search(fitter *f, double *gain) {
  fg_criterion *c = &f->pirls.criterion;
  FG_TRY(fg_search_minimise(&f->search, c, f->pirls.context));
  for (int j = c->model->n_rho; j < c->model->n_outer; j++) {
    const double moved = c->outer[j] - f->best_outer[j];
    *gain += fabs(c->hessian[j + j * c->size]) * moved * moved;
  }
  return FG_OK;
}

/* With few rows to a level, each frozen search leaves a steady share of the way undone. The secant
   through the last two (Anderson's method, led by the best determined parameters) makes it up. */
static fg_status extrapolate(fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  const int m = c->model->n_outer;
  double along = 0;
  double length = 0;
  for (int j = 0; j < m; j++) {
    const double weight = c->hessian[j + j * c->size] * c->hessian[j + j * c->size];
    const double move = c->outer[j] - f->best_outer[j];
    along += weight * move * (f->last_move[j] - move);
    length += weight * (f->last_move[j] - move) * (f->last_move[j] - move);
    f->last_move[j] = move;
  }
  const double share = along / length;
  const int usable = f->searched && share > -0.4 && share < 1.5;
  for (int j = 0; j < m; j++) {
    const double change = fmax(-0.5, fmin(0.5, share * (c->outer[j] - f->last_end[j])));
    f->trial[j] = c->outer[j] + change;
    f->last_end[j] = c->outer[j];
  }
  f->searched = 1;
  return usable ? move_to(f, f->trial) : FG_OK;
}

static fg_status converge(fitter *f, fg_fit *fit) {
  int careful = 0;
  int frozen_rounds = 0;
  int routs = 0;

  f->best_value = f->drift = INFINITY;
  f->searched = f->secant.has_last = 0;
  while (fit->iterations < f->control->max_iterations) {
    int retreats = 0;
    int moved = 0;
    double gain = 0;
    FG_TRY(accept(f, &retreats));
    const int adrift = is_adrift(f);
    fit->iterations++;
    if (f->pirls.stuck || has_collapsed(f)) break;
    careful |= retreats > 0 || frozen_rounds >= FROZEN_ITERATIONS;
    FG_TRY(careful ? exact_newton_step(f, &gain) : frozen_search(f, &gain));
    frozen_rounds += theta_change(f) < 0.3;
    const int still = scaled_movement(f) < f->tolerance && gain < 1e-5;
    if ((still || (adrift && scaled_movement(f) < 1e-2 && theta_change(f) < 1e-3)) &&
        (!saturated_is_stale(f, 1e-4) || (still && theta_change(f) > 1e-4))) {
      fit->converged = 1;
      break;
    }
    /* Back where it was and still no better: the old value was wrong, which may happen once. */
    if (retreats == MAX_RETREATS && ++routs > 1) break;
    if (!careful && f->pirls.model->design->n_levels > 0 && !f->pirls.model->constant_weights)
      FG_TRY(extrapolate(f));
    /* Slow steps show that X'WX has changed enough to need another round anyway. */
    if (!careful && fg_can_coast(&f->pirls))
      FG_TRY(coast(f, 3 * change(f), 0.02, f->tolerance / 10));
    FG_TRY(step(f, &moved));
  }
  fit->boundary = f->pirls.confined && !fit->converged;
  return FG_OK;
}

/* Steps can jam against the edge of the link's range, even when the optimum is inside it. A
   barrier keeps them off the edge, and is then lowered to nothing. */
static fg_status converge_from_within(fitter *f, fg_fit *fit) {
  static const double barriers[] = {1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 0};
  const double *beta = f->safe_beta;
  const double *outer = fit->outer;
  for (size_t i = 0; i < sizeof barriers / sizeof *barriers; i++) {
    f->pirls.barrier = barriers[i];
    fit->iterations = fit->converged = 0;
    FG_TRY(fg_pirls_begin(&f->pirls, 1, beta, f->safe_beta, outer));
    FG_TRY(converge(f, fit));
    beta = f->pirls.expansion.beta;
    outer = f->pirls.criterion.outer;
  }
  return FG_OK;
}

/* Follows the frozen model to the optimum that it has found. One that breaks down is no rival. */
static fg_status converge_elsewhere(fitter *f, fg_fit *rival) {
  int moved = 0;
  fg_status status = step(f, &moved);
  if (status == FG_OK) status = converge(f, rival);
  return status == FG_NUMERICAL ? FG_OK : status;
}

/* The criterion can have several optima: a term may be straight or curved, and of two that overlap
   either may do the work. Looking for another takes no pass unless one is found. */
static fg_status seek_better_optimum(fitter *f, int from_below, fg_fit *fit) {
  fg_criterion *c = &f->pirls.criterion;
  if (c->model->n_rho == 0 || c->model->p > MAX_RESTART_SIZE) return FG_OK;
  for (int i = 0; i < MAX_RESTARTS && fit->converged && !f->pirls.confined && !is_adrift(f); i++) {
    const double target = c->value - 1e-5;
    memcpy(f->home_beta, c->beta, sizeof(double) * c->model->p);
    memcpy(f->home_outer, c->outer, sizeof(double) * c->model->n_outer);
    FG_TRY(fg_search_again(&f->search, c, from_below, f->pirls.context));
    const double benefit = scaled_movement(f) > 1e-2 ? fmin(doubt(f), 0.5) : 0;
    if (!(c->value < target + benefit)) return move_to(f, f->home_outer);

    fg_fit rival = {0};
    FG_TRY(converge_elsewhere(f, &rival));
    if (rival.converged && c->value < target && !f->pirls.confined) continue;
    FG_TRY(fg_pirls_begin(&f->pirls, 1, f->home_beta, f->safe_beta, f->home_outer));
    fit->iterations = fit->converged = 0;
    return converge(f, fit);
  }
  return FG_OK;
}

static void add_centre(const fg_model *model, double sign, const double *from, double *to) {
  for (int i = 0; i < model->p; i++)
    to[i] = from[i] + (model->centre ? sign * model->centre[i] : 0);
}

static fg_status report(fitter *f, fg_fit *fit) {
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

static fg_status fit_in(fg_arena *arena, fg_engine *engine, fg_context *context,
                        const fg_model *model, const fg_control *control, fg_fit *fit) {
  fitter f = {.control = control,
              .tolerance = control->tolerance * control->tolerance * (double)engine->data.n,
              .safe_beta = fg_doubles(arena, model->p),
              .trial = fg_doubles(arena, model->n_outer),
              .secant = fg_secant_new(model->n_outer, arena),
              .best_outer = fg_doubles(arena, model->n_outer),
              .last_end = fg_doubles(arena, model->n_outer),
              .last_move = fg_doubles(arena, model->n_outer),
              .home_beta = fg_doubles(arena, model->p),
              .home_outer = fg_doubles(arena, model->n_outer),
              .adjoint_traces = fg_doubles(arena, model->n_outer)};
  fg_search_init(&f.search, model->n_outer, fit->outer, arena);
  FG_TRY(fg_pirls_init(&f.pirls, engine, context, model, control->stride, arena));
  add_centre(model, -1, fit->beta, fit->beta);
  add_centre(model, -1, fit->safe_beta, f.safe_beta);

  const fg_criterion *c = &f.pirls.criterion;
  const double *theta = fit->outer + model->n_rho;
  if (control->stride > 1 && !model->constant_weights) {
    FG_TRY(approach(&f, control->stride, fit->beta, theta, fit->outer));
    FG_TRY(approach(&f, 1, c->beta, c->outer + model->n_rho, fit->outer));
  } else if (fg_n_theta(model) > 0 || fg_is_joint(model)) {
    FG_TRY(approach(&f, 1, fit->beta, theta, fit->outer));
  } else {
    FG_TRY(fg_pirls_begin(&f.pirls, 1, fit->beta, f.safe_beta, fit->outer));
  }
  FG_TRY(converge(&f, fit));
  if (fit->boundary && engine->data.family.variant == FG_COMPOSED)
    FG_TRY(converge_from_within(&f, fit));
  FG_TRY(seek_better_optimum(&f, 0, fit));
  /* ML can have distant optima, each well determined, and a subsample favours the smoother. */
  if (model->method == FG_ML && control->stride > 1) FG_TRY(seek_better_optimum(&f, 1, fit));
  return report(&f, fit);
}

fg_status fg_fit_model(fg_engine *engine, fg_context *context, const fg_model *model,
                       const fg_control *control, fg_fit *fit) {
  fg_arena arena = {0};
  const fg_status status = fit_in(&arena, engine, context, model, control, fit);
  fg_arena_free(&arena);
  return status;
}
