/* The log-likelihood at mu = y, which the criteria need beside the deviance. */
#ifndef FG_SATURATED_H
#define FG_SATURATED_H

#include "distributions.h"

/* With its derivatives in t = log(scale), and in the shapes a and b of fg_loss. */
typedef struct {
  fg_real value, t, tt, a, b, at, aa;
} fg_ceiling;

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

FG_ROW fg_ceiling fg_gamma_ceiling(fg_real y, fg_real shape) {
  const fg_taylor g = fg_stirling(shape);
  fg_ceiling ls = {0};
  ls.value = fg_log(shape / y) - g.value;
  ls.t = g.first - 1.0;
  ls.tt = -g.first - g.second;
  return ls;
}

/* g(x + step) - g(x), for the g of fg_stirling(), with its derivatives in log(x). */
FG_ROW fg_taylor fg_stirling_change(fg_real x, fg_real step) {
  const fg_taylor from = fg_stirling(x);
  const fg_taylor to = fg_stirling(x + step);
  const fg_real r = x / (x + step);
  const fg_real first = r * to.first - from.first;
  const fg_taylor change = {to.value - from.value, first, first + r * r * to.second - from.second};
  return change;
}

FG_ROW fg_ceiling fg_negative_binomial_ceiling(double size, fg_real y) {
  const fg_taylor change = fg_stirling_change(fg_splat(size), y);
  const fg_real share = y / (y + size);
  fg_ceiling ls = {0};
  ls.value = change.value - fg_stirling(y).value - fg_log1p(y / size);
  ls.a = change.first + share;
  ls.aa = change.second - share * (1.0 - share);
  return ls;
}

FG_ROW fg_ceiling fg_scaled_t_ceiling(const double *shape) {
  const double h = shape[0] / 2;
  const double rate = shape[1] / shape[0];
  const double share = 0.5 / (h + 0.5);
  const fg_taylor change = fg_stirling_change(fg_splat(h), fg_splat(0.5));
  const fg_real growth = fg_log1p(fg_splat(0.5 / h));
  const fg_real first = change.first + h * growth - (h - 0.5) * share;
  const fg_real second = change.second + h * growth - share * (2 * h - (h - 0.5) * (1 - share));
  fg_ceiling ls = {0};
  ls.value =
      change.value + (h - 0.5) * growth - 0.5 * (1 + FG_LOG_2PI) - fg_log(fg_splat(shape[2]));
  ls.a = rate * first;
  ls.aa = rate * (rate * second + (1 - rate) * first);
  ls.b = fg_splat(-1);
  return ls;
}

/* y is a sum of j gamma variables of shape alpha, where j is Poisson with mean lambda. At mu = y,
   term j of the density has the logarithm

     T = log(j alpha / y) - g(j) - g(j alpha) - (1 + alpha) (j log(j / lambda) - j + lambda)

   in which nothing large cancels. The sum runs outwards from the mode. Where the terms are a wide
   bell, a few in each standard deviation give it to rounding, so the cost is bounded. */
