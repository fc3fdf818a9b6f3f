#include "system.h"

#include "dense.h"

fg_system *fg_system_new(const fg_model *model, fg_arena *arena) {
  return (model->new_system ? model->new_system : fg_dense_system_new)(model, arena);
}

int fg_factor_for_method(int n, const int *penalised, double *factor, double *reduced) {
  if (n == 0) return 1;
  for (size_t j = 0; reduced != factor && j < (size_t)n; j++) {
    for (size_t i = j; i < (size_t)n; i++)
      reduced[i + j * n] = penalised[i] && penalised[j] ? factor[i + j * n] : i == j;
  }
  return (reduced == factor || fg_cholesky(n, reduced)) && fg_cholesky(n, factor);
}

double fg_factor_log_det(int n, const double *reduced) {
  double sum = 0;
  for (size_t i = 0; i < (size_t)n; i++) sum += log(reduced[i * (n + 1)]);
  return 2 * sum;
}

void fg_invert_for_method(int n, const int *penalised, const double *reduced, double *inverse) {
  if (n == 0) return;
  fg_cholesky_invert(n, reduced, inverse);
  for (size_t j = 0; penalised && j < (size_t)n; j++) {
    if (!penalised[j]) inverse[j * (n + 1)] = 0;
  }
}
