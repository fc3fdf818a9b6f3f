/* What each kind of pass makes of a row. A back end forms the linear predictors and leverages of
   a tile, calls fg_run_mode() on its rows, and reduces what that wrote. The number of columns
   that each mode writes is in fg_pass_shape() (src/core/engine.c). */
#ifndef FG_MODES_H
#define FG_MODES_H

#include "cursor.h"
#include "families.h"
#include "joint_modes.h"

FG_ROW fg_slopes fg_get_slopes(const fg_cursor *at, int k) {
  const double *table = at->rows->table;
  const fg_slopes slopes = {fg_get(at, table, k), fg_get(at, table, k + 1),
                            fg_get(at, table, k + 2)};
  return slopes;
}

/* A count of zero does nothing to keep its mean from crossing zero, if the link allows that. A
   slightly positive one is a logarithmic barrier. The same holds at both ends of a proportion. */
FG_ROW fg_real fg_barred_response(const fg_cursor *at) {
  const fg_distribution distribution = at->family->distribution;
  const double barrier = at->rows->barrier;
  if (at->variant != FG_COMPOSED || barrier == 0 || distribution == FG_GAUSSIAN ||
      distribution == FG_SCALED_T)
    return at->y;
  if (distribution == FG_BINOMIAL) return fg_at_most(fg_at_least(at->y, barrier), 1 - barrier);
  return fg_select(at->y == 0.0, fg_splat(barrier), at->y);
}

/* A tabulated family's caller has already evaluated its rows at the eta that the mode needs. */
FG_ROW fg_row fg_row_at(const fg_cursor *at, fg_real eta) {
  if (at->variant != FG_TABULATED)
    return fg_family_row(at->variant, at->family, fg_barred_response(at), eta);
  const double *table = at->rows->table;
  const fg_row row = {fg_get(at, table, 0),  fg_get(at, table, 1),  fg_get(at, table, 2),
                      fg_get(at, table, 3),  fg_get(at, table, 4),  fg_get(at, table, 5),
                      fg_get(at, table, 6),  fg_get(at, table, 7),  fg_get_slopes(at, 8),
                      fg_get_slopes(at, 11), fg_get(at, table, 14), fg_get(at, table, 15),
                      fg_get(at, table, 16)};
  return row;
}

/* R knows more of these families than their rows, and supplies the rest itself. */
FG_ROW int fg_is_foreign(const fg_cursor *at) { return at->variant >= FG_TABULATED; }

/* Only these variants have a theta, and the others' code leaves it out. */
FG_ROW int fg_thetas_wanted(const fg_cursor *at) {
  return at->variant == FG_COMPOSED || at->variant == FG_TABULATED ? at->rows->n_theta : 0;
}

/* Unweighted column sums and cross-products. */
FG_ROW void fg_mode_moments(const fg_cursor *at) {
  fg_put(at, at->rows->score, 0, fg_splat(1));
  if (at->rows->n_grams) fg_put(at, at->rows->weight, 0, fg_splat(1));
}

/* The weighted least squares problem about a guess made from the response alone. A foreign family's
   guess is in the table's first column. A custom one may have no more than a constant, from which a
   whole step could go far astray. */
FG_ROW void fg_mode_start(const fg_cursor *at) {
  const int custom = at->variant == FG_CUSTOM;
  const fg_real eta = fg_is_foreign(at) ? fg_get(at, at->rows->table, 0)
                                        : fg_first_guess(at->family, at->y, at->prior);
  const fg_row row = fg_row_at(at, eta);
  const fg_real score = custom ? fg_splat(0) : row.score;
  fg_put_weighted(at, at->rows->terms, 0, row.fisher);
  fg_put_weighted(at, at->rows->score, 0, score + row.fisher * (eta - at->offset));
  if (at->rows->n_grams) fg_put_weighted(at, at->rows->weight, 0, row.fisher);
}

