/* The system as a dense matrix, on LAPACK. */
#include <string.h>

#include "dense.h"
#include "system.h"

typedef struct {
  fg_system base;
  const fg_model *model;
  size_t p;
  double *gram, *factor, *inverse;
  double *reduced;           /* the factor whose determinant counts: `factor`, except under ML */
  double *sandwich;          /* p by p, under GCV */
  const fg_penalty *penalty; /* of the last factorisation */
  int *penalised;
  double *square;   /* p by p */
  double *scratch;  /* p by the raw columns */
  double *products; /* p by p by n_outer + 1, if any columns are coupled */
  int inverted;
} dense_system;

static void load(fg_system *base, const double *raw_gram) {
  dense_system *system = (dense_system *)base;
  fg_gram_from_raw(system->model, raw_gram, system->gram, system->scratch);
}

static void add_to_corner(fg_system *base, int size, const double *matrix) {
  dense_system *system = (dense_system *)base;
  fg_add_corner(size, matrix, system->gram, system->p);
}

static const double *gram(const fg_system *base) {
  const dense_system *system = (const dense_system *)base;
  return system->gram;
}

static void diagonal(const fg_system *base, double *out) {
  const dense_system *system = (const dense_system *)base;
  for (size_t i = 0; i < system->p; i++) out[i] = system->gram[i * (system->p + 1)];
}

static void multiply(const fg_system *base, const double *v, double *out) {
  const dense_system *system = (const dense_system *)base;
  fg_gemv("N", (int)system->p, (int)system->p, 1, system->gram, v, 0, out);
}

static int factor(fg_system *base, const fg_penalty *penalty) {
  dense_system *system = (dense_system *)base;
  const size_t p = system->p;
  fg_copy_matrix(p, p, system->gram, p, system->factor);
  fg_penalty_add_to(penalty, system->factor);
  system->inverted = 0;
  system->penalty = penalty;
  for (size_t j = 0; j < p; j++) system->penalised[j] = penalty->diagonal[j] > 0;
  return fg_factor_for_method((int)p, system->penalised, system->factor, system->reduced);
}

static double log_det(const fg_system *base) {
  const dense_system *system = (const dense_system *)base;
  return fg_factor_log_det((int)system->p, system->reduced);
}

static void solve(const fg_system *base, int count, double *vectors) {
  const dense_system *system = (const dense_system *)base;
  fg_cholesky_solve((int)system->p, system->factor, count, vectors);
}

static const double *inverse_of(dense_system *system) {
  if (!system->inverted) {
    fg_invert_for_method((int)system->p,
                         system->reduced != system->factor ? system->penalised : NULL,
                         system->reduced, system->inverse);
    system->inverted = 1;
  }
  return system->inverse;
}

/* A S A. Where H is nearly singular, A would magnify the rounding in G twice over. */
static const double *shrinkage_of(dense_system *system) {
  const size_t p = system->p;
  const int n = (int)p;
  const double *inverse = inverse_of(system);
  for (size_t j = 0; j < p; j++)
    fg_penalty_multiply(system->penalty, inverse + j * p, system->square + j * p);
  fg_gemm("NN", n, n, n, 1, inverse, n, system->square, n, 0, system->sandwich, n);
  return system->sandwich;
}

/* A G A. */
static const double *sandwich_of(dense_system *system) {
  const double *shrinkage = shrinkage_of(system);
  for (size_t i = 0; i < system->p * system->p; i++)
    system->sandwich[i] = system->inverse[i] - shrinkage[i];
  return system->sandwich;
}

/* Diagonal parts need only the products of the two matrices' entries. */
static void diagonal_traces(dense_system *system, const double *other, int count,
                            const fg_penalty *parts, double *single, double *pairs) {
  const size_t p = system->p;
  const double *inverse = inverse_of(system);
  double *spread = system->scratch;
  for (int j = 0; j < count; j++) {
    single[j] = 0;
    memset(spread, 0, sizeof(double) * p);
    for (size_t a = 0; a < p; a++) {
      const double weight = parts[j].diagonal[a];
      const double *column = inverse + a * p;
      single[j] += weight * other[a * (p + 1)];
      for (size_t b = 0; weight != 0 && b < p; b++)
        spread[b] += weight * column[b] * other[b + a * p];
    }
    for (int k = 0; k <= j; k++)
      pairs[j + k * count] = pairs[k + j * count] = fg_dot(p, spread, parts[k].diagonal);
  }
}

