/* The notation follows docs/methods.md. */
#include "criterion.h"

#include <string.h>

#include "dense.h"

static const double LOG_2PI = 1.8378770664093453;

void fg_criterion_init(fg_criterion *criterion, const fg_model *model,
                       const fg_expansion *expansion, fg_arena *arena) {
  const size_t p = model->p;
  const size_t m = model->n_rho;
  const size_t size = m + (model->scale == 0);
  *criterion = (fg_criterion){.model = model,
                              .expansion = expansion,
                              .rho = fg_doubles(arena, m),
                              .lambda = fg_doubles(arena, model->n_penalties),
                              .penalty = fg_penalty_new(model, arena),
                              .step = fg_doubles(arena, p),
                              .beta = fg_doubles(arena, p),
                              .size = (int)size,
                              .gradient = fg_doubles(arena, size),
                              .hessian = fg_doubles(arena, size * size),
                              .parts = fg_take(arena, m, sizeof(fg_penalty)),
                              .jacobian = fg_doubles(arena, p * m),
                              .u = fg_doubles(arena, p),
                              .traces = fg_doubles(arena, m),
                              .trace_pairs = fg_doubles(arena, m * m),
                              .work = fg_doubles(arena, p),
                              .penalty_work = fg_doubles(arena, fg_penalty_work_size(model)),
                              .penalty_traces = fg_doubles(arena, m),
                              .penalty_pairs = fg_doubles(arena, m * m),
                              .pulls = fg_doubles(arena, p * m),
                              .adjoint_pulls = fg_doubles(arena, p * m)};
  for (size_t j = 0; criterion->parts && j < m; j++)
    criterion->parts[j] = fg_penalty_new(model, arena);
}

static void set_penalty(fg_criterion *c, const double *rho) {
  const fg_model *model = c->model;
  memmove(c->rho, rho, sizeof(double) * model->n_rho);
  for (int j = 0; j < model->n_penalties; j++) {
    c->lambda[j] = model->owner[j] < 0 ? model->fixed[j] : exp(c->rho[model->owner[j]]);
  }
  fg_penalty_set(&c->penalty, c->lambda, -1);
}

/* The saturated log-likelihood is taken as quadratic in log(scale) near the expansion's, and
   linear beyond. Returns its value, and its slope in `slope`. */
static double saturated_at(const fg_expansion *at, double log_scale, double *slope) {
  const double change = log_scale - at->log_scale;
  const double near = fmax(-1, fmin(1, change));
  *slope = at->saturated[1] + at->saturated[2] * near;
  return at->saturated[0] + *slope * change - at->saturated[2] * near * near / 2;
}

/* Solves dV/dlog(scale) = 0 by iteration, which contracts since the slope hardly varies. */
static double best_log_scale(const fg_criterion *c) {
  double log_scale = c->expansion->log_scale;
  for (int i = 0; i < 40; i++) {
    double slope = 0;
    saturated_at(c->expansion, log_scale, &slope);
    log_scale =
        log(c->penalised_deviance / (-2 * slope - c->model->gamma * c->model->null_dimension));
  }
  return log_scale;
}

int fg_criterion_value(fg_criterion *c, const double *rho) {
  const fg_model *model = c->model;
  const fg_expansion *at = c->expansion;
  const int p = model->p;
  set_penalty(c, rho);
  if (!fg_system_factor(at->system, &c->penalty)) return 0;

  fg_penalty_multiply(&c->penalty, at->beta, c->work);
  for (int i = 0; i < p; i++) c->step[i] = c->work[i] = at->score[i] - c->work[i];
  fg_system_solve(at->system, 1, c->step);
  c->decrement = fg_dot(p, c->step, c->work);
  fg_system_multiply(at->system, c->step, c->work);
  c->movement = fg_dot(p, c->step, c->work);
  for (int i = 0; i < p; i++) c->beta[i] = at->beta[i] + c->step[i];
  c->penalised_deviance = at->deviance - 2 * fg_dot(p, at->score, c->step) + c->movement +
                          fg_penalty_form(&c->penalty, c->beta);
  if (model->scale == 0) c->penalised_deviance = fmax(c->penalised_deviance, 0) + at->rounding;
  c->log_scale = model->scale > 0 ? log(model->scale) : best_log_scale(c);

  double slope = 0;
  const double saturated = saturated_at(at, c->log_scale, &slope);
  const double log_det = fg_system_log_det(at->system) + fg_dot(p, at->adjoint, c->step);
  c->value = (c->penalised_deviance / (2 * exp(c->log_scale)) - saturated) / model->gamma +
             (log_det - fg_penalty_log_det(&c->penalty, c->penalty_work)) / 2 -
             c->model->null_dimension * (LOG_2PI + c->log_scale - log(model->gamma)) / 2;
  return isfinite(c->value);
}

void fg_criterion_derivatives(fg_criterion *c) {
  const fg_model *model = c->model;
  const fg_expansion *at = c->expansion;
  const size_t p = model->p;
  const int m = model->n_rho;
  const int size = c->size;
  const double precision = exp(-c->log_scale) / model->gamma;

  memcpy(c->u, at->adjoint, sizeof(double) * p);
  fg_system_solve(at->system, 1, c->u);
  for (int j = 0; j < m; j++) {
    fg_penalty_set(&c->parts[j], c->lambda, j);
    fg_penalty_multiply(&c->parts[j], c->beta, c->pulls + j * p);
    fg_penalty_multiply(&c->parts[j], c->u, c->adjoint_pulls + j * p);
  }
  for (size_t i = 0; i < p * m; i++) c->jacobian[i] = -c->pulls[i];
  fg_system_solve(at->system, m, c->jacobian);
  if (m > 0) fg_system_traces(at->system, m, c->parts, NULL, c->traces, c->trace_pairs);
  fg_penalty_traces(&c->penalty, m, c->parts, c->penalty_work, c->penalty_traces, c->penalty_pairs);

  for (int j = 0; j < m; j++) {
    const double *pull = c->pulls + j * p;
    const double roughness = precision * fg_dot(p, pull, c->beta);
    c->gradient[j] = (roughness + c->traces[j] - c->penalty_traces[j] - fg_dot(p, c->u, pull)) / 2;
    if (size > m) c->hessian[j + m * size] = c->hessian[m + j * size] = -roughness / 2;
    for (int k = 0; k <= j; k++) {
      const double determinants = c->penalty_pairs[j + k * m] - c->trace_pairs[j + k * m] -
                                  fg_dot(p, c->adjoint_pulls + j * p, c->jacobian + k * p) -
                                  fg_dot(p, c->adjoint_pulls + k * p, c->jacobian + j * p);
      c->hessian[j + k * size] = c->hessian[k + j * size] =
          (j == k ? c->gradient[j] : 0) + precision * fg_dot(p, pull, c->jacobian + k * p) +
          determinants / 2;
    }
  }
  if (size > m) {
    c->gradient[m] = 0;
    c->hessian[m + m * size] =
        precision * c->penalised_deviance / 2 - at->saturated[2] / model->gamma;
  }
}
