/* One row of each family, at unit prior weight and unit scale. `family` is always a
   compile-time constant, so the compiler keeps one branch and only the fields in use. */
#ifndef FG_FAMILIES_H
#define FG_FAMILIES_H

#include "binomial.h"
#include "pass.h"

typedef struct {
  fg_real mu;
  fg_real deviance;
  fg_real score;     /* -(d deviance / d eta) / 2 */
  fg_real fisher;    /* the expected weight */
  fg_real w, w1, w2; /* the observed weight and its derivatives in eta */
  fg_real skew;      /* V'(mu) (y - mu) / V(mu), where the scale is unknown */
} fg_row;

FG_ROW int fg_is_binomial(fg_family family) {
  return family == FG_BINOMIAL_LOGIT || family == FG_BINOMIAL_PROBIT ||
         family == FG_BINOMIAL_CLOGLOG;
}

FG_ROW fg_outcomes fg_binomial_outcomes(fg_family family, fg_real eta) {
  if (family == FG_BINOMIAL_LOGIT) return fg_logit(eta);
  if (family == FG_BINOMIAL_PROBIT) return fg_probit(eta);
  return fg_cloglog(eta);
}

FG_ROW fg_real fg_binomial_entropy(fg_real y) {
  return fg_any((y > 0.0) & (y < 1.0)) ? fg_xlogx(y) + fg_xlogx(1.0 - y) : fg_splat(0);
}

FG_ROW fg_row fg_binomial_row(fg_family family, fg_real y, fg_real eta) {
  const fg_outcomes both = fg_binomial_outcomes(family, eta);
  const fg_outcome a = both.success;
  const fg_outcome b = both.failure;
  const fg_real rest = 1.0 - y;
  const fg_row row = {both.mu,
                      2.0 * (fg_binomial_entropy(y) - y * a.log_p - rest * b.log_p),
                      y * a.slope + rest * b.slope,
                      -a.slope * b.slope,
                      y * a.w + rest * b.w,
                      y * a.w1 + rest * b.w1,
                      y * a.w2 + rest * b.w2,
                      fg_splat(0)};
  return row;
}

FG_ROW fg_row fg_poisson_row(fg_real y, fg_real eta) {
  const fg_real mu = fg_exp(eta);
  /* In log(mu / y) the deviance does not cancel for large counts. */
  const fg_real x = eta - fg_log(y);
  const fg_real half = fg_select(y > 0.0, y * (fg_expm1(x) - x), mu);
  const fg_row row = {mu, 2.0 * half, y - mu, mu, mu, mu, mu, fg_splat(0)};
  return row;
}

FG_ROW fg_row fg_gamma_row(fg_real y, fg_real eta) {
  const fg_real x = fg_log(y) - eta;
  const fg_real score = fg_expm1(x);
  const fg_real w = fg_exp(x);
  const fg_row row = {fg_exp(eta), 2.0 * (score - x), score, fg_splat(1), w, -w, w, 2.0 * score};
  return row;
}

FG_ROW fg_row fg_gaussian_row(fg_real y, fg_real eta) {
  const fg_real zero = fg_splat(0);
  const fg_real one = fg_splat(1);
  const fg_row row = {eta, (y - eta) * (y - eta), y - eta, one, one, zero, zero, zero};
  return row;
}

FG_ROW fg_row fg_family_row(fg_family family, fg_real y, fg_real eta) {
  if (family == FG_GAUSSIAN_IDENTITY) return fg_gaussian_row(y, eta);
  if (family == FG_POISSON_LOG) return fg_poisson_row(y, eta);
  if (family == FG_GAMMA_LOG) return fg_gamma_row(y, eta);
  return fg_binomial_row(family, y, eta);
}

FG_ROW fg_mask fg_valid_response(fg_family family, fg_real y) {
  if (family == FG_GAUSSIAN_IDENTITY) return fg_abs(y) <= FG_HUGE;
  if (family == FG_POISSON_LOG) return (y >= 0.0) & (y <= FG_HUGE);
  if (family == FG_GAMMA_LOG) return (y > 0.0) & (y <= FG_HUGE);
  return (y >= 0.0) & (y <= 1.0);
}

