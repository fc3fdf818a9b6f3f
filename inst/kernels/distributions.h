/* Each distribution's half deviance f, as a function of m: the mean, or its logarithm where it
   must be positive. families.h composes f with a link. */
#ifndef FG_DISTRIBUTIONS_H
#define FG_DISTRIBUTIONS_H

#include "links.h"

/* A row depends on theta through at most two shapes, a and b: see fg_loadings(). */
typedef struct {
  fg_jet f;
  fg_real fisher, fisher1; /* the expectation of f'', and its derivative */
  fg_taylor a, b;          /* the derivatives of f, f' and f'' in each shape */
  fg_real aa, ab, bb;      /* the second derivatives of f in the shapes */
} fg_loss;

FG_ROW fg_loss fg_gaussian_loss(fg_real y, fg_real mu) {
  fg_loss loss = {0};
  loss.f.value = 0.5 * (mu - y) * (mu - y);
  loss.f.d1 = mu - y;
  loss.f.d2 = loss.fisher = fg_splat(1);
  return loss;
}

/* expm1(c x) / c, with its derivatives in c unless that is zero. */
FG_ROW fg_taylor fg_box_cox(double c, fg_real x) {
  fg_taylor e = {x, fg_splat(0), fg_splat(0)};
  if (c == 0) return e;
  const double r = 1 / c;
  const fg_real excess = fg_expm1(c * x);
  e.value = r * excess;
  e.first = r * (x * (excess + 1.0) - e.value);
  e.second = r * (x * x * (excess + 1.0) - 2.0 * e.first);
  return e;
}

/* The variance mu^p, in m = log(mu). The shape is p. */
FG_ROW fg_loss fg_power_loss(double p, fg_real y, fg_real m, fg_real mu) {
  const double c1 = 1 - p;
  const double c2 = 2 - p;
  const fg_real lower = fg_exp(c1 * m);
  const fg_real pull = y * lower;
  const fg_real push = mu * lower;
  /* In log(mu / y) the deviance does not cancel. */
  const fg_mask positive = y > 0.0;
  const fg_real log_y = fg_log(y);
  const fg_real size = fg_exp(c2 * log_y);
  const fg_taylor e1 = fg_box_cox(c1, m - log_y);
  const fg_taylor e2 = fg_box_cox(c2, m - log_y);
  const fg_real f = fg_select(positive, size * (e2.value - e1.value), push * (1 / c2));
  const fg_real slope = size * (e2.first - e1.first);
  const fg_real rate = 1 / c2 - m;

  fg_loss loss = {0};
  const fg_jet jet = {f, push - pull, c2 * push - c1 * pull, c2 * c2 * push - c1 * c1 * pull,
                      c2 * c2 * c2 * push - c1 * c1 * c1 * pull};
  const fg_taylor in_power = {fg_select(positive, -log_y * f - slope, f * rate), -m * jet.d1,
                              -m * jet.d2 - jet.d1};
  loss.f = jet;
  loss.fisher = push;
  loss.fisher1 = c2 * push;
  loss.a = in_power;
  loss.aa = fg_select(positive, log_y * (log_y * f + 2.0 * slope) + size * (e2.second - e1.second),
                      f * (rate * rate + 1 / (c2 * c2)));
  return loss;
}

/* The variance mu + mu^2 / size, in m = log(mu). The shape is log(size). */
FG_ROW fg_loss fg_negative_binomial_loss(double size, fg_real y, fg_real m, fg_real mu) {
  const fg_real inverse = 1.0 / (mu + size);
  const fg_real q = mu * inverse;
  const fg_real r = size * inverse;
  const fg_real ratio = (y + size) * inverse;
  const fg_real z = (y - mu) * inverse;
  /* log1p(z), which must stay accurate both as size grows and as z nears -1. */
  const fg_real log_ratio =
      fg_log(ratio) + fg_select(fg_abs(z) < 0.5, (z - (ratio - 1.0)) * (1.0 - z), fg_splat(0));
  const fg_real w = (y + size) * q * r;

  fg_loss loss = {0};
  const fg_jet jet = {fg_weigh(y, fg_log(y) - m) - (y + size) * log_ratio, r * (mu - y), w,
                      w * (r - q), w * (1.0 - 6.0 * q * r)};
  const fg_taylor in_size = {size * (z - log_ratio), q * jet.d1, size * q * r - jet.d3};
  loss.f = jet;
  loss.fisher = mu * r;
  loss.fisher1 = mu * r * r;
  loss.a = in_size;
  loss.aa = in_size.value - size * r * z * z / ratio;
  return loss;
}

/* In the mean, with nu = 1 - mu. The shape is log(precision). As in mgcv, f is the whole negative
   log-likelihood, since its least value has no closed form. */
