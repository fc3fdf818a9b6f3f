/* GCV and UBRE on the frozen model. Each is a function U of the deviance and the edf, transformed
   into units of log-likelihood so that one set of tolerances serves every method. */
#include "criterion.h"
#include "dense.h"

double fg_prediction_error_value(fg_criterion *c) {
  const fg_model *model = c->model;
  const fg_expansion *at = c->expansion;
  if (at->fisher_system != at->system && !fg_system_factor(at->fisher_system, &c->penalty))
    return NAN;
  c->edf = fg_system_edf(at->fisher_system) + fg_dot(model->p, at->adjoint, c->step);
  if (model->scale > 0) {
    c->log_scale = log(model->scale);
    return c->deviance / (2 * model->scale) + model->gamma * c->edf;
  }
  const double n = model->n_used;
  c->log_scale = log((fmax(c->deviance, 0) + at->rounding) / n);
  return n * (c->log_scale / 2 - log1p(-model->gamma * c->edf / n));
}

void fg_prediction_error_derivatives(fg_criterion *c) {
  const fg_model *model = c->model;
  const fg_expansion *at = c->expansion;
  const size_t p = model->p;
  const int m = model->n_outer;
  const double n = model->n_used;
  const double in_deviance = exp(-c->log_scale) / 2;
  const double in_edf = model->gamma / (model->scale > 0 ? 1 : 1 - model->gamma * c->edf / n);
  /* Under GCV, U's second derivatives are these multiples of its squared first ones. */
  const double bend = model->scale > 0 ? 0 : 1 / n;

  /* At the penalised optimum the gradient of the deviance is -2 S beta. */
  double *shrinkage = c->work;
  double *vector = c->work + p;
  fg_penalty_multiply(&c->penalty, c->beta, shrinkage);
  for (size_t i = 0; i < p; i++)
    vector[i] = in_edf * at->adjoint[i] - 2 * in_deviance * shrinkage[i];
  fg_criterion_pull_back(c, vector);
  if (m > 0) fg_system_edf_traces(at->fisher_system, m, c->parts, c->traces, c->trace_pairs);

  double *by_deviance = c->penalty_traces;
  for (int j = 0; j < m; j++) {
    const double *change = c->jacobian + j * p;
    by_deviance[j] = -2 * in_deviance * fg_dot(p, shrinkage, change);
    c->gradient[j] = by_deviance[j] + in_edf * (fg_dot(p, at->adjoint, change) - c->traces[j]);
    fg_system_multiply(at->system, change, vector);
    for (int k = 0; k <= j; k++) {
      const double by_edf = (c->gradient[j] - by_deviance[j]) * (c->gradient[k] - by_deviance[k]);
      c->hessian[j + k * m] = c->hessian[k + j * m] =
          (j == k ? c->gradient[j] : 0) + 2 * in_deviance * fg_dot(p, vector, c->jacobian + k * p) +
          fg_criterion_turn(c, j, k) + 2 * in_edf * c->trace_pairs[j + k * m] +
          bend * (by_edf - 2 * by_deviance[j] * by_deviance[k]);
    }
  }
}