/* After a single solve's columns: the derivatives in theta of the score and of the deviance, and
   then the lower triangle of the deviance's second derivatives, row by row. */
FG_ROW void fg_put_theta_terms(const fg_cursor *at, const fg_row *row) {
  const int count = fg_thetas_wanted(at);
  int place = FG_SOLVE_SUMS + count;
  for (int j = 0; j < count; j++) {
    const fg_pair u = fg_loadings(at->family, at->y, j);
    const fg_real slope = u.a * row->a.deviance + u.b * row->b.deviance;
    fg_put_weighted(at, at->rows->score, 1 + j, u.a * row->a.score + u.b * row->b.score);
    fg_put_weighted(at, at->rows->terms, FG_SOLVE_SUMS + j, slope);
    for (int k = 0; k <= j; k++) {
      const fg_pair v = fg_loadings(at->family, at->y, k);
      fg_put_weighted(at, at->rows->terms, place++,
                      u.a * (v.a * row->aa + v.b * row->ab) +
                          u.b * (v.a * row->ab + v.b * row->bb) +
                          (j == k ? at->family->bend : 0) * slope);
    }
  }
}

/* For each coefficient vector: the score, X'WX, and the sums of the deviance, the expected weight
   and the weight's bend. The last two give the unit of eta, which is 1 for the commonest families.
 */
FG_ROW void fg_mode_solve(int observed, const fg_cursor *at) {
  for (int k = 0; k < at->rows->n_eta; k++) {
    const fg_row row = fg_row_at(at, fg_eta(at, k));
    fg_put_weighted(at, at->rows->terms, FG_SOLVE_SUMS * k, row.deviance);
    fg_put_weighted(at, at->rows->terms, FG_SOLVE_SUMS * k + 1, row.fisher);
    fg_put_weighted(at, at->rows->terms, FG_SOLVE_SUMS * k + 2,
                    at->variant < FG_COMPOSED ? row.fisher : fg_abs(row.w2));
    fg_put_weighted(at, at->rows->score, k, row.score);
    if (at->rows->n_grams) fg_put_weighted(at, at->rows->weight, k, observed ? row.w : row.fisher);
    fg_put_theta_terms(at, &row);
  }
}

/* The deviance at the first coefficient vector plus 1, 1/2, ..., 1/64 of the second. A table holds
   just those. */
FG_ROW void fg_mode_ladder(const fg_cursor *at) {
  const fg_real eta = fg_eta(at, 0);
  fg_real step = fg_get(at, at->rows->eta, 1);
  for (int k = 0; k < FG_LADDER_STEPS; k++) {
    fg_put_weighted(at, at->rows->terms, k,
                    at->variant == FG_TABULATED ? fg_get(at, at->rows->table, k)
                                                : fg_row_at(at, eta + step).deviance);
    step *= 0.5;
  }
}

/* The gradient of tr(A X'WX), in the coefficients and in theta. With A the inverse of H, that is
   the gradient of log|H|. */
FG_ROW void fg_mode_adjoint(const fg_cursor *at) {
  const fg_row row = fg_row_at(at, fg_eta(at, 0));
  const fg_real leverage = fg_get(at, at->rows->leverage, 0);
  fg_put_weighted(at, at->rows->score, 0, leverage * (at->rows->fisher ? row.fisher1 : row.w1));
  for (int j = 0; j < fg_thetas_wanted(at); j++) {
    const fg_pair u = fg_loadings(at->family, at->y, j);
    fg_put_weighted(at, at->rows->terms, j, leverage * (u.a * row.a.w + u.b * row.b.w));
  }
}

/* The rows' share of the REML Hessian. The coefficient vectors are beta, u, then J_j for each
   smoothing parameter; with e = X J_j this gives X'((h w2 - w1 Xu) e) and X' diag(w1 e) X. */