/* tr(M B_j) and tr(M B_j A B_k), where M is `other`. */
static void any_traces(dense_system *system, const double *other, int count,
                       const fg_penalty *parts, double *raw_grams, double *single, double *pairs) {
  if (!raw_grams && !system->model->n_coupled) {
    diagonal_traces(system, other, count, parts, single, pairs);
    return;
  }
  const size_t p = system->p;
  const int n = (int)p;
  /* A B_j takes the place of its raw matrix, which is at least as large. */
  const size_t size = raw_grams ? (size_t)system->model->design->columns : p;
  double *products = raw_grams ? raw_grams : system->products;
  for (int j = 0; j < count; j++) {
    double *product = products + j * size * size;
    memset(system->square, 0, sizeof(double) * p * p);
    if (raw_grams) fg_gram_from_raw(system->model, product, system->square, system->scratch);
    fg_penalty_add_to(&parts[j], system->square);
    fg_gemm("NN", n, n, n, 1, inverse_of(system), n, system->square, n, 0, product, n);
    if (other != system->inverse) {
      product = products + count * size * size;
      fg_gemm("NN", n, n, n, 1, other, n, system->square, n, 0, product, n);
    }
    single[j] = fg_trace(p, product);
    fg_traces_with(p, product, j + 1, products, size * size, system->square,
                   pairs + (size_t)j * count);
    for (int k = 0; k < j; k++) pairs[j + k * count] = pairs[k + j * count];
  }
}

static void traces(fg_system *base, int count, const fg_penalty *parts, double *raw_grams,
                   double *single, double *pairs) {
  dense_system *system = (dense_system *)base;
  any_traces(system, inverse_of(system), count, parts, raw_grams, single, pairs);
}

static double edf(fg_system *base) {
  dense_system *system = (dense_system *)base;
  return fg_dot(system->p * system->p, inverse_of(system), system->gram);
}

static void edf_traces(fg_system *base, int count, const fg_penalty *parts, double *single,
                       double *pairs) {
  dense_system *system = (dense_system *)base;
  any_traces(system, sandwich_of(system), count, parts, NULL, single, pairs);
}

static void raw_form(fg_system *base, double *raw) {
  dense_system *system = (dense_system *)base;
  const double *form = system->model->method == FG_GCV ? shrinkage_of(system) : inverse_of(system);
  fg_form_to_raw(system->model, form, raw, system->scratch);
}

fg_system *fg_dense_system_new(const fg_model *model, fg_arena *arena) {
  static const fg_system_table table = {load,       add_to_corner, gram,    diagonal, multiply,
                                        factor,     solve,         log_det, traces,   edf,
                                        edf_traces, raw_form,      NULL};
  dense_system *system = fg_take(arena, 1, sizeof *system);
  if (!system) return NULL;
  const size_t p = model->p;
  *system = (dense_system){
      .base = {&table},
      .model = model,
      .p = p,
      .gram = fg_doubles(arena, p * p),
      .factor = fg_doubles(arena, p * p),
      .inverse = fg_doubles(arena, p * p),
      .square = fg_doubles(arena, p * p),
      .scratch = fg_doubles(arena, p * model->design->columns),
      .products = fg_doubles(arena, model->n_coupled ? p * p * (model->n_outer + 1) : 0),
      .sandwich = fg_doubles(arena, model->method == FG_GCV ? p * p : 0),
      .penalised = fg_take(arena, p, sizeof(int))};
  system->reduced = model->method == FG_ML ? fg_doubles(arena, p * p) : system->factor;
  return &system->base;
}
