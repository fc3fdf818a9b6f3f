#include "penalty.h"

#include <string.h>

#include "dense.h"

fg_penalty fg_penalty_new(const fg_model *model, fg_arena *arena) {
  const size_t c = model->n_coupled;
  int *extents = fg_take(arena, model->n_penalties, sizeof(int));
  for (size_t j = 0; extents && j < (size_t)model->n_penalties; j++) {
    extents[j] = model->p;
    while (extents[j] > 0 && model->penalties[extents[j] - 1 + j * model->p] == 0) extents[j]--;
  }
  return (fg_penalty){.model = model,
                      .diagonal = fg_doubles(arena, model->p),
                      .coupling = fg_doubles(arena, c * c),
                      .extents = extents};
}

void fg_penalty_set(fg_penalty *penalty, const double *lambda, int owner) {
  const fg_model *model = penalty->model;
  const size_t p = model->p;
  const size_t entries = (size_t)model->n_coupled * model->n_coupled;
  memset(penalty->diagonal, 0, sizeof(double) * penalty->extent);
  penalty->extent = 0;
  memset(penalty->coupling, 0, sizeof(double) * entries);
  for (int j = 0; j < model->n_penalties; j++) {
    if (owner >= 0 && model->owner[j] != owner) continue;
    const double *own = model->penalties + j * p;
    const int extent = penalty->extents[j];
    for (int i = 0; i < extent; i++) penalty->diagonal[i] += lambda[j] * own[i];
    if (extent > penalty->extent) penalty->extent = extent;
    for (size_t i = 0; i < entries; i++)
      penalty->coupling[i] += lambda[j] * model->couplings[i + j * entries];
  }
}

/* Row a of the coupling times the coupled entries of v. */
static double coupled_product(const fg_penalty *penalty, size_t a, const double *v) {
  const size_t c = penalty->model->n_coupled;
  double sum = 0;
  for (size_t b = 0; b < c; b++)
    sum += penalty->coupling[b + a * c] * v[penalty->model->coupled[b]];
  return sum;
}

void fg_penalty_multiply(const fg_penalty *penalty, const double *v, double *out) {
  const fg_model *model = penalty->model;
  for (int i = 0; i < penalty->extent; i++) out[i] = penalty->diagonal[i] * v[i];
  memset(out + penalty->extent, 0, sizeof(double) * (model->p - penalty->extent));
  for (int a = 0; a < model->n_coupled; a++)
    out[model->coupled[a]] += coupled_product(penalty, a, v);
}

double fg_penalty_form(const fg_penalty *penalty, const double *v) {
  const fg_model *model = penalty->model;
  double sum = 0;
  for (int i = 0; i < model->p; i++) sum += penalty->diagonal[i] * v[i] * v[i];
  for (int a = 0; a < model->n_coupled; a++)
    sum += v[model->coupled[a]] * coupled_product(penalty, a, v);
  return sum;
}

void fg_penalty_add_to(const fg_penalty *penalty, double *matrix) {
  const size_t p = penalty->model->p;
  const size_t c = penalty->model->n_coupled;
  const int *coupled = penalty->model->coupled;
  for (size_t i = 0; i < p; i++) matrix[i * (p + 1)] += penalty->diagonal[i];
  for (size_t a = 0; a < c; a++) {
    for (size_t b = 0; b < c; b++)
      matrix[coupled[b] + coupled[a] * p] += penalty->coupling[b + a * c];
  }
}

size_t fg_penalty_work_size(const fg_model *model) {
  const size_t c = model->n_coupled;
  return model->p + c * c * (model->n_outer + 1);
}

static void coupled_block(const fg_penalty *penalty, double *block) {
  const size_t c = penalty->model->n_coupled;
  memcpy(block, penalty->coupling, sizeof(double) * c * c);
  for (size_t a = 0; a < c; a++) block[a * (c + 1)] = penalty->diagonal[penalty->model->coupled[a]];
}

/* `work` starts with the inverse of the diagonal where it stands alone and 0 elsewhere, followed
   by the coupled block's factor. */
double fg_penalty_log_det(const fg_penalty *total, double *work) {
  const fg_model *model = total->model;
  const size_t c = model->n_coupled;
  double *factor = work + model->p;
  double sum = 0;
  for (int i = 0; i < model->p; i++) work[i] = total->diagonal[i] > 0 ? 1 / total->diagonal[i] : 0;
  for (size_t a = 0; a < c; a++) work[model->coupled[a]] = 0;
  /* A random effect is a long run of one value. */
  for (int i = 0, end = 0; i < model->p; i = end) {
    while (++end < model->p && work[end] == work[i]) continue;
    sum -= work[i] > 0 ? (end - i) * log(work[i]) : 0;
  }
  coupled_block(total, factor);
  if (c > 0 && !fg_cholesky((int)c, factor)) return NAN;
  for (size_t a = 0; a < c; a++) sum += 2 * log(factor[a * (c + 1)]);
  return sum;
}

void fg_penalty_traces(const fg_penalty *total, int count, const fg_penalty *parts, double *work,
                       double *single, double *pairs) {
  const int p = total->model->p;
  const size_t c = total->model->n_coupled;
  const double *factor = work + p;
  double *products = work + p + c * c;
  for (int j = 0; j < count; j++) {
    double *product = products + j * c * c;
    coupled_block(&parts[j], product);
    if (c > 0) fg_cholesky_solve((int)c, factor, (int)c, product);
    single[j] = fg_dot(parts[j].extent, work, parts[j].diagonal) + fg_trace(c, product);
    for (int k = 0; k <= j; k++) {
      double sum = fg_trace_of_product(c, product, products + k * c * c);
      for (int i = 0; i < parts[j].extent && i < parts[k].extent; i++)
        sum += work[i] * parts[j].diagonal[i] * (work[i] * parts[k].diagonal[i]);
      pairs[j + k * count] = pairs[k + j * count] = sum;
    }
  }
}
