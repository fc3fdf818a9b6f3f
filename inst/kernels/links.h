/* Any link, as the derivatives in eta of whichever function of the mean a distribution is
   simplest in. Outside a link's range the value is NaN, and so a step there is rejected. */
#ifndef FG_LINKS_H
#define FG_LINKS_H

#include "binomial.h"
#include "pass.h"

/* Whether the link keeps the mean between 0 and 1. */
FG_ROW int fg_is_unit_link(fg_link link) { return link != FG_POWER && link != FG_LOG; }

FG_ROW fg_outcome fg_as_outcome(fg_jet log_p) {
  const fg_outcome outcome = {log_p.value, log_p.d1, -log_p.d2, -log_p.d3, -log_p.d4};
  return outcome;
}

FG_ROW fg_jet fg_log_probability(fg_outcome outcome) {
  const fg_jet log_p = {outcome.log_p, outcome.slope, -outcome.w, -outcome.w1, -outcome.w2};
  return log_p;
}

FG_ROW fg_outcomes fg_cauchit(fg_real eta) {
  const fg_mask positive = eta > 0.0;
  const fg_real tail = fg_atan(1.0 / fg_abs(eta)) / FG_PI;
  const fg_real r = 1.0 / (1.0 + eta * eta);
  const fg_real d1 = r / FG_PI;
  const fg_jet mu = {fg_select(positive, 1.0 - tail, tail), d1, -2.0 * eta * r * d1,
                     (6.0 - 8.0 * r) * r * d1, 24.0 * eta * r * (2.0 * r - 1.0) * r * d1};
  const fg_jet nu = {fg_select(positive, tail, 1.0 - tail), -mu.d1, -mu.d2, -mu.d3, -mu.d4};
  const fg_outcomes both = {mu.value, fg_as_outcome(fg_log_of(mu, 1)),
                            fg_as_outcome(fg_log_of(nu, 1))};
  return both;
}

/* log(mu), for the log link and the powers. */
FG_ROW fg_jet fg_unbounded_log_mean(const fg_family *family, fg_real eta) {
  return family->link == FG_LOG ? fg_variable(eta) : fg_log_of(fg_variable(eta), family->power);
}

FG_LONG_ROW fg_outcomes fg_link_outcomes(const fg_family *family, fg_real eta) {
  if (family->link == FG_LOGIT) return fg_logit(eta);
  if (family->link == FG_PROBIT) return fg_probit(eta);
  if (family->link == FG_CLOGLOG) return fg_cloglog(eta);
  if (family->link == FG_CAUCHIT) return fg_cauchit(eta);
  const fg_jet m = fg_unbounded_log_mean(family, eta);
  const fg_real mu = fg_exp(m.value);
  const fg_real nu = -fg_expm1(m.value);
  const fg_real odds = mu / nu;
  const fg_real d2 = -odds / nu;
  const fg_jet log_nu = {fg_select(mu < 0.5, fg_log1p(-mu), fg_log(nu)), -odds, d2,
                         d2 * (1.0 + 2.0 * odds), d2 * (1.0 - 6.0 * d2)};
  const fg_outcomes both = {mu, fg_as_outcome(m), fg_as_outcome(fg_compose(log_nu, m))};
  return both;
}

FG_ROW fg_jet fg_log_mean(const fg_family *family, fg_real eta) {
  if (!fg_is_unit_link(family->link)) return fg_unbounded_log_mean(family, eta);
  return fg_log_probability(fg_link_outcomes(family, eta).success);
}

/* The identity and the inverse may give a negative mean. */
FG_ROW fg_jet fg_mean(const fg_family *family, fg_real eta) {
  if (family->link == FG_POWER && family->power == 1) return fg_variable(eta);
  if (family->link != FG_POWER || family->power != -1) return fg_exp_of(fg_log_mean(family, eta));
  const fg_real r = 1.0 / eta;
  const fg_real q = r * r;
  const fg_jet mu = {r, -q, 2.0 * q * r, -6.0 * q * q, 24.0 * q * q * r};
  return mu;
}

/* The link of mu, closely enough for a first guess. */
FG_ROW fg_real fg_rough_link(const fg_family *family, fg_real mu) {
  if (family->link == FG_POWER && family->power == 1) return mu;
  if (family->link == FG_POWER && family->power == -1) return 1.0 / mu;
  if (family->link == FG_POWER) return fg_exp(fg_log(mu) / family->power);
  if (family->link == FG_LOG) return fg_log(mu);
  const fg_real odds = mu / (1.0 - mu);
  if (family->link == FG_CLOGLOG) return fg_log(fg_log1p(odds));
  if (family->link == FG_CAUCHIT) return (odds - 1.0 / odds) / FG_PI;
  const fg_real logit = fg_log(odds);
  if (family->link == FG_LOGIT) return logit;
  /* Within 3% of the normal quantile. */
  return logit / fg_sqrt(2.5465 + 0.41 * fg_abs(logit));
}

/* mu, kept as far from the edge of its range as R's own inverse links keep it. For reporting
   only: a fit that used it would stop pulling on badly fitted rows. */
FG_ROW fg_real fg_reported_mean(const fg_family *family, fg_real mu) {
  if (family->link == FG_POWER) return mu;
  const fg_real positive = fg_at_least(mu, FG_EPSILON);
  return family->link == FG_LOG ? positive : fg_at_most(positive, 1 - FG_EPSILON);
}

#endif