FG_ROW fg_loss fg_beta_loss(const double *shape, fg_real y, fg_real mu, fg_real nu) {
  const double phi = shape[0];
  const fg_real a = phi * mu;
  const fg_real b = phi * nu;
  const fg_jet ga = fg_log_gamma(a);
  const fg_jet gb = fg_log_gamma(b);
  const fg_jet whole = fg_log_gamma(fg_splat(phi));
  const fg_real log_y = fg_log(y);
  const fg_real log_rest = fg_log1p(-y);
  const fg_real excess_a = ga.d1 - log_y;
  const fg_real excess_b = gb.d1 - log_rest;

  fg_loss loss = {0};
  const fg_jet jet = {ga.value + gb.value - whole.value - (a - 1.0) * log_y - (b - 1.0) * log_rest,
                      phi * (excess_a - excess_b), phi * phi * (ga.d2 + gb.d2),
                      phi * phi * phi * (ga.d3 - gb.d3), phi * phi * phi * phi * (ga.d4 + gb.d4)};
  const fg_taylor in_precision = {a * excess_a + b * excess_b - phi * whole.d1,
                                  jet.d1 + phi * (a * ga.d2 - b * gb.d2),
                                  2.0 * jet.d2 + phi * phi * (a * ga.d3 + b * gb.d3)};
  loss.f = jet;
  loss.fisher = jet.d2;
  loss.fisher1 = jet.d3;
  loss.a = in_precision;
  loss.aa = in_precision.value + a * a * ga.d2 + b * b * gb.d2 - phi * phi * whole.d2;
  return loss;
}

/* In the mean. The shapes are theta itself, and act through k = df + 1 and c = df sigma^2. */
FG_ROW fg_loss fg_scaled_t_loss(const double *shape, fg_real y, fg_real mu) {
  const double df = shape[0];
  const double k = df + 1;
  const double c = df * shape[2] * shape[2];
  const double log_k_rate = shape[1] / k;
  const double log_c_rate = shape[1] / df;
  const fg_real d = mu - y;
  const fg_real r = 1.0 / (c + d * d);
  const fg_real far = d * d * r;
  const fg_real near = c * r;

  fg_loss loss = {0};
  const fg_jet f = {0.5 * k * fg_log1p(d * d * (1 / c)), k * d * r, k * r * (near - far),
                    2 * k * d * r * r * (far - 3.0 * near),
                    -6 * k * r * r * (1.0 - 8.0 * near * far)};
  const fg_taylor in_c = {-0.5 * k * far, -f.d1 * near, near * (k * r - 2.0 * f.d2)};
  const fg_real twice_in_c = 0.5 * k * far * near;
  const fg_taylor in_df = {log_k_rate * f.value + log_c_rate * in_c.value,
                           log_k_rate * f.d1 + log_c_rate * in_c.first,
                           log_k_rate * f.d2 + log_c_rate * in_c.second};
  const fg_taylor in_sigma = {2.0 * in_c.value, 2.0 * in_c.first, 2.0 * in_c.second};
  loss.f = f;
  loss.fisher = fg_splat(k * df / ((df + 3) * c));
  loss.a = in_df;
  loss.b = in_sigma;
  loss.aa = in_df.value +
            log_c_rate * ((2 * log_k_rate - log_c_rate) * in_c.value + log_c_rate * twice_in_c);
  loss.ab = 2.0 * (log_k_rate * in_c.value + log_c_rate * twice_in_c);
  loss.bb = 4.0 * twice_in_c;
  return loss;
}

/* The cut point above category y, which is nearly infinite beyond the last one either way. */
FG_ROW fg_real fg_cut_above(const fg_family *family, fg_real y, double beyond) {
  fg_real cut = fg_select(y < 1.0, fg_splat(family->shape[0] - beyond),
                          fg_splat(family->shape[family->n_theta] + beyond));
  for (int k = 0; k <= family->n_theta; k++) {
    cut = fg_select(y == k + 1.0, fg_splat(family->shape[k]), cut);
  }
  return cut;
}

/* In the latent mean. The shapes are the row's two cut points. Its probability is the product
   plogis(high - mu) plogis(mu - low) (1 - exp(low - high)), which does not cancel. */
FG_ROW fg_loss fg_ordered_loss(const fg_family *family, fg_real y, fg_real mu) {
  const fg_real low = fg_cut_above(family, y - 1.0, 1e300);
  const fg_real high = fg_cut_above(family, y, 1e300);
  const fg_outcome below = fg_logit(high - mu).success;
  const fg_outcome above = fg_logit(mu - low).success;
  const fg_real width = -fg_expm1(low - high);
  const fg_real r = (1.0 - width) / width;

  fg_loss loss = {0};
  const fg_jet f = {-below.log_p - above.log_p - fg_log(width), below.slope - above.slope,
                    below.w + above.w, above.w1 - below.w1, below.w2 + above.w2};
  const fg_taylor in_low = {above.slope + r, -above.w, -above.w1};
  const fg_taylor in_high = {-below.slope - r, -below.w, below.w1};
  loss.f = f;
  /* mgcv reports the observed information for this family. */
  loss.fisher = f.d2;
  loss.fisher1 = f.d3;
  loss.a = in_low;
  loss.b = in_high;
  loss.ab = -r * (1.0 + r);
  loss.aa = above.w - loss.ab;
  loss.bb = below.w - loss.ab;
  return loss;
}

typedef struct {
  fg_real a, b;
} fg_pair;

/* The derivatives of a row's two shapes in theta_j. */
FG_ROW fg_pair fg_loadings(const fg_family *family, fg_real y, int j) {
  fg_pair loading = {fg_splat(j == 0), fg_splat(j == 1)};
  if (family->distribution == FG_TWEEDIE) loading.a = fg_splat(family->shape[1]);
  if (family->distribution == FG_ORDERED) {
    const fg_real gap = fg_splat(family->shape[j + 1] - family->shape[j]);
    loading.a = fg_select(y >= j + 3.0, gap, fg_splat(0));
    loading.b = fg_select(y >= j + 2.0, gap, fg_splat(0));
  }
  return loading;
}

#endif