/* mu, kept as far from the edge of its range as R's own inverse links keep it. For reporting
   only: a fit that used it would stop pulling on badly fitted rows. */
FG_ROW fg_real fg_reported_mean(fg_family family, fg_real mu) {
  if (family == FG_GAUSSIAN_IDENTITY) return mu;
  const fg_real positive = fg_at_least(mu, FG_EPSILON);
  return fg_is_binomial(family) ? fg_at_most(positive, 1 - FG_EPSILON) : positive;
}

/* The linear predictor of a mean close to y, as a first guess. */
FG_ROW fg_real fg_first_guess(fg_family family, fg_real y, fg_real prior) {
  if (family == FG_GAUSSIAN_IDENTITY) return y;
  if (family == FG_POISSON_LOG) return fg_log(y + 0.1);
  if (family == FG_GAMMA_LOG) return fg_log(y);
  const fg_real odds = (prior * y + 0.5) / (prior * (1.0 - y) + 0.5);
  if (family == FG_BINOMIAL_CLOGLOG) return fg_log(fg_log1p(odds));
  const fg_real logit = fg_log(odds);
  if (family == FG_BINOMIAL_LOGIT) return logit;
  /* Within 3% of the normal quantile. */
  return logit / fg_sqrt(2.5465 + 0.41 * fg_abs(logit));
}

/* The binomial log-likelihood, given the two log-probabilities. Counts are rounded, as in
   R's binomial()$aic. */
FG_ROW fg_real fg_binomial_loglik(fg_real y, fg_real prior, fg_real trials, fg_real log_mu,
                                  fg_real log_nu) {
  const fg_real total = fg_round(trials);
  const fg_real hits = fg_round(trials * y);
  const fg_real misses = total - hits;
  fg_real loglik = fg_weigh(hits, log_mu) + fg_weigh(misses, log_nu);
  if (fg_any(hits * misses > 0.0)) {
    loglik += fg_stirling(total).value - fg_stirling(hits).value - fg_stirling(misses).value +
              fg_xlogx(total) - fg_xlogx(hits) - fg_xlogx(misses);
  }
  return prior / trials * loglik;
}

/* The log-likelihood at mu = y, and its derivatives in log(scale), for a positive prior. */
FG_ROW fg_taylor fg_saturated(fg_family family, fg_real y, fg_real prior, fg_real trials,
                              double scale) {
  fg_taylor ls = {fg_splat(0), fg_splat(0), fg_splat(0)};
  const fg_real shape = prior / scale;
  if (family == FG_GAUSSIAN_IDENTITY) {
    ls.value = 0.5 * (fg_log(shape) - FG_LOG_2PI);
    ls.first = fg_splat(-0.5);
  } else if (family == FG_POISSON_LOG) {
    ls.value = -prior * fg_stirling(y).value;
  } else if (family == FG_GAMMA_LOG) {
    const fg_taylor g = fg_stirling(shape);
    ls.value = fg_log(shape) - fg_log(y) - g.value;
    ls.first = g.first - 1.0;
    ls.second = -g.first - g.second;
  } else if (fg_any((y > 0.0) & (y < 1.0))) {
    ls.value = fg_binomial_loglik(y, prior, trials, fg_log(y), fg_log1p(-y));
  }
  return ls;
}

/* The log-likelihood as the AIC of R's family objects has it. */
FG_ROW fg_real fg_reported_loglik(fg_family family, fg_real y, fg_real eta, fg_real prior,
                                  fg_real trials, double scale) {
  if (fg_is_binomial(family)) {
    const fg_outcomes both = fg_binomial_outcomes(family, eta);
    return fg_binomial_loglik(y, prior, trials, both.success.log_p, both.failure.log_p);
  }
  /* Gamma()$aic takes a prior weight as a count of rows, where the fit takes it as a shape. */
  const fg_real saturated = family == FG_GAMMA_LOG
                                ? prior * fg_saturated(family, y, fg_splat(1), trials, scale).value
                                : fg_saturated(family, y, prior, trials, scale).value;
  return saturated - prior * fg_family_row(family, y, eta).deviance / (2 * scale);
}

#endif
