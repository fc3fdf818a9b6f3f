/* The binomial links. Each gives the two outcomes' log-probabilities separately, so that
   neither is formed as one minus the other and both stay right in the tails. */
#ifndef FG_BINOMIAL_H
#define FG_BINOMIAL_H

#include "special.h"

/* An outcome's log-probability A(eta), with A', W = -A'', W' and W''. */
typedef struct {
  fg_real log_p, slope, w, w1, w2;
} fg_outcome;

typedef struct {
  fg_real mu;
  fg_outcome success, failure;
} fg_outcomes;

FG_ROW fg_outcomes fg_logit(fg_real eta) {
  const fg_mask positive = eta > 0.0;
  const fg_real odds = fg_exp(-fg_abs(eta));
  const fg_real likely = 1.0 / (1.0 + odds);
  const fg_real mu = fg_select(positive, likely, odds * likely);
  const fg_real nu = fg_select(positive, odds * likely, likely);
  const fg_real log_likely = -fg_log1p(odds);
  const fg_real w = mu * nu;
  const fg_real w1 = w * (nu - mu);
  const fg_real w2 = w * (1.0 - 6.0 * w);
  const fg_outcomes both = {mu,
                            {log_likely + fg_at_most(eta, 0), nu, w, w1, w2},
                            {log_likely - fg_at_least(eta, 0), -mu, w, w1, w2}};
  return both;
}

/* A = log Phi(x), from m = A' and e = x + m. */
FG_ROW fg_outcome fg_probit_outcome(fg_real log_p, fg_real m, fg_real e) {
  const fg_real w = m * e;
  const fg_real w1 = m * (1.0 - w) - w * e;
  const fg_outcome outcome = {log_p, m, w, w1, -2.0 * w * (1.0 - w) - w1 * (m + e)};
  return outcome;
}

/* The outcome at x = -t <= 0. Beyond t = 4 the direct formulas cancel, so the derivatives
   come from the continued fraction c_k = k / (t + c_(k+1)). */
FG_ROW fg_outcome fg_probit_unlikely(fg_real t, fg_real mills) {
  const fg_real log_p = fg_log(mills) - 0.5 * (t * t + FG_LOG_2PI);
  const fg_real m = 1.0 / mills;
  fg_outcome outcome = fg_probit_outcome(log_p, m, m - t);
  const fg_mask far = t > 4.0;
  if (!fg_any(far)) return outcome;

  fg_real c1 = fg_splat(0), c2 = c1, c3 = c1;
  for (int k = 40; k > 0; k--) {
    c3 = c2;
    c2 = c1;
    c1 = (double)k / (t + c2);
  }
  const fg_real shortfall = c1 * (c2 - c1);
  const fg_real w = 1.0 - shortfall;
  const fg_real w1 = w * c1 * c2 * (c2 - c3);
  outcome.w = fg_select(far, w, outcome.w);
  outcome.w1 = fg_select(far, w1, outcome.w1);
  outcome.w2 = fg_select(far, -2.0 * w * shortfall - w1 * (t + 2.0 * c1), outcome.w2);
  return outcome;
}

/* `sign` is the derivative of the chosen outcome's argument with respect to eta. */
FG_ROW fg_outcome fg_choose_outcome(fg_mask when, fg_outcome yes, fg_outcome no, double sign) {
  const fg_outcome outcome = {fg_select(when, yes.log_p, no.log_p),
                              sign * fg_select(when, yes.slope, no.slope),
                              fg_select(when, yes.w, no.w), sign * fg_select(when, yes.w1, no.w1),
                              fg_select(when, yes.w2, no.w2)};
  return outcome;
}

FG_ROW fg_outcomes fg_probit(fg_real eta) {
  const fg_mask positive = eta > 0.0;
  const fg_real t = fg_abs(eta);
  const fg_real mills = fg_mills(t);
  const fg_real density = 0.3989422804014327 * fg_exp(-0.5 * t * t);
  const fg_real tail = density * mills;
  const fg_real m = density / (1.0 - tail);
  const fg_outcome likely = fg_probit_outcome(fg_log1p(-tail), m, t + m);
  const fg_outcome unlikely = fg_probit_unlikely(t, mills);
  const fg_outcomes both = {fg_select(positive, 1.0 - tail, tail),
                            fg_choose_outcome(positive, likely, unlikely, 1),
                            fg_choose_outcome(positive, unlikely, likely, -1)};
  return both;
}

FG_ROW fg_outcomes fg_cloglog(fg_real eta) {
  const fg_real t = fg_at_most(fg_exp(eta), FG_HUGE);
  const fg_real mu = -fg_expm1(-t);
  const fg_real nu = fg_exp(-t);
  /* Below 1e-18, mu = t to rounding, and t may have underflowed. */
  const fg_mask vanishing = t < 1e-18;
  const fg_real log_mu = fg_select(t < 0.6931471805599453, fg_log(mu), fg_log1p(-nu));
  const fg_real r = fg_select(vanishing, fg_splat(1), t * nu / mu);
  const fg_real q = t * t;
  const fg_real series =
      0.5 * t + q * (1. / 12 - q * (1. / 720 - q * (1. / 30240 - q * (1. / 1209600))));
  const fg_real e = fg_select(t < 0.1, series, t + r - 1.0);
  const fg_real w = r * e;
  const fg_real w1 = r * (t - w) - w * e;
  const fg_real w2 = -2.0 * w * (t - w) + r * (t - w1) - w1 * e;
  const fg_outcomes both = {
      mu, {fg_select(vanishing, eta, log_mu), r, w, w1, w2}, {-t, -t, t, t, t}};
  return both;
}

#endif
