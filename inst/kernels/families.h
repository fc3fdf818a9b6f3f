/* One row of each family, at unit prior weight and unit scale. `variant` is always a compile-time
   constant, so the compiler keeps one branch and only the fields in use. */
#ifndef FG_FAMILIES_H
#define FG_FAMILIES_H

#include "saturated.h"

typedef struct {
  fg_real deviance, score, w;
} fg_slopes;

/* A table has a column for each field, in this order. */
typedef struct {
  fg_real mu;
  fg_real deviance;
  fg_real score;     /* -(d deviance / d eta) / 2 */
  fg_real fisher;    /* the expected weight */
  fg_real w, w1, w2; /* the observed weight and its derivatives in eta */
  fg_real fisher1;
  fg_slopes a, b;     /* derivatives in the shapes of fg_loss */
  fg_real aa, ab, bb; /* those of the deviance, twice */
} fg_row;

FG_ROW fg_row fg_plain_row(fg_real mu, fg_jet half_deviance, fg_real fisher, fg_real fisher1) {
  fg_row row = {0};
  row.mu = mu;
  row.deviance = 2.0 * half_deviance.value;
  row.score = -half_deviance.d1;
  row.w = half_deviance.d2;
  row.w1 = half_deviance.d3;
  row.w2 = half_deviance.d4;
  row.fisher = fisher;
  row.fisher1 = fisher1;
  return row;
}

FG_ROW fg_real fg_binomial_entropy(fg_real y) {
  return fg_any((y > 0.0) & (y < 1.0)) ? fg_xlogx(y) + fg_xlogx(1.0 - y) : fg_splat(0);
}

FG_ROW fg_row fg_binomial_row(fg_real y, fg_outcomes both) {
  const fg_outcome a = both.success;
  const fg_outcome b = both.failure;
  const fg_real rest = 1.0 - y;
  const fg_jet f = {fg_binomial_entropy(y) - y * a.log_p - rest * b.log_p,
                    -(y * a.slope + rest * b.slope), y * a.w + rest * b.w, y * a.w1 + rest * b.w1,
                    y * a.w2 + rest * b.w2};
  return fg_plain_row(both.mu, f, -a.slope * b.slope, a.w * b.slope + a.slope * b.w);
}

FG_ROW fg_row fg_poisson_row(fg_real y, fg_real eta) {
  const fg_real mu = fg_exp(eta);
  /* In log(mu / y) the deviance does not cancel for large counts. */
  const fg_real x = eta - fg_log(y);
  const fg_jet f = {fg_select(y > 0.0, y * (fg_expm1(x) - x), mu), mu - y, mu, mu, mu};
  return fg_plain_row(mu, f, mu, mu);
}

FG_ROW fg_row fg_gamma_row(fg_real y, fg_real eta) {
  const fg_real x = fg_log(y) - eta;
  const fg_real score = fg_expm1(x);
  const fg_real w = fg_exp(x);
  const fg_jet f = {score - x, -score, w, -w, w};
  return fg_plain_row(fg_exp(eta), f, fg_splat(1), fg_splat(0));
}

FG_ROW fg_slopes fg_linked_slopes(fg_taylor f, fg_jet m) {
  const fg_slopes slopes = {2.0 * f.value, -f.first * m.d1,
                            f.second * m.d1 * m.d1 + f.first * m.d2};
  return slopes;
}

FG_ROW fg_row fg_linked_row(fg_real mu, fg_loss loss, fg_jet m) {
  fg_row row = fg_plain_row(mu, fg_compose(loss.f, m), loss.fisher * m.d1 * m.d1,
                            m.d1 * (loss.fisher1 * m.d1 * m.d1 + 2.0 * loss.fisher * m.d2));
  row.a = fg_linked_slopes(loss.a, m);
  row.b = fg_linked_slopes(loss.b, m);
  row.aa = 2.0 * loss.aa;
  row.ab = 2.0 * loss.ab;
  row.bb = 2.0 * loss.bb;
  return row;
}

FG_LONG_ROW fg_row fg_composed_row(const fg_family *family, fg_real y, fg_real eta) {
  const fg_distribution distribution = family->distribution;
  if (distribution == FG_BINOMIAL) return fg_binomial_row(y, fg_link_outcomes(family, eta));
  if (distribution == FG_BETA) {
    const fg_outcomes both = fg_link_outcomes(family, eta);
    const fg_jet mu = fg_exp_of(fg_log_probability(both.success));
    return fg_linked_row(both.mu,
                         fg_beta_loss(family->shape, y, mu.value, fg_exp(both.failure.log_p)), mu);
  }
  if (distribution == FG_ORDERED) {
    return fg_linked_row(eta, fg_ordered_loss(family, y, eta), fg_variable(eta));
  }
  if (distribution == FG_GAUSSIAN || distribution == FG_SCALED_T) {
    const fg_jet mu = fg_mean(family, eta);
    return fg_linked_row(mu.value,
                         distribution == FG_GAUSSIAN ? fg_gaussian_loss(y, mu.value)
                                                     : fg_scaled_t_loss(family->shape, y, mu.value),
                         mu);
  }
  const fg_jet m = fg_log_mean(family, eta);
  const fg_real mu = fg_exp(m.value);
  return fg_linked_row(mu,
                       distribution == FG_NEGATIVE_BINOMIAL
                           ? fg_negative_binomial_loss(family->shape[0], y, m.value, mu)
                           : fg_power_loss(family->shape[0], y, m.value, mu),
                       m);
}

#ifdef FG_HAS_CUSTOM
/* The log-likelihood and its derivatives in eta: see custom.h. */
FG_ROW fg_jet fg_custom_loglik(fg_real y, fg_real eta);