FG_ROW fg_ceiling fg_tweedie_ceiling(double p, double scale, fg_real response) {
  const fg_mask positive = response > 0.0;
  const fg_real log_y = fg_log(fg_select(positive, response, fg_splat(1)));
  const double alpha = (2 - p) / (p - 1);
  const fg_real lambda = fg_exp((2 - p) * log_y) / (scale * (2 - p));
  const fg_real mode = fg_at_least(fg_round(lambda), 1);
  const fg_real stride = fg_at_least(fg_round(fg_sqrt(lambda / (1 + alpha)) / 3.0 - 0.5), 1);
  /* The derivatives of log(lambda) and log(alpha) in p. */
  const fg_real lambda1 = 1 / (2 - p) - log_y;
  const double lambda2 = 1 / ((2 - p) * (2 - p));
  const double alpha1 = -1 / (2 - p) - 1 / (p - 1);
  const double alpha2 = 1 / ((p - 1) * (p - 1)) - lambda2;

  fg_ceiling sum = {0};
  fg_real peak = fg_splat(0);
  for (int side = 1; side >= -1; side -= 2) {
    for (int i = side < 0; i < 400; i++) {
      const fg_real place = mode + (double)(side * i) * stride;
      const fg_mask counts = positive & (place >= 1.0);
      if (!fg_any(counts)) break;
      const fg_real j = fg_select(counts, place, mode);
      const fg_real excess = j - lambda;
      const fg_real distance = j * fg_log1p(excess / lambda) - excess;
      const fg_taylor g = fg_stirling(alpha * j);
      const fg_real term = -fg_stirling(j).value - g.value - (1 + alpha) * distance;
      if (i == 0) peak = term;
      const fg_real weight = fg_select(counts, j / mode * fg_exp(term - peak), fg_splat(0));
      const fg_real in_lambda = (1 + alpha) * excess;
      const fg_real in_alpha = 1.0 - alpha * distance - g.first;
      const fg_real in_p = lambda1 * in_lambda + alpha1 * in_alpha;
      const fg_real mixed = alpha * alpha1 * excess - (1 + alpha) * lambda * lambda1;
      sum.value += weight;
      sum.t -= weight * in_lambda;
      sum.tt += weight * (in_lambda * in_lambda - (1 + alpha) * lambda);
      sum.a += weight * in_p;
      sum.at -= weight * (in_lambda * in_p + mixed);
      sum.aa += weight * (in_p * in_p + lambda2 * in_lambda + alpha2 * in_alpha +
                          lambda1 * (mixed + alpha * alpha1 * excess) +
                          alpha1 * alpha1 * (in_alpha - 1.0 - g.second));
      if (!fg_any(weight > 1e-16)) break;
    }
  }
  const fg_real share = fg_select(positive, 1.0 / sum.value, fg_splat(0));
  fg_ceiling ls = {0};
  ls.value = fg_select(positive, peak + fg_log(alpha * mode * stride * sum.value) - log_y, share);
  ls.t = share * sum.t;
  ls.a = share * sum.a;
  ls.tt = share * sum.tt - ls.t * ls.t;
  ls.at = share * sum.at - ls.a * ls.t;
  ls.aa = share * sum.aa - ls.a * ls.a;
  return ls;
}

/* For a positive prior weight. It divides the scale in R's families, and multiplies the
   log-likelihood in mgcv's. */
FG_LONG_ROW fg_ceiling fg_saturated(const fg_family *family, fg_real y, fg_real prior,
                                    fg_real trials) {
  const fg_distribution distribution = family->distribution;
  const double *shape = family->shape;
  fg_ceiling ls = {0};
  if (family->quasi || distribution == FG_GAUSSIAN || distribution == FG_INVERSE_GAUSSIAN) {
    ls.value = 0.5 * (fg_log(prior / family->scale) - (family->quasi ? 0 : FG_LOG_2PI));
    if (!family->quasi && distribution == FG_INVERSE_GAUSSIAN) ls.value -= 1.5 * fg_log(y);
    ls.t = fg_splat(-0.5);
    return ls;
  }
  if (distribution == FG_GAMMA) return fg_gamma_ceiling(y, prior / family->scale);
  if (distribution == FG_BINOMIAL && fg_any((y > 0.0) & (y < 1.0))) {
    ls.value = fg_binomial_loglik(y, prior, trials, fg_log(y), fg_log1p(-y));
    return ls;
  }
  if (distribution == FG_POISSON) ls.value = -fg_stirling(y).value;
  if (distribution == FG_NEGATIVE_BINOMIAL) ls = fg_negative_binomial_ceiling(shape[0], y);
  if (distribution == FG_SCALED_T) ls = fg_scaled_t_ceiling(shape);
  if (distribution == FG_TWEEDIE) {
    ls = shape[0] == 2 ? fg_gamma_ceiling(y, fg_splat(1 / family->scale))
                       : fg_tweedie_ceiling(shape[0], family->scale, y);
  }
  const fg_ceiling weighted = {prior * ls.value, prior * ls.t,  prior * ls.tt, prior * ls.a,
                               prior * ls.b,     prior * ls.at, prior * ls.aa};
  return weighted;
}

/* The least of fg_beta_loss() over the mean, by Newton's method in its logit. */
FG_LONG_ROW fg_real fg_least_beta_loss(const double *shape, fg_real y) {
  fg_real logit = fg_log((shape[0] * y + 0.5) / (shape[0] * (1.0 - y) + 0.5));
  fg_real least = fg_splat(0);
  for (int i = 0; i < 60; i++) {
    const fg_outcome at = fg_logit(logit).success;
    const fg_jet f = fg_beta_loss(shape, y, fg_exp(at.log_p), at.slope).f;
    const fg_real step = f.d1 / f.d2;
    least = f.value - 0.5 * f.d1 * step;
    if (!fg_any(f.d1 * step > 1e-9)) break;
    logit -= fg_at_least(fg_at_most(step / at.w, 1), -1);
  }
  return least;
}

#endif
