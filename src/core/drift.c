#include "drift.h"

#include <string.h>

#include "dense.h"

/* Rows that are adrift have at most this share of an average row's weight. */
static const double SLIGHT = 1e-7;

/* Leaves the unpenalised part of the step in the criterion's work space, and returns its squared
   length. */
static double unpenalised_step(const fg_fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  for (int i = 0; i < c->model->p; i++) c->work[i] = c->penalty.diagonal[i] > 0 ? 0 : c->step[i];
  return fg_dot(c->model->p, c->work, c->work);
}

int fg_is_adrift(const fg_fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  const fg_expansion *at = &f->pirls.expansion;
  const int p = c->model->p;
  if (!c->model->separable || c->model->constant_weights || fg_step_in_theta(f) > 1e-3) return 0;
  const double length = unpenalised_step(f);
  /* In a heavy tail the weights vanish long before the deviance stops falling. */
  const double slight = (fg_step_movement(f) < 1e-5 ? SLIGHT : 1e-11) * length * at->total_weight;
  const int stays_long = length > fmax(f->last_length / 10, 1e-3 / c->model->n_used);
  if (!(stays_long && c->movement < slight)) return 0;
  /* That part must be slight alone too: penalised columns can cancel it over most of the rows. */
  fg_system_multiply(at->system, c->work, c->work + p);
  return fg_dot(p, c->work, c->work + p) < slight;
}

int fg_has_collapsed(const fg_fitter *f) {
  const fg_expansion *at = &f->pirls.expansion;
  return fabs(at->deviance) < 1e-12 && at->total_weight < 1e-12 * f->most_weight;
}

/* With so little deviance all the rows are separated, and the criterion has no minimum to find. */
static int has_rows_left(const fg_fitter *f) { return fabs(f->pirls.expansion.deviance) > 10; }

/* In an exponential tail, Newton's steps are all alike and each divides the weight by e. Other
   levels may be in a lighter tail, which would not bear many such steps at once. */
void fg_hasten_drift(fg_fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  const fg_expansion *at = &f->pirls.expansion;
  const double length = unpenalised_step(f);
  const int steady = fabs(length / f->last_length - 1) < 0.15 &&
                     fabs(log(f->last_movement / c->movement) - 1) < 0.2;
  f->last_length = length;
  f->last_movement = c->movement;
  if (!steady || !c->model->separable || f->pirls.stride > 1 || f->pirls.coasting) return;
  /* One event among those rows would have stopped them before their movement was so small. */
  if (fg_step_movement(f) > 0.1 || fg_step_in_theta(f) > 1e-3 || !has_rows_left(f)) return;
  const double steps = 1 + log(c->movement / (SLIGHT * length * at->total_weight));
  for (int i = 0; steps > 2 && i < c->model->p; i++) {
    c->step[i] *= fmin(steps, 5);
    c->beta[i] = at->beta[i] + c->step[i];
  }
}

int fg_can_hold_drift(const fg_fitter *f) {
  return f->may_hold && !f->pirls.stuck && has_rows_left(f) && fg_is_adrift(f);
}

static fg_status expand_again(fg_fitter *f) {
  fg_pirls *pirls = &f->pirls;
  return fg_pirls_begin(pirls, 1, pirls->expansion.beta, f->safe_beta, pirls->criterion.outer);
}

/* With U the unpenalised block of G, the stiffness is e (I + U / e)^-2. That is e in directions
   whose weight has vanished, and next to nothing in the others. */
fg_status fg_hold_drift(fg_fitter *f) {
  fg_pirls *pirls = &f->pirls;
  const fg_model *model = pirls->model;
  const size_t rows = fg_working_rows(model);
  const size_t n = fg_shared_columns(model);
  const double *gram = fg_system_gram(pirls->expansion.system);
  const double *penalty = pirls->criterion.penalty.diagonal;
  const double e = 1e3 * SLIGHT * pirls->expansion.total_weight;
  double *matrix = pirls->tether.stiffness = fg_doubles(f->arena, n * n);
  double *inverse = fg_doubles(f->arena, n * n);
  pirls->tether.anchor = fg_doubles(f->arena, n);
  pirls->tether.stretch = fg_doubles(f->arena, n);
  pirls->tether.pull = fg_doubles(f->arena, n);
  FG_TRY(fg_arena_status(f->arena));
  f->may_hold = 0;
  for (size_t j = 0; j < n; j++) {
    for (size_t i = j; i < n; i++)
      matrix[i + j * n] =
          (i == j) + (penalty[i] > 0 || penalty[j] > 0 ? 0 : gram[i + j * rows] / e);
  }
  if (!fg_cholesky((int)n, matrix)) return FG_OK;
  fg_cholesky_invert((int)n, matrix, inverse);
  for (size_t j = 0; j < n; j++) inverse[j * (n + 1)] *= penalty[j] == 0;
  fg_gemm("NN", (int)n, (int)n, (int)n, e, inverse, (int)n, inverse, (int)n, 0, matrix, (int)n);
  memcpy(pirls->tether.anchor, pirls->expansion.beta, sizeof(double) * n);
  pirls->tether.size = (int)n;
  return expand_again(f);
}

fg_status fg_release_drift(fg_fitter *f) {
  f->pirls.tether.size = 0;
  return expand_again(f);
}