/* R computes its mean. Its expected weight is unknown, so a positive stand-in steers the steps
   that the observed weights cannot. */
FG_ROW fg_row fg_custom_row(fg_real y, fg_real eta) {
  const fg_jet loglik = fg_custom_loglik(y, eta);
  const fg_jet f = {-loglik.value, -loglik.d1, -loglik.d2, -loglik.d3, -loglik.d4};
  return fg_plain_row(eta, f, fg_select(f.d2 < 0.0, -0.01 * f.d2, f.d2), f.d3);
}
#endif

FG_ROW fg_row fg_family_row(fg_variant variant, const fg_family *family, fg_real y, fg_real eta) {
#ifdef FG_HAS_CUSTOM
  if (variant == FG_CUSTOM) return fg_custom_row(y, eta);
#endif
  if (variant == FG_GAUSSIAN_IDENTITY) {
    return fg_plain_row(eta, fg_gaussian_loss(y, eta).f, fg_splat(1), fg_splat(0));
  }
  if (variant == FG_POISSON_LOG) return fg_poisson_row(y, eta);
  if (variant == FG_GAMMA_LOG) return fg_gamma_row(y, eta);
  if (variant == FG_BINOMIAL_LOGIT) return fg_binomial_row(y, fg_logit(eta));
  if (variant == FG_BINOMIAL_PROBIT) return fg_binomial_row(y, fg_probit(eta));
  if (variant == FG_BINOMIAL_CLOGLOG) return fg_binomial_row(y, fg_cloglog(eta));
  return fg_composed_row(family, y, eta);
}

FG_ROW fg_real fg_flag(fg_mask when, double bit) {
  return fg_select(when, fg_splat(bit), fg_splat(0));
}

/* 1 or 0, since GCC 12 crashes on a mask that comes out of a branch. */
FG_ROW fg_real fg_valid_response(const fg_family *family, fg_real y) {
  const fg_mask finite = fg_abs(y) <= FG_HUGE;
  switch (family->distribution) {
  case FG_BINOMIAL: return fg_flag((y >= 0.0) & (y <= 1.0), 1);
  case FG_BETA: return fg_flag((y > 0.0) & (y < 1.0), 1);
  case FG_ORDERED:
    return fg_flag((y >= 1.0) & (y <= family->n_theta + 2.0) & (y == fg_round(y)), 1);
  case FG_POISSON:
  case FG_NEGATIVE_BINOMIAL: return fg_flag(finite & (y >= 0.0), 1);
  case FG_GAMMA:
  case FG_INVERSE_GAUSSIAN:
  case FG_TWEEDIE:
    return fg_flag(finite & ((y > 0.0) | ((y == 0.0) & (fg_splat(family->shape[0]) < 2.0))), 1);
  default: return fg_flag(finite, 1);
  }
}

/* The linear predictor of a mean close to y, as a first guess. */
FG_ROW fg_real fg_first_guess(const fg_family *family, fg_real y, fg_real prior) {
  const fg_distribution distribution = family->distribution;
  if (distribution == FG_ORDERED) {
    return 0.5 * (fg_cut_above(family, y - 1.0, 1) + fg_cut_above(family, y, 1));
  }
  fg_real mu = y;
  if (distribution == FG_BINOMIAL) {
    mu = (prior * y + 0.5) / (prior + 1.0);
  } else if (fg_is_unit_link(family->link)) {
    mu = fg_at_most(fg_at_least(y, 0.01), 0.99);
  } else if (distribution == FG_POISSON) {
    mu = y + 0.1;
  } else if (distribution != FG_GAUSSIAN && distribution != FG_SCALED_T) {
    mu = fg_select(y > 0.0, y, fg_splat(family->guess));
  } else if (family->link == FG_LOG || family->power != 1) {
    const int either_sign = family->link == FG_POWER && family->power == -1;
    mu = fg_select(either_sign ? y == 0.0 : y < family->guess, fg_splat(family->guess), y);
  }
  return fg_rough_link(family, mu);
}

/* V'(mu) (y - mu) / V(mu), for Fletcher's estimate of the scale. */
FG_ROW fg_real fg_skew(const fg_family *family, fg_real y, fg_real mu) {
  switch (family->distribution) {
  case FG_BINOMIAL: return (1.0 - 2.0 * mu) * (y - mu) / (mu * (1.0 - mu));
  case FG_POISSON:
  case FG_GAMMA:
  case FG_INVERSE_GAUSSIAN:
  case FG_TWEEDIE: return family->shape[0] * (y - mu) / mu;
  default: return fg_splat(0);
  }
}

/* The log-likelihood as the AIC of R's family objects has it. */
FG_ROW fg_real fg_reported_loglik(const fg_family *family, fg_real y, fg_real eta, fg_real deviance,
                                  fg_real prior, fg_real trials) {
  const fg_distribution distribution = family->distribution;
  if (distribution == FG_BINOMIAL) {
    const fg_outcomes both = fg_link_outcomes(family, eta);
    return fg_binomial_loglik(y, prior, trials, both.success.log_p, both.failure.log_p);
  }
  /* These take a prior weight as a count of rows, where the fit takes it as a precision. */
  const int counted = distribution == FG_GAMMA || distribution == FG_INVERSE_GAUSSIAN;
  const fg_real saturated = fg_saturated(family, y, counted ? fg_splat(1) : prior, trials).value;
  if (distribution == FG_INVERSE_GAUSSIAN) return prior * (saturated - 0.5);
  return (counted ? prior * saturated : saturated) - prior * deviance / (2 * family->scale);
}

#endif
