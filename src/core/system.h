/* The matrix H = G + diag(sigma), G being X'WX in the working basis. The fitting algorithm uses
   it only through these operations, so its storage is this module's affair alone. */
#ifndef FG_SYSTEM_H
#define FG_SYSTEM_H

#include "arena.h"
#include "model.h"

typedef struct fg_system fg_system;

/* Lives in `arena`; check its status. */
fg_system *fg_system_new(const fg_model *model, fg_arena *arena);

/* Takes G from a pass's raw Gram matrix. */
void fg_system_load(fg_system *system, const double *raw_gram);
const double *fg_system_gram(const fg_system *system);
/* out = G v. */
void fg_system_multiply(const fg_system *system, const double *v, double *out);

/* Returns 0 unless H is positive definite. The rest need a successful factorisation. */
int fg_system_factor(fg_system *system, const double *sigma);
double fg_system_log_det(const fg_system *system);
void fg_system_solve(const fg_system *system, int count, double *vectors);

/* With A the inverse of H and L_j the diagonal matrix of column j of `diagonals`:
   single[j] = tr(A L_j) and pairs[j, k] = tr(A L_j A L_k). */
void fg_system_traces(fg_system *system, int count, const double *diagonals, double *single,
                      double *pairs);
/* pairs[j, k] = tr(A B_j A B_k), where B_j is L_j plus raw Gram matrix j. Spoils `raw_grams`. */
void fg_system_full_traces(fg_system *system, int count, const double *diagonals, double *raw_grams,
                           double *pairs);
/* A in the raw basis, for a pass's leverages. */
void fg_system_raw_inverse(fg_system *system, double *raw);

#endif
