/* REML and ML on the frozen model. ML differs only in its system, and in having no null space. */
#include "criterion.h"
#include "dense.h"

static const double LOG_2PI = 1.8378770664093453;

static double penalised_deviance(const fg_criterion *c) {
  const double total = c->deviance + fg_penalty_form(&c->penalty, c->beta);
  return c->model->scale == 0 ? fmax(total, 0) + c->expansion->rounding : total;
}

static double theta_shift(const fg_criterion *c, int j) {
  return c->outer[c->model->n_rho + j] - c->expansion->saturated_theta[j];
}

/* The saturated log-likelihood is taken as quadratic near the point of its pass, and as linear in
   log(scale) beyond. Returns its value, and its slope in log(scale) in `slope`. */
static double saturated_at(const fg_criterion *c, double log_scale, double *slope) {
  const double *ls = c->expansion->saturated;
  const double change = log_scale - c->expansion->log_scale;
  const double near = fmax(-1, fmin(1, change));
  double value = ls[0] - ls[2] * near * near / 2;
  *slope = ls[1] + ls[2] * near;
  for (int j = 0; j < fg_n_theta(c->model); j++) {
    const double *own = ls + 3 * (size_t)(j + 1);
    const double shift = theta_shift(c, j);
    value += (own[0] + own[2] * shift / 2) * shift;
    *slope += own[1] * shift;
  }
  return value + *slope * change;
}

/* Solves dV/dlog(scale) = 0, in a form that is linear when the slope is constant. */
static double best_log_scale(const fg_criterion *c, double deviance) {
  const fg_expansion *at = c->expansion;
  double log_scale = at->log_scale;
  for (int i = 0; i < 40; i++) {
    double slope = 0;
    saturated_at(c, log_scale, &slope);
    const double freedom = fmax(-2 * slope - c->model->gamma * c->model->null_dimension, 1e-3);
    const double bend = fabs(log_scale - at->log_scale) < 1 ? at->saturated[2] : 0;
    const double step = (log(deviance / freedom) - log_scale) / fmax(1 - 2 * bend / freedom, 0.5);
    log_scale += step;
    if (!(fabs(step) > 1e-14)) break;
  }
  return log_scale;
}

double fg_likelihood_value(fg_criterion *c) {
  const fg_model *model = c->model;
  const fg_expansion *at = c->expansion;
  const double deviance = penalised_deviance(c);
  c->log_scale = model->scale > 0 ? log(model->scale) : best_log_scale(c, deviance);

  double slope = 0;
  const double saturated = saturated_at(c, c->log_scale, &slope);
  const double log_det = fg_system_log_det(at->system) + fg_dot(model->p, at->adjoint, c->step) +
                         fg_dot(fg_n_theta(model), at->adjoint + model->p, c->theta_step);
  return (deviance / (2 * exp(c->log_scale)) - saturated) / model->gamma +
         (log_det - fg_penalty_log_det(&c->penalty, c->penalty_work)) / 2 -
         model->null_dimension * (LOG_2PI + c->log_scale - log(model->gamma)) / 2;
}

static void add_to_hessian(fg_criterion *c, int j, int k, double value) {
  if (j >= c->size) return;
  c->hessian[j + k * c->size] += value;
  c->hessian[k + j * c->size] = c->hessian[j + k * c->size];
}

/* The terms in which theta appears directly. */
static void add_theta_terms(fg_criterion *c, double precision) {
  const fg_model *model = c->model;
  const fg_expansion *at = c->expansion;
  const size_t p = model->p;
  for (int j = 0; j < fg_n_theta(model); j++) {
    const int own = model->n_rho + j;
    const double *ls = at->saturated + 3 * (size_t)(j + 1);
    const double slope =
        precision * (c->theta_slopes[j] / 2 + fg_dot(p, c->pulls + own * p, c->step));
    const double ls_slope =
        ls[0] + ls[1] * (c->log_scale - at->log_scale) + ls[2] * theta_shift(c, j);
    c->gradient[own] += slope - ls_slope / model->gamma + at->adjoint[p + j] / 2;
    add_to_hessian(c, model->n_outer, own, -slope - ls[1] / model->gamma);
    add_to_hessian(c, own, own, -ls[2] / model->gamma);
    for (int k = 0; k <= j; k++) {
      add_to_hessian(c, own, model->n_rho + k, precision * fg_theta_curvature(c, j, k) / 2);
    }
  }
}

void fg_likelihood_derivatives(fg_criterion *c) {
  const fg_model *model = c->model;
  const fg_expansion *at = c->expansion;
  const size_t p = model->p;
  const int m = model->n_outer;
  const double precision = exp(-c->log_scale) / model->gamma;

  if (m > 0) fg_system_traces(at->system, m, c->parts, NULL, c->traces, c->trace_pairs);
  fg_penalty_traces(&c->penalty, m, c->parts, c->penalty_work, c->penalty_traces, c->penalty_pairs);
  for (int i = 0; i < c->size * c->size; i++) c->hessian[i] = 0;
  for (int j = 0; j < m; j++) {
    const double *pull = c->pulls + j * p;
    const size_t own = fg_pull_extent(c, j);
    const double roughness = j < model->n_rho ? precision * fg_dot(own, pull, c->beta) : 0;
    c->gradient[j] =
        (roughness + c->traces[j] - c->penalty_traces[j] - fg_dot(own, c->u, pull)) / 2;
    add_to_hessian(c, m, j, -roughness / 2);
    if (j < model->n_rho) add_to_hessian(c, j, j, c->gradient[j]);
    for (int k = 0; k <= j; k++) {
      const double determinants =
          c->penalty_pairs[j + k * m] - c->trace_pairs[j + k * m] + fg_criterion_turn(c, j, k);
      add_to_hessian(c, j, k,
                     precision * fg_dot(own, pull, c->jacobian + k * p) + determinants / 2);
    }
  }
  add_theta_terms(c, precision);
  if (c->size > m) c->gradient[m] = 0;
  add_to_hessian(c, m, m, precision * penalised_deviance(c) / 2 - at->saturated[2] / model->gamma);
}
