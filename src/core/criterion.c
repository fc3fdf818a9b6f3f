/* The notation follows docs/methods.md. */
#include "criterion.h"

#include <string.h>

#include "dense.h"

void fg_criterion_init(fg_criterion *criterion, const fg_model *model,
                       const fg_expansion *expansion, fg_arena *arena) {
  const size_t p = model->p;
  const size_t m = model->n_outer;
  const size_t size = fg_criterion_size(model);
  *criterion = (fg_criterion){.model = model,
                              .expansion = expansion,
                              .outer = fg_doubles(arena, m),
                              .lambda = fg_doubles(arena, model->n_penalties),
                              .penalty = fg_penalty_new(model, arena),
                              .step = fg_doubles(arena, p),
                              .theta_step = fg_doubles(arena, m),
                              .beta = fg_doubles(arena, p),
                              .theta_slopes = fg_doubles(arena, m),
                              .size = (int)size,
                              .gradient = fg_doubles(arena, size),
                              .hessian = fg_doubles(arena, size * size),
                              .parts = fg_take(arena, m, sizeof(fg_penalty)),
                              .pulls = fg_doubles(arena, p * m),
                              .jacobian = fg_doubles(arena, p * (m + 1)),
                              .traces = fg_doubles(arena, m),
                              .trace_pairs = fg_doubles(arena, m * m),
                              .work = fg_doubles(arena, 2 * p),
                              .penalty_work = fg_doubles(arena, fg_penalty_work_size(model)),
                              .penalty_traces = fg_doubles(arena, m),
                              .penalty_pairs = fg_doubles(arena, m * m),
                              .adjoint_pulls = fg_doubles(arena, p * m)};
  if (criterion->jacobian) criterion->u = criterion->jacobian + p * m;
  for (size_t j = 0; criterion->parts && j < m; j++)
    criterion->parts[j] = fg_penalty_new(model, arena);
}

static void set_outer(fg_criterion *c, const double *outer) {
  const fg_model *model = c->model;
  const fg_expansion *at = c->expansion;
  const int n_theta = fg_n_theta(model);
  memmove(c->outer, outer, sizeof(double) * model->n_outer);
  for (int j = 0; j < model->n_penalties; j++) {
    c->lambda[j] = model->owner[j] < 0 ? model->fixed[j] : exp(c->outer[model->owner[j]]);
  }
  fg_penalty_set(&c->penalty, c->lambda, -1);

  for (int j = 0; j < n_theta; j++) c->theta_step[j] = c->outer[model->n_rho + j] - at->theta[j];
  c->theta_change = 0;
  for (int j = 0; j < n_theta; j++) {
    c->theta_slopes[j] = at->deviance_slopes[j];
    for (int k = 0; k < n_theta; k++)
      c->theta_slopes[j] += fg_theta_curvature(c, j, k) * c->theta_step[k];
    c->theta_change += (at->deviance_slopes[j] + c->theta_slopes[j]) / 2 * c->theta_step[j];
  }
}

/* With levels a product with G is dear, so it is taken as H less the penalty. */
static double movement_of_step(const fg_criterion *c) {
  if (c->model->design->n_levels > 0) return c->decrement - fg_penalty_form(&c->penalty, c->step);
  fg_system_multiply(c->expansion->system, c->step, c->work);
  return fg_dot(c->model->p, c->step, c->work);
}

int fg_criterion_value(fg_criterion *c, const double *outer) {
  const fg_model *model = c->model;
  const fg_expansion *at = c->expansion;
  const int p = model->p;
  double *score = c->work + p;
  set_outer(c, outer);
  if (!fg_system_factor(at->system, &c->penalty)) return 0;

  memcpy(score, at->score, sizeof(double) * p);
  fg_gemv("N", p, fg_n_theta(model), 1, at->score + p, c->theta_step, 1, score);
  fg_penalty_multiply(&c->penalty, at->beta, c->work);
  for (int i = 0; i < p; i++) c->step[i] = c->work[i] = score[i] - c->work[i];
  fg_system_solve(at->system, 1, c->step);
  c->decrement = fg_dot(p, c->step, c->work);
  c->movement = movement_of_step(c);
  for (int i = 0; i < p; i++) c->beta[i] = at->beta[i] + c->step[i];
  c->deviance = at->deviance + c->theta_change - 2 * fg_dot(p, score, c->step) + c->movement;
  /* Negative weights can make G indefinite. */
  if (c->movement < 0) c->movement = c->decrement;

  c->value = model->method == FG_GCV ? fg_prediction_error_value(c) : fg_likelihood_value(c);
  return isfinite(c->value);
}

static void pull_on_u(fg_criterion *c) {
  const size_t p = c->model->p;
  for (int j = 0; j < c->model->n_rho; j++) {
    fg_penalty_multiply(&c->parts[j], c->u, c->adjoint_pulls + j * p);
  }
}

void fg_criterion_derivatives(fg_criterion *c) {
  const fg_model *model = c->model;
  const size_t p = model->p;
  for (int j = 0; j < model->n_rho; j++) {
    fg_penalty_set(&c->parts[j], c->lambda, j);
    fg_penalty_multiply(&c->parts[j], c->beta, c->pulls + j * p);
  }
  for (size_t i = 0; i < p * fg_n_theta(model); i++) {
    c->pulls[p * model->n_rho + i] = -c->expansion->score[p + i];
  }
  for (size_t i = 0; i < p * model->n_outer; i++) c->jacobian[i] = -c->pulls[i];
  if (model->method == FG_GCV) {
    fg_system_solve(c->expansion->system, model->n_outer, c->jacobian);
    fg_prediction_error_derivatives(c);
    return;
  }
  /* u follows the Jacobian in memory, so one solve pulls the adjoint back too. */
  memcpy(c->u, c->expansion->adjoint, sizeof(double) * p);
  fg_system_solve(c->expansion->system, model->n_outer + 1, c->jacobian);
  pull_on_u(c);
  fg_likelihood_derivatives(c);
}

void fg_criterion_pull_back(fg_criterion *c, const double *gradient) {
  const size_t p = c->model->p;
  memcpy(c->u, gradient, sizeof(double) * p);
  fg_system_solve(c->expansion->system, 1, c->u);
  pull_on_u(c);
}

double fg_criterion_turn(const fg_criterion *c, int j, int k) {
  const size_t p = c->model->p;
  return -fg_dot(fg_pull_extent(c, j), c->adjoint_pulls + j * p, c->jacobian + k * p) -
         fg_dot(fg_pull_extent(c, k), c->adjoint_pulls + k * p, c->jacobian + j * p);
}
