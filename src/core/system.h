/* The matrix H = G + S, G being X'WX in the working basis. The fitting algorithm uses
   it only through these operations, so its storage is this module's affair alone. */
#ifndef FG_SYSTEM_H
#define FG_SYSTEM_H

#include "penalty.h"

typedef struct fg_system fg_system;

/* Lives in `arena`; check its status. */
fg_system *fg_system_new(const fg_model *model, fg_arena *arena);

/* Takes G from a pass's raw Gram matrix. */
void fg_system_load(fg_system *system, const double *raw_gram);
const double *fg_system_gram(const fg_system *system);
void fg_system_diagonal(const fg_system *system, double *out);
/* out = G v. */
void fg_system_multiply(const fg_system *system, const double *v, double *out);

/* Returns 0 unless H is positive definite. The rest need a successful factorisation. */
int fg_system_factor(fg_system *system, const fg_penalty *penalty);
void fg_system_solve(const fg_system *system, int count, double *vectors);

/* From here on A is the inverse of H. Under ML, which does not integrate over the unpenalised
   coefficients, H stands for its penalised block alone. */
double fg_system_log_det(const fg_system *system);

/* With B_j part j of the penalty: single[j] = tr(A B_j) and pairs[j, k] = tr(A B_j A B_k). Unless
   `raw_grams` is NULL, B_j also includes its matrix j, and it is spoiled. */
void fg_system_traces(fg_system *system, int count, const fg_penalty *parts, double *raw_grams,
                      double *single, double *pairs);

/* For GCV: tr(A G), and the same traces with one A replaced by A G A. */
double fg_system_edf(fg_system *system);
void fg_system_edf_traces(fg_system *system, int count, const fg_penalty *parts, double *single,
                          double *pairs);

/* The derivative in G of the log determinant, which is A, or under GCV of the edf: in the raw
   basis, for a pass's leverages. */
void fg_system_raw_form(fg_system *system, double *raw);

#endif
