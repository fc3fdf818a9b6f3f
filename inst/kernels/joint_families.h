/* mgcv's families with several linear predictors. Each gives its row, and the third derivatives of
   its negative log-likelihood. */
#ifndef FG_JOINT_FAMILIES_H
#define FG_JOINT_FAMILIES_H

#include "families.h"
#include "joint_row.h"

/* The negative log-likelihood is misfit(eta_1) precision(eta_2) + rest(eta_2). */
typedef struct {
  fg_jet misfit, precision, rest;
  fg_real fisher; /* the expectation of the misfit's second derivative */
} fg_location_scale;

FG_ROW fg_real fg_order(fg_jet jet, int order) {
  return order == 0 ? jet.value : order == 1 ? jet.d1 : order == 2 ? jet.d2 : jet.d3;
}

FG_ROW fg_jet fg_times(double factor, fg_jet jet) {
  const fg_jet scaled = {factor * jet.value, factor * jet.d1, factor * jet.d2, factor * jet.d3,
                         factor * jet.d4};
  return scaled;
}

/* The standard deviation is exp(eta_2) plus its least value. */
FG_ROW fg_location_scale fg_gaulss(const fg_family *family, fg_real y, fg_real location,
                                   fg_real scale) {
  const fg_jet mu = fg_mean(family, location);
  fg_jet sigma = fg_exp_of(fg_variable(scale));
  sigma.value += family->limits[0];
  fg_jet rest = fg_log_of(sigma, 1);
  const fg_jet precision = fg_exp_of(fg_times(-2, rest));
  rest.value += 0.5 * FG_LOG_2PI;
  const fg_location_scale parts = {fg_compose(fg_gaussian_loss(y, mu.value).f, mu), precision, rest,
                                   mu.d1 * mu.d1};
  return parts;
}

/* The log of the scale is eta_2, or with a finite least value that plus
   log(1 + exp(eta_2 - shift)). `limits` has the two. */
FG_ROW fg_location_scale fg_gammals(const fg_family *family, fg_real y, fg_real location,
                                    fg_real scale) {
  fg_jet log_shape = fg_times(-1, fg_variable(scale));
  if (family->limits[0] >= -FG_HUGE) {
    log_shape = fg_log_probability(fg_logit(scale - family->limits[1]).failure);
    log_shape.value -= family->limits[0];
  }
  const fg_real k = fg_exp(log_shape.value);
  const fg_jet g = fg_log_gamma(k);
  const fg_real d1 = k * (g.d1 - log_shape.value);
  const fg_real d2 = k * (k * g.d2 - 1.0);
  const fg_jet rest = {-fg_gamma_ceiling(y, k).value, d1, d1 + d2,
                       d1 + 3.0 * d2 + k * (k * k * g.d3 + 1.0), fg_splat(0)};
  const fg_row row = fg_gamma_row(y, location);
  const fg_jet misfit = {0.5 * row.deviance, -row.score, row.w, row.w1, row.w2};
  const fg_location_scale parts = {misfit, fg_exp_of(log_shape), fg_compose(rest, log_shape),
                                   row.fisher};
  return parts;
}

FG_ROW fg_location_scale fg_location_scale_at(const fg_cursor *at) {
  const fg_real location = fg_get(at, at->rows->eta, 0);
  const fg_real scale = fg_get(at, at->rows->eta, 1);
  if (at->family->distribution == FG_GAULSS) return fg_gaulss(at->family, at->y, location, scale);
  return fg_gammals(at->family, at->y, location, scale);
}

/* A derivative of this order, of which `in_scale` are in eta_2. */
FG_ROW fg_real fg_location_scale_derivative(const fg_location_scale *parts, int order,
                                            int in_scale) {
  const fg_real product =
      fg_order(parts->misfit, order - in_scale) * fg_order(parts->precision, in_scale);
  return in_scale == order ? product + fg_order(parts->rest, order) : product;
}

FG_ROW void fg_location_scale_row(const fg_cursor *at, fg_depth depth, const fg_joint_row *out) {
  fg_location_scale parts = fg_location_scale_at(at);
  fg_set(out, 0, 2.0 * fg_location_scale_derivative(&parts, 0, 0));
  for (int k = 0; k < 2; k++) fg_set_score(out, k, -fg_location_scale_derivative(&parts, 1, k));
  if (depth == FG_EXPECTED) {
    /* The scores have mean zero. */
    parts.misfit.value = -parts.rest.d1 / parts.precision.d1;
    parts.misfit.d1 = fg_splat(0);
    parts.misfit.d2 = parts.fisher;
  }
  for (int k = 0; k < 2; k++) {
    for (int l = 0; l <= k; l++)
      fg_set_hessian(out, k, l, fg_location_scale_derivative(&parts, 2, k + l));
  }
}

/* Fills the probabilities of categories 1 to K, and returns the negative log-likelihood. */
FG_ROW fg_real fg_multinom(const fg_cursor *at, fg_real *p) {
  const int count = at->family->n_predictors;
  fg_real top = fg_splat(0), chosen = top;
  for (int k = 0; k < count; k++) {
    p[k] = fg_get(at, at->rows->eta, k);
    top = fg_select(p[k] > top, p[k], top);
    chosen = fg_select(at->y == k + 1.0, p[k], chosen);
  }
  fg_real total = fg_exp(-top);
  for (int k = 0; k < count; k++) total += p[k] = fg_exp(p[k] - top);
  for (int k = 0; k < count; k++) p[k] /= total;
  return top - chosen + fg_log(total);
}

FG_ROW void fg_multinom_row(const fg_cursor *at, const fg_joint_row *out) {
  fg_real p[FG_MAX_COORDINATES];
  fg_set(out, 0, 2.0 * fg_multinom(at, p));
  for (int k = 0; k < at->family->n_predictors; k++) {
    fg_set_score(out, k, fg_select(at->y == k + 1.0, 1.0 - p[k], -p[k]));
    for (int l = 0; l <= k; l++) fg_set_hessian(out, k, l, p[k] * ((double)(k == l) - p[l]));
  }
}

FG_ROW fg_real fg_multinom_third(const fg_real *p, int i, int j, int k) {
  return p[i] *
         (((double)(i == k) - p[k]) * ((double)(i == j) - p[j]) - p[j] * ((double)(j == k) - p[k]));
}

#endif
