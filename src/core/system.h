/* The matrix H = G + S, G being X'WX in the working basis. The fitting algorithm uses
   it only through these operations, so its storage is each implementation's affair alone. */
#ifndef FG_SYSTEM_H
#define FG_SYSTEM_H

#include "penalty.h"

typedef struct {
  /* Takes G from a pass's raw Gram matrix. */
  void (*load)(fg_system *system, const double *raw_gram);
  /* Adds a matrix of `size` by `size` to G, in columns that no level has to itself. */
  void (*add_to_corner)(fg_system *system, int size, const double *matrix);
  /* G, laid out as the design's matrices are. */
  const double *(*gram)(const fg_system *system);
  void (*diagonal)(const fg_system *system, double *out);
  /* out = G v. */
  void (*multiply)(const fg_system *system, const double *v, double *out);

  /* Returns 0 unless H is positive definite. The rest need a successful factorisation. */
  int (*factor)(fg_system *system, const fg_penalty *penalty);
  /* `count` is at most n_outer + 1. */
  void (*solve)(const fg_system *system, int count, double *vectors);

  /* From here on A is the inverse of H. Under ML, which does not integrate over the unpenalised
     coefficients, H stands for its penalised block alone. */
  double (*log_det)(const fg_system *system);

  /* With B_j part j of the penalty: single[j] = tr(A B_j) and pairs[j, k] = tr(A B_j A B_k). Unless
     `raw_grams` is NULL, B_j also includes its matrix j, and it is spoiled. */
  void (*traces)(fg_system *system, int count, const fg_penalty *parts, double *raw_grams,
                 double *single, double *pairs);
  /* For GCV: tr(A G), and the same traces with one A replaced by A G A. */
  double (*edf)(fg_system *system);
  void (*edf_traces)(fg_system *system, int count, const fg_penalty *parts, double *single,
                     double *pairs);

  /* The derivative in G of the log determinant, which is A, or under GCV of the edf: in the raw
     basis, for a pass's leverages. */
  void (*raw_form)(fg_system *system, double *raw);

  /* NULL without levels. It takes a batch of them, as an fg_level_sink does, for the next call of
     traces(). If it has been given all, that reads only the shared columns of `raw_grams`. */
  void (*take_levels)(fg_system *system, int count, const fg_penalty *parts,
                      const double *raw_grams, int first_level, int n_levels);
} fg_system_table;

/* The first member of each implementation's state. */
struct fg_system {
  const fg_system_table *table;
};

/* Of the model's own kind, and of the usual one. It lives in `arena`; check its status. */
fg_system *fg_system_new(const fg_model *model, fg_arena *arena);
fg_system *fg_dense_system_new(const fg_model *model, fg_arena *arena);

static inline void fg_system_load(fg_system *system, const double *raw_gram) {
  system->table->load(system, raw_gram);
}

static inline void fg_system_add_to_corner(fg_system *system, int size, const double *matrix) {
  system->table->add_to_corner(system, size, matrix);
}

static inline const double *fg_system_gram(const fg_system *system) {
  return system->table->gram(system);
}

static inline void fg_system_diagonal(const fg_system *system, double *out) {
  system->table->diagonal(system, out);
}

static inline void fg_system_multiply(const fg_system *system, const double *v, double *out) {
  system->table->multiply(system, v, out);
}

static inline int fg_system_factor(fg_system *system, const fg_penalty *penalty) {
  return system->table->factor(system, penalty);
}

static inline void fg_system_solve(const fg_system *system, int count, double *vectors) {
  system->table->solve(system, count, vectors);
}

static inline double fg_system_log_det(const fg_system *system) {
  return system->table->log_det(system);
}

static inline void fg_system_traces(fg_system *system, int count, const fg_penalty *parts,
                                    double *raw_grams, double *single, double *pairs) {
  system->table->traces(system, count, parts, raw_grams, single, pairs);
}

static inline double fg_system_edf(fg_system *system) { return system->table->edf(system); }

static inline void fg_system_edf_traces(fg_system *system, int count, const fg_penalty *parts,
                                        double *single, double *pairs) {
  system->table->edf_traces(system, count, parts, single, pairs);
}

static inline void fg_system_raw_form(fg_system *system, double *raw) {
  system->table->raw_form(system, raw);
}

/* For implementations, on a dense matrix of n by n whose lower triangle is in `factor`. `reduced`
   gets the factor whose determinant counts; it is `factor` itself except under ML, and only then
   does the inverse need `penalised`. */
int fg_factor_for_method(int n, const int *penalised, double *factor, double *reduced);
double fg_factor_log_det(int n, const double *reduced);
void fg_invert_for_method(int n, const int *penalised, const double *reduced, double *inverse);

#endif