FG_ROW void fg_mode_curvature(const fg_cursor *at) {
  const fg_row row = fg_row_at(at, fg_eta(at, 0));
  const fg_real bend =
      fg_get(at, at->rows->leverage, 0) * row.w2 - row.w1 * fg_get(at, at->rows->eta, 1);
  for (int k = 0; k < at->rows->n_grams; k++) {
    const fg_real e = fg_get(at, at->rows->eta, k + 2);
    fg_put_weighted(at, at->rows->score, k, bend * e);
    fg_put_weighted(at, at->rows->weight, k, row.w1 * e);
  }
}

/* The saturated log-likelihood and two derivatives in log(scale). Then, for each theta, its
   derivative in that, in that and log(scale), and in that twice. No two thetas interact here. */
FG_ROW void fg_mode_saturated(const fg_cursor *at) {
  double *terms = at->rows->terms;
  fg_ceiling ls = {0};
  if (!fg_is_foreign(at))
    ls = fg_saturated(at->family, at->y, at->prior, fg_get(at, at->rows->trials, 0));
  fg_put_if_weighted(at, terms, 0, ls.value);
  fg_put_if_weighted(at, terms, 1, ls.t);
  fg_put_if_weighted(at, terms, 2, ls.tt);
  for (int j = 0; j < fg_thetas_wanted(at); j++) {
    const fg_pair u = fg_loadings(at->family, at->y, j);
    const fg_real slope = u.a * ls.a + u.b * ls.b;
    fg_put_if_weighted(at, terms, 3 + 3 * j, slope);
    fg_put_if_weighted(at, terms, 4 + 3 * j, u.a * ls.at);
    fg_put_if_weighted(at, terms, 5 + 3 * j, u.a * u.a * ls.aa + at->family->bend * slope);
  }
}

/* The rows and sums of a finished fit, in the order that fitted_rows() in R names them. */
FG_ROW void fg_mode_fitted(const fg_cursor *at) {
  const fg_rows *rows = at->rows;
  const fg_real eta = fg_eta(at, 0);
  const fg_real variance = fg_get(at, rows->leverage, 0);
  const fg_row row = fg_row_at(at, eta);
  const fg_real mu = fg_reported_mean(at->family, row.mu);
  fg_put(at, rows->output, 0, eta);
  fg_put(at, rows->output, 1, mu);
  fg_put(at, rows->output, 2,
         row.score / fg_select(fg_abs(row.w) < FG_TINY, fg_splat(FG_TINY), row.w));
  fg_put_weighted(at, rows->output, 3, row.fisher);
  fg_put_weighted(at, rows->output, 4, row.fisher * variance);
  fg_put_weighted(at, rows->output, 5, row.deviance);
  fg_put(at, rows->output, 6, row.score);

  fg_put_weighted(at, rows->terms, 0, row.deviance);
  const fg_real pearson = row.score * row.score / fg_at_least(row.fisher, FG_TINY);
  fg_put_weighted(at, rows->terms, 1, pearson);
  fg_put_if_weighted(at, rows->terms, 2, fg_skew(at->family, at->y, mu));
  fg_put_if_weighted(at, rows->terms, 3,
                     fg_is_foreign(at)
                         ? -0.5 * at->prior * row.deviance
                         : fg_reported_loglik(at->family, at->y, eta, row.deviance, at->prior,
                                              fg_get(at, rows->trials, 0)));
  /* Rows with no weight or residual left, and no bound on eta: the mark of separation. */
  const fg_real adrift =
      fg_flag((row.fisher < 1e-4) & (pearson < 1e-3) & (variance * at->prior > 1e3), 1);
  fg_put_if_weighted(at, rows->terms, 4, adrift);
  fg_put_weighted(at, rows->terms, 6, adrift * row.fisher * variance);
  const int beta = at->variant == FG_COMPOSED && at->family->distribution == FG_BETA;
  fg_put_weighted(at, rows->terms, 5,
                  beta ? 2.0 * fg_least_beta_loss(at->family->shape, at->y) : fg_splat(0));
}

