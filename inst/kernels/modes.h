/* What each kind of pass makes of a row. A back end forms the linear predictors and leverages of
   a tile, calls fg_run_mode() on its rows, and reduces what that wrote. The number of columns
   that each mode writes is in fg_pass_shape() (src/core/engine.c). */
#ifndef FG_MODES_H
#define FG_MODES_H

#include "families.h"

/* The position in a tile, with the columns that nearly every mode reads. */
typedef struct {
  const fg_rows *rows;
  int64_t i;
  fg_real y, prior, offset;
} fg_cursor;

FG_ROW fg_real fg_get(const fg_cursor *at, const double *columns, int k) {
  return fg_load(columns + k * at->rows->ld + at->i);
}

FG_ROW void fg_put(const fg_cursor *at, double *columns, int k, fg_real value) {
  fg_store(columns + k * at->rows->ld + at->i, value);
}

FG_ROW void fg_put_weighted(const fg_cursor *at, double *columns, int k, fg_real value) {
  fg_put(at, columns, k, fg_weigh(at->prior, value));
}

/* For terms that already allow for the weight: a row of weight zero still counts for nothing. */
FG_ROW void fg_put_if_weighted(const fg_cursor *at, double *columns, int k, fg_real value) {
  fg_put(at, columns, k, fg_select(at->prior > 0.0, value, fg_splat(0)));
}

FG_ROW fg_real fg_eta(const fg_cursor *at, int k) {
  return fg_get(at, at->rows->eta, k) + at->offset;
}

/* Unweighted column sums and cross-products. */
FG_ROW void fg_mode_moments(const fg_cursor *at) {
  fg_put(at, at->rows->score, 0, fg_splat(1));
  if (at->rows->n_grams) fg_put(at, at->rows->weight, 0, fg_splat(1));
}

/* The weighted least squares problem about a guess made from the response alone. */
FG_ROW void fg_mode_start(fg_family family, const fg_cursor *at) {
  const fg_real eta = fg_first_guess(family, at->y, at->prior);
  const fg_row row = fg_family_row(family, at->y, eta);
  fg_put_weighted(at, at->rows->terms, 0, row.fisher);
  fg_put_weighted(at, at->rows->score, 0, row.score + row.fisher * (eta - at->offset));
  if (at->rows->n_grams) fg_put_weighted(at, at->rows->weight, 0, row.fisher);
}

/* For each coefficient vector: the deviance and total weight, the score, and X'WX. */
FG_ROW void fg_mode_solve(fg_family family, int observed, const fg_cursor *at) {
  for (int k = 0; k < at->rows->n_eta; k++) {
    const fg_row row = fg_family_row(family, at->y, fg_eta(at, k));
    const fg_real w = observed ? row.w : row.fisher;
    fg_put_weighted(at, at->rows->terms, 2 * k, row.deviance);
    fg_put_weighted(at, at->rows->terms, 2 * k + 1, w);
    fg_put_weighted(at, at->rows->score, k, row.score);
    if (at->rows->n_grams) fg_put_weighted(at, at->rows->weight, k, w);
  }
}

/* The deviance at the first coefficient vector plus 1, 1/2, ..., 1/64 of the second. */
FG_ROW void fg_mode_ladder(fg_family family, const fg_cursor *at) {
  const fg_real eta = fg_eta(at, 0);
  fg_real step = fg_get(at, at->rows->eta, 1);
  for (int k = 0; k < FG_LADDER_STEPS; k++) {
    fg_put_weighted(at, at->rows->terms, k, fg_family_row(family, at->y, eta + step).deviance);
    step *= 0.5;
  }
}

/* X'(h w1): with A the inverse of H, the gradient of log|H| in the coefficients. */
FG_ROW void fg_mode_adjoint(fg_family family, const fg_cursor *at) {
  const fg_row row = fg_family_row(family, at->y, fg_eta(at, 0));
  fg_put_weighted(at, at->rows->score, 0, fg_get(at, at->rows->leverage, 0) * row.w1);
}

/* The rows' share of the REML Hessian. The coefficient vectors are beta, u, then J_j for each
   smoothing parameter; with e = X J_j this gives X'((h w2 - w1 Xu) e) and X' diag(w1 e) X. */
FG_ROW void fg_mode_curvature(fg_family family, const fg_cursor *at) {
  const fg_row row = fg_family_row(family, at->y, fg_eta(at, 0));
  const fg_real bend =
      fg_get(at, at->rows->leverage, 0) * row.w2 - row.w1 * fg_get(at, at->rows->eta, 1);
  for (int k = 0; k < at->rows->n_grams; k++) {
    const fg_real e = fg_get(at, at->rows->eta, k + 2);
    fg_put_weighted(at, at->rows->score, k, bend * e);
    fg_put_weighted(at, at->rows->weight, k, row.w1 * e);
  }
}

FG_ROW void fg_mode_saturated(fg_family family, const fg_cursor *at) {
  const fg_taylor ls = fg_saturated(family, at->y, at->prior, fg_get(at, at->rows->trials, 0),
                                    at->rows->parameters[0]);
  fg_put_if_weighted(at, at->rows->terms, 0, ls.value);
  fg_put_if_weighted(at, at->rows->terms, 1, ls.first);
  fg_put_if_weighted(at, at->rows->terms, 2, ls.second);
}

