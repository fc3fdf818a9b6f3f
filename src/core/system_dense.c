/* The system as a dense matrix, on LAPACK. */
#include <string.h>

#include "dense.h"
#include "system.h"

struct fg_system {
  const fg_model *model;
  size_t p;
  double *gram, *factor, *inverse;
  double *square;  /* p by p */
  double *scratch; /* p by the larger of the raw columns and the number of rho */
  int inverted;
};

fg_system *fg_system_new(const fg_model *model, fg_arena *arena) {
  fg_system *system = fg_take(arena, 1, sizeof *system);
  if (!system) return NULL;
  const size_t p = model->p;
  *system = (fg_system){.model = model,
                        .p = p,
                        .gram = fg_doubles(arena, p * p),
                        .factor = fg_doubles(arena, p * p),
                        .inverse = fg_doubles(arena, p * p),
                        .square = fg_doubles(arena, p * p),
                        .scratch = fg_doubles(arena, p * (model->design->columns + model->n_rho))};
  return system;
}

void fg_system_load(fg_system *system, const double *raw_gram) {
  fg_gram_from_raw(system->model, raw_gram, system->gram, system->scratch);
}

const double *fg_system_gram(const fg_system *system) { return system->gram; }

void fg_system_multiply(const fg_system *system, const double *v, double *out) {
  fg_gemv("N", (int)system->p, (int)system->p, 1, system->gram, v, 0, out);
}

int fg_system_factor(fg_system *system, const double *sigma) {
  const size_t p = system->p;
  memcpy(system->factor, system->gram, sizeof(double) * p * p);
  for (size_t i = 0; i < p; i++) system->factor[i * (p + 1)] += sigma[i];
  system->inverted = 0;
  return fg_cholesky((int)p, system->factor);
}

double fg_system_log_det(const fg_system *system) {
  double sum = 0;
  for (size_t i = 0; i < system->p; i++) sum += log(system->factor[i * (system->p + 1)]);
  return 2 * sum;
}

void fg_system_solve(const fg_system *system, int count, double *vectors) {
  fg_cholesky_solve((int)system->p, system->factor, count, vectors);
}

static const double *inverse_of(fg_system *system) {
  if (!system->inverted) {
    memcpy(system->inverse, system->factor, sizeof(double) * system->p * system->p);
    fg_cholesky_invert((int)system->p, system->inverse);
    system->inverted = 1;
  }
  return system->inverse;
}

void fg_system_traces(fg_system *system, int count, const double *diagonals, double *single,
                      double *pairs) {
  const size_t p = system->p;
  const int n = (int)p;
  const double *inverse = inverse_of(system);
  for (int j = 0; j < count; j++) {
    single[j] = 0;
    for (size_t i = 0; i < p; i++) single[j] += inverse[i * (p + 1)] * diagonals[i + j * p];
  }
  for (size_t i = 0; i < p * p; i++) system->square[i] = inverse[i] * inverse[i];
  fg_gemm("NN", n, count, n, 1, system->square, n, diagonals, n, 0, system->scratch, n);
  fg_gemm("TN", count, count, n, 1, diagonals, n, system->scratch, n, 0, pairs, count);
}

void fg_system_full_traces(fg_system *system, int count, const double *diagonals, double *raw_grams,
                           double *pairs) {
  const size_t p = system->p;
  const size_t q = system->model->design->columns;
  const int n = (int)p;
  const double *inverse = inverse_of(system);
  for (int j = 0; j < count; j++) {
    /* A B_j takes the place of its raw matrix, which is at least as large. */
    double *product = raw_grams + j * q * q;
    fg_gram_from_raw(system->model, product, system->square, system->scratch);
    for (size_t i = 0; i < p; i++) system->square[i * (p + 1)] += diagonals[i + j * p];
    fg_gemm("NN", n, n, n, 1, inverse, n, system->square, n, 0, product, n);
    for (size_t a = 0; a < p; a++) {
      for (size_t b = 0; b < p; b++) system->square[b + a * p] = product[a + b * p];
    }
    for (int k = 0; k <= j; k++) {
      pairs[j + k * count] = fg_dot(p * p, system->square, raw_grams + k * q * q);
      pairs[k + j * count] = pairs[j + k * count];
    }
  }
}

void fg_system_raw_inverse(fg_system *system, double *raw) {
  fg_form_to_raw(system->model, inverse_of(system), raw, system->scratch);
}
