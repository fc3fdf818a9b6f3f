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
                              .sigma = fg_doubles(arena, p),
                              .step = fg_doubles(arena, p),
                              .beta = fg_doubles(arena, p),
                              .size = (int)size,
                              .gradient = fg_doubles(arena, size),
                              .hessian = fg_doubles(arena, size * size),
                              .diagonals = fg_doubles(arena, p * m),
                              .jacobian = fg_doubles(arena, p * m),
                              .u = fg_doubles(arena, p),
                              .traces = fg_doubles(arena, m),
                              .trace_pairs = fg_doubles(arena, m * m),
                              .work = fg_doubles(arena, p)};
}

double fg_criterion_penalty(const fg_criterion *criterion, const double *beta) {
  double sum = 0;
  for (int i = 0; i < criterion->model->p; i++) sum += criterion->sigma[i] * beta[i] * beta[i];
  return sum;
}

static void set_penalty(fg_criterion *c, const double *rho) {
  const fg_model *model = c->model;
  const size_t p = model->p;
  memmove(c->rho, rho, sizeof(double) * model->n_rho);
  memset(c->sigma, 0, sizeof(double) * p);
  for (int j = 0; j < model->n_penalties; j++) {
    c->lambda[j] = model->owner[j] < 0 ? model->fixed[j] : exp(c->rho[model->owner[j]]);
    for (size_t i = 0; i < p; i++) c->sigma[i] += c->lambda[j] * model->penalties[i + j * p];
  }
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
  if (!fg_system_factor(at->system, c->sigma)) return 0;

  for (int i = 0; i < p; i++) c->step[i] = c->work[i] = at->score[i] - c->sigma[i] * at->beta[i];
  fg_system_solve(at->system, 1, c->step);
  c->decrement = fg_dot(p, c->step, c->work);
  fg_system_multiply(at->system, c->step, c->work);
  c->movement = fg_dot(p, c->step, c->work);
  double log_det_penalty = 0;
  for (int i = 0; i < p; i++) {
    c->beta[i] = at->beta[i] + c->step[i];
    if (c->sigma[i] > 0) log_det_penalty += log(c->sigma[i]);
  }
  c->penalised_deviance = at->deviance - 2 * fg_dot(p, at->score, c->step) + c->movement +
                          fg_criterion_penalty(c, c->beta);
  if (model->scale == 0) c->penalised_deviance = fmax(c->penalised_deviance, 0) + at->rounding;
  c->log_scale = model->scale > 0 ? log(model->scale) : best_log_scale(c);

  double slope = 0;
  const double saturated = saturated_at(at, c->log_scale, &slope);
  const double log_det = fg_system_log_det(at->system) + fg_dot(p, at->adjoint, c->step);
  c->value = (c->penalised_deviance / (2 * exp(c->log_scale)) - saturated) / model->gamma +
             (log_det - log_det_penalty) / 2 -
             c->model->null_dimension * (LOG_2PI + c->log_scale - log(model->gamma)) / 2;
  return isfinite(c->value);
}

static void differentiate_penalty(const fg_criterion *c, int k, double *out) {
  const fg_model *model = c->model;
  const size_t p = model->p;
  memset(out, 0, sizeof(double) * p);
  for (int j = 0; j < model->n_penalties; j++) {
    if (model->owner[j] != k) continue;
    for (size_t i = 0; i < p; i++) out[i] += c->lambda[j] * model->penalties[i + j * p];
  }
}

void fg_criterion_derivatives(fg_criterion *c) {
  const fg_model *model = c->model;
  const fg_expansion *at = c->expansion;
  const size_t p = model->p;
  const int m = model->n_rho;
  const int size = c->size;
  const double precision = exp(-c->log_scale) / model->gamma;

  for (int j = 0; j < m; j++) {
    double *diagonal = c->diagonals + j * p;
    differentiate_penalty(c, j, diagonal);
    for (size_t i = 0; i < p; i++) c->jacobian[i + j * p] = -diagonal[i] * c->beta[i];
  }
  memcpy(c->u, at->adjoint, sizeof(double) * p);
  fg_system_solve(at->system, 1, c->u);
  fg_system_solve(at->system, m, c->jacobian);
  if (m > 0) fg_system_traces(at->system, m, c->diagonals, c->traces, c->trace_pairs);

  for (int j = 0; j < m; j++) {
    const double *l_j = c->diagonals + j * p;
    double roughness = 0;
    double determinants = c->traces[j];
    for (size_t i = 0; i < p; i++) {
      if (l_j[i] == 0) continue;
      roughness += l_j[i] * c->beta[i] * c->beta[i];
      determinants -= l_j[i] / c->sigma[i] + c->u[i] * l_j[i] * c->beta[i];
    }
    c->gradient[j] = (precision * roughness + determinants) / 2;
    if (size > m) c->hessian[j + m * size] = c->hessian[m + j * size] = -precision * roughness / 2;

    for (int k = 0; k <= j; k++) {
      const double *l_k = c->diagonals + k * p;
      const double *j_j = c->jacobian + j * p;
      const double *j_k = c->jacobian + k * p;
      double sum = (j == k ? c->gradient[j] : 0) - c->trace_pairs[j + k * m] / 2;
      for (size_t i = 0; i < p; i++) {
        if (c->sigma[i] == 0) continue;
        sum += precision * l_j[i] * c->beta[i] * j_k[i] +
               (l_j[i] / c->sigma[i]) * (l_k[i] / c->sigma[i]) / 2 -
               c->u[i] * (l_j[i] * j_k[i] + l_k[i] * j_j[i]) / 2;
      }
      c->hessian[j + k * size] = c->hessian[k + j * size] = sum;
    }
  }
  if (size > m) {
    c->gradient[m] = 0;
    c->hessian[m + m * size] =
        precision * c->penalised_deviance / 2 - at->saturated[2] / model->gamma;
  }
}
