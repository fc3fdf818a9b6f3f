/* A penalised regression in its working basis, where penalties are diagonal if they can be. */
#ifndef FG_MODEL_H
#define FG_MODEL_H

#include <stddef.h>

#include "arena.h"
#include "engine.h"
#include "pieces.h"

/* FG_GCV with a known scale is UBRE. */
typedef enum { FG_REML, FG_ML, FG_GCV } fg_method;

typedef struct fg_system fg_system;

typedef struct fg_model {
  const fg_design *design;
  int p;
  /* The blocks of T, where X T is the working model matrix. If the design has levels, the last
     stands for each of them in turn. */
  int n_pieces;
  const fg_piece *pieces;

  /* S is the sum of lambda_j S_j. lambda_j is exp(rho[owner[j]]), or fixed[j] if owner[j] < 0. */
  int n_penalties;
  int n_rho;
  int n_outer; /* the outer parameters are rho, then the family's theta if it is estimated */
  const double *penalties; /* the diagonal of each S_j, p by n_penalties */
  int n_coupled;
  const int *coupled;      /* the columns with entries off the diagonal */
  const double *couplings; /* those entries, n_coupled by n_coupled by n_penalties */
  const int *owner;
  const double *fixed;
  /* NULL, or the prior mean of the coefficients. Inside a fit they are measured from it, and only
     passes add it back. */
  const double *centre;
  int null_dimension; /* of S, counting columns that were dropped as aliased, as mgcv does */

  fg_method method;
  double n_used; /* the rows that have weight */
  double scale;  /* 0 if it is to be estimated */
  double gamma;
  int constant_weights; /* X'WX does not depend on the coefficients */
  int separable;        /* coefficients can drift to infinity, and all have the same units */
  int canonical;        /* observed and Fisher weights are equal */

  /* NULL for a dense system. */
  fg_system *(*new_system)(const struct fg_model *model, fg_arena *arena);
  const void *system_options;
} fg_model;

/* Of a matrix in the working basis: see fg_matrix_rows(). */
static inline int fg_working_rows(const fg_model *model) {
  const fg_piece *last = &model->pieces[model->n_pieces - 1];
  return last->first + last->count;
}

/* The working columns that come before any level's. */
static inline int fg_shared_columns(const fg_model *model) {
  return model->design->n_levels > 0 ? model->pieces[model->n_pieces - 1].first
                                     : fg_working_rows(model);
}

static inline int fg_n_theta(const fg_model *model) { return model->n_outer - model->n_rho; }

static inline int fg_is_joint(const fg_model *model) { return model->design->predictors != NULL; }

/* The criterion's arguments: the outer parameters, then log(scale) if it is one. */
static inline int fg_criterion_size(const fg_model *model) {
  return model->n_outer + (model->scale == 0 && model->method != FG_GCV);
}

/* raw = T working, and working = T' raw, for `count` vectors. */
void fg_to_raw(const fg_model *model, int count, const double *working, double *raw);
void fg_from_raw(const fg_model *model, int count, const double *raw, double *working);

/* raw = T working T', and working = T' raw T. `scratch` holds p by design->columns. These are
   for designs without levels. */
void fg_form_to_raw(const fg_model *model, const double *working, double *raw, double *scratch);
void fg_gram_from_raw(const fg_model *model, const double *raw, double *working, double *scratch);

#endif