/* The rows and sums of a finished fit, in the order that fitted_rows() in R names them. */
FG_ROW void fg_mode_fitted(fg_family family, const fg_cursor *at) {
  const fg_rows *rows = at->rows;
  const fg_real eta = fg_eta(at, 0);
  const fg_real variance = fg_get(at, rows->leverage, 0);
  const fg_row row = fg_family_row(family, at->y, eta);
  fg_put(at, rows->output, 0, eta);
  fg_put(at, rows->output, 1, fg_reported_mean(family, row.mu));
  fg_put(at, rows->output, 2, row.score / fg_at_least(row.w, FG_TINY));
  fg_put_weighted(at, rows->output, 3, row.fisher);
  fg_put_weighted(at, rows->output, 4, row.fisher * variance);

  fg_put_weighted(at, rows->terms, 0, row.deviance);
  fg_put_weighted(at, rows->terms, 1, row.score * row.score / fg_at_least(row.fisher, FG_TINY));
  fg_put_if_weighted(at, rows->terms, 2, row.skew);
  fg_put_if_weighted(at, rows->terms, 3,
                     fg_reported_loglik(family, at->y, eta, at->prior, fg_get(at, rows->trials, 0),
                                        rows->parameters[0]));
  /* Rows with no weight left and no bound on eta: the mark of separation. */
  const fg_mask adrift = (row.fisher < 1e-4) & (variance * at->prior > 1e3);
  fg_put_if_weighted(at, rows->terms, 4, fg_select(adrift, fg_splat(1), fg_splat(0)));
}

/* Each linear predictor, then the standard error when A is the covariance. */
FG_ROW void fg_mode_predict(const fg_cursor *at) {
  const fg_rows *rows = at->rows;
  for (int k = 0; k < rows->n_eta; k++) fg_put(at, rows->output, k, fg_eta(at, k));
  fg_put(at, rows->output, rows->n_eta, fg_sqrt(fg_at_least(fg_get(at, rows->leverage, 0), 0)));
}

FG_ROW fg_real fg_flag(fg_mask when, double bit) {
  return fg_select(when, fg_splat(bit), fg_splat(0));
}

/* The columns of pirls_rows(). The second parameter is 1 for observed curvature. */
FG_ROW void fg_mode_detail(fg_family family, const fg_cursor *at) {
  const fg_rows *rows = at->rows;
  const fg_real eta = at->offset;
  const fg_row row = fg_family_row(family, at->y, eta);
  const fg_mask valid = fg_valid_response(family, at->y);
  const fg_real prior = fg_select(valid, at->prior, fg_splat(0));
  const fg_real a = prior / rows->parameters[0];
  const fg_real z_fisher = eta + row.score / row.fisher;
  const fg_real z_hessian = eta + row.score / row.w;
  const int observed = rows->parameters[1] != 0;
  const fg_real w = fg_weigh(a, observed ? row.w : row.fisher);
  const fg_mask z_defined = fg_abs(observed ? z_hessian : z_fisher) <= FG_HUGE;
  fg_real at_limit = fg_flag(fg_abs(row.mu) > FG_HUGE, 2);
  if (family != FG_GAUSSIAN_IDENTITY) at_limit += fg_flag(row.mu < FG_TINY, 2);
  if (fg_is_binomial(family)) at_limit += fg_flag(row.mu == 1.0, 2);

  fg_put(at, rows->output, 0, row.mu);
  fg_put(at, rows->output, 1, fg_weigh(a, row.score));
  fg_put(at, rows->output, 2, fg_weigh(a, row.fisher));
  fg_put(at, rows->output, 3, fg_weigh(a, row.w));
  fg_put(at, rows->output, 4, fg_select(a > 0.0, fg_at_least(w, 1e-12), fg_splat(0)));
  fg_put(at, rows->output, 5, fg_select(valid & (fg_abs(z_fisher) <= FG_HUGE), z_fisher, eta));
  fg_put(at, rows->output, 6, fg_select(valid & (fg_abs(z_hessian) <= FG_HUGE), z_hessian, eta));
  fg_put(at, rows->output, 7, fg_weigh(prior, row.deviance));
  fg_put(at, rows->output, 8,
         fg_flag(fg_abs(eta) > 700.0, 1) + at_limit +
             fg_select(valid, 4.0 - fg_flag(z_defined, 4), fg_splat(8)) +
             fg_flag(at->prior == 0.0, 16));
}

FG_ROW void fg_run_mode(fg_family family, fg_mode mode, const fg_rows *rows, int64_t i) {
  const fg_cursor at = {rows, i, fg_load(rows->y + i), fg_load(rows->prior + i),
                        fg_load(rows->offset + i)};
  if (mode == FG_MOMENTS) fg_mode_moments(&at);
  if (mode == FG_START) fg_mode_start(family, &at);
  if (mode == FG_NEWTON) fg_mode_solve(family, 1, &at);
  if (mode == FG_FISHER) fg_mode_solve(family, 0, &at);
  if (mode == FG_LADDER) fg_mode_ladder(family, &at);
  if (mode == FG_ADJOINT) fg_mode_adjoint(family, &at);
  if (mode == FG_CURVATURE) fg_mode_curvature(family, &at);
  if (mode == FG_SATURATED) fg_mode_saturated(family, &at);
  if (mode == FG_FITTED) fg_mode_fitted(family, &at);
  if (mode == FG_PREDICT) fg_mode_predict(&at);
  if (mode == FG_DETAIL) fg_mode_detail(family, &at);
}

#endif
