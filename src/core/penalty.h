/* A penalty matrix in the working basis. Nearly every term's penalties are diagonal there; the
   columns of the few terms whose penalties cannot be diagonal together are `coupled`. */
#ifndef FG_PENALTY_H
#define FG_PENALTY_H

#include "arena.h"
#include "model.h"

typedef struct {
  const fg_model *model;
  double *diagonal;
  double *coupling; /* the entries off the diagonal, n_coupled by n_coupled */
  /* The diagonal is zero from `extent` on, and each S_j's from extents[j]. So the many columns of
     a design's levels cost only their own penalties any time. */
  int extent;
  const int *extents;
} fg_penalty;

fg_penalty fg_penalty_new(const fg_model *model, fg_arena *arena);

/* The sum of lambda_j S_j: over all j, or with `owner` >= 0 over those that it owns. */
void fg_penalty_set(fg_penalty *penalty, const double *lambda, int owner);

/* out = S v. */
void fg_penalty_multiply(const fg_penalty *penalty, const double *v, double *out);
/* v'S v. */
double fg_penalty_form(const fg_penalty *penalty, const double *v);
/* Adds S to a p by p matrix. */
void fg_penalty_add_to(const fg_penalty *penalty, double *matrix);

/* The doubles that the two functions below need in `work`. */
size_t fg_penalty_work_size(const fg_model *model);

/* log|S|+, or NaN if the coupled block cannot be factored. */
double fg_penalty_log_det(const fg_penalty *total, double *work);

/* With A the pseudo-inverse of `total` and L_j its `count` parts: single[j] = tr(A L_j) and
   pairs[j, k] = tr(A L_j A L_k). `work` is as fg_penalty_log_det() left it. */
void fg_penalty_traces(const fg_penalty *total, int count, const fg_penalty *parts, double *work,
                       double *single, double *pairs);

#endif
