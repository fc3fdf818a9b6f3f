/* The modes of a family with several linear predictors. A pass has one coefficient vector for each
   predictor, and src/core/joint.c assembles its results. The deviance is -2 log-likelihood. */
#ifndef FG_JOINT_MODES_H
#define FG_JOINT_MODES_H

#include "joint_families.h"
#include "marginal_slope.h"

/* Writes the first `wanted` entries of the weighted row to `columns`. */
FG_LONG_ROW void fg_put_joint_row(const fg_cursor *at, fg_depth depth, double *columns,
                                  int wanted) {
  const fg_family *family = at->family;
  const int r = family->n_predictors + family->n_theta;
#if FG_LANES > 1
  /* A tile's columns would compete for the same few lines of the cache. */
  double buffer[FG_LANES * (FG_SOLVE_SUMS + FG_MAX_COORDINATES * (FG_MAX_COORDINATES + 3) / 2)];
  const fg_joint_row row = {buffer, FG_LANES, r};
#else
  const fg_joint_row row = {columns + at->i, at->rows->ld, r};
#endif
  if (family->distribution == FG_MULTINOM) {
    fg_multinom_row(at, &row);
  } else if (family->distribution != FG_MARGINAL_SLOPE) {
    fg_location_scale_row(at, depth, &row);
  } else if (family->n_theta == 0) {
    fg_rigid_row(at, depth, &row);
  } else {
    fg_flex_row(at, depth, &row);
  }
  /* Each row counts as one unit of weight, so that steps are measured in standard deviations. */
  fg_set(&row, 1, fg_splat(1));
  fg_set(&row, 2, fg_splat(1));
  for (int k = 0; k < wanted; k++) fg_put_weighted(at, columns, k, fg_entry(&row, k));
}

/* Every entry is summed. For the predictors, the scores give X's and the weights X'WX; and for
   each theta in turn, its weights with the predictors give X'w. */
FG_ROW void fg_joint_solve(const fg_cursor *at, fg_depth depth) {
  const fg_rows *rows = at->rows;
  const int count = at->family->n_predictors;
  const int hessian = FG_SOLVE_SUMS + count + at->family->n_theta;
  fg_put_joint_row(at, depth, rows->terms, fg_joint_terms(at->family));
  for (int k = 0; k < count; k++) {
    fg_put(at, rows->score, k, fg_get(at, rows->terms, FG_SOLVE_SUMS + k));
    for (int j = 0; j < at->family->n_theta; j++) {
      fg_put(at, rows->score, (j + 1) * count + k,
             fg_get(at, rows->terms, hessian + fg_packed(count + j, k)));
    }
  }
  for (int k = 0; k < rows->n_grams; k++)
    fg_put(at, rows->weight, k, fg_get(at, rows->terms, hessian + k));
}

/* For each predictor, the leverage times the derivative of the pair's weight in that predictor. */
FG_ROW void fg_joint_adjoint(const fg_cursor *at) {
  const fg_real leverage = fg_get(at, at->rows->leverage, 0);
  const int i = at->rows->pair[0];
  const int j = at->rows->pair[1];
  double *score = at->rows->score;
  if (at->family->distribution == FG_MULTINOM) {
    fg_real p[FG_MAX_COORDINATES];
    fg_multinom(at, p);
    for (int k = 0; k < at->family->n_predictors; k++)
      fg_put_weighted(at, score, k, leverage * fg_multinom_third(p, i, j, k));
  } else if (at->family->distribution == FG_MARGINAL_SLOPE) {
    const fg_rigid rigid = fg_rigid_at(at);
    for (int k = 0; k < 2; k++)
      fg_put_weighted(at, score, k, leverage * fg_rigid_third(&rigid, i, j, k));
  } else {
    const fg_location_scale parts = fg_location_scale_at(at);
    for (int k = 0; k < 2; k++)
      fg_put_weighted(at, score, k, leverage * fg_location_scale_derivative(&parts, 3, i + j + k));
  }
}

/* The start has only the prior weights, and a ladder only one step. */
FG_ROW void fg_run_joint_mode(fg_mode mode, const fg_cursor *at) {
  const fg_rows *rows = at->rows;
  if (mode == FG_START && rows->n_grams) fg_put(at, rows->weight, 0, at->prior);
  if (mode == FG_NEWTON) fg_joint_solve(at, FG_OBSERVED);
  if (mode == FG_FISHER) fg_joint_solve(at, FG_EXPECTED);
  if (mode == FG_LADDER) fg_put_joint_row(at, FG_DEVIANCE_ONLY, rows->output, 1);
  if (mode == FG_LADDER) fg_put(at, rows->terms, 0, fg_get(at, rows->output, 0));
  if (mode == FG_ADJOINT) fg_joint_adjoint(at);
  if (mode == FG_DETAIL)
    fg_put_joint_row(at, rows->fisher ? FG_EXPECTED : FG_OBSERVED, rows->output,
                     fg_joint_terms(at->family));
}

#endif