/* Each linear predictor, then the standard error when A is the covariance. */
FG_ROW void fg_mode_predict(const fg_cursor *at) {
  const fg_rows *rows = at->rows;
  for (int k = 0; k < rows->n_eta; k++) fg_put(at, rows->output, k, fg_eta(at, k));
  fg_put(at, rows->output, rows->n_eta, fg_sqrt(fg_at_least(fg_get(at, rows->leverage, 0), 0)));
}

/* The columns of pirls_rows(), then the derivatives of the weights. */
FG_ROW void fg_mode_detail(const fg_cursor *at) {
  const fg_rows *rows = at->rows;
  const fg_real eta = at->offset;
  const fg_row row = fg_row_at(at, eta);
  const fg_real checked = at->family->distribution == FG_OTHER ? row.deviance : fg_splat(0);
  const fg_mask valid = (fg_valid_response(at->family, at->y) > 0.0) & (fg_abs(checked) <= FG_HUGE);
  const fg_real prior = fg_select(valid, at->prior, fg_splat(0));
  const fg_real a = prior / at->family->scale;
  const fg_real z_fisher = eta + row.score / row.fisher;
  const fg_real z_hessian = eta + row.score / row.w;
  const fg_real w = fg_weigh(a, rows->fisher ? row.fisher : row.w);
  const fg_mask z_defined = fg_abs(rows->fisher ? z_fisher : z_hessian) <= FG_HUGE;
  fg_real at_limit = fg_flag(fg_abs(row.mu) > FG_HUGE, 2);
  if (at->family->link != FG_POWER) at_limit += fg_flag(row.mu < FG_TINY, 2);
  if (fg_is_unit_link(at->family->link)) at_limit += fg_flag(row.mu == 1.0, 2);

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
  fg_put(at, rows->output, 9, fg_weigh(a, row.w1));
  fg_put(at, rows->output, 10, fg_weigh(a, row.w2));
  fg_put(at, rows->output, 11, fg_weigh(a, row.fisher1));
}

FG_ROW void fg_run_mode(fg_variant variant, fg_mode mode, const fg_rows *rows, int64_t i) {
  const fg_cursor at = {variant,
                        rows,
                        &rows->family,
                        i,
                        fg_load(rows->y + i),
                        fg_load(rows->prior + i),
                        fg_load(rows->offset + i)};
  if (variant == FG_JOINT && mode != FG_MOMENTS && mode != FG_PREDICT) {
    fg_run_joint_mode(mode, &at);
    return;
  }
  if (mode == FG_MOMENTS) fg_mode_moments(&at);
  if (mode == FG_START) fg_mode_start(&at);
  if (mode == FG_NEWTON) fg_mode_solve(1, &at);
  if (mode == FG_FISHER) fg_mode_solve(0, &at);
  if (mode == FG_LADDER) fg_mode_ladder(&at);
  if (mode == FG_ADJOINT) fg_mode_adjoint(&at);
  if (mode == FG_CURVATURE) fg_mode_curvature(&at);
  if (mode == FG_SATURATED) fg_mode_saturated(&at);
  if (mode == FG_FITTED) fg_mode_fitted(&at);
  if (mode == FG_PREDICT) fg_mode_predict(&at);
  if (mode == FG_DETAIL) fg_mode_detail(&at);
}

#ifndef __CUDACC_RTC__
/* The CPU's loop. The switch turns the mode into a constant, which specialises each one. */
FG_ROW void fg_run_rows(fg_variant variant, fg_mode mode, const fg_rows *tile, int count) {
  const fg_rows rows = *tile;
#define FG_MODE_CASE(id, name)                                                                     \
  case id:                                                                                         \
    for (int i = 0; i < count; i += FG_LANES) fg_run_mode(variant, id, &rows, i);                  \
    break;
  switch (mode) {
    FG_MODES(FG_MODE_CASE)
  default: break;
  }
}
#endif

#endif
