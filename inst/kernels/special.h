/* Functions that several families need. */
#ifndef FG_SPECIAL_H
#define FG_SPECIAL_H

#define FG_LOG_2PI 1.8378770664093453
#define FG_PI 3.141592653589793
#define FG_EPSILON 2.220446049250313e-16
#define FG_TINY 2.2250738585072014e-308
#define FG_HUGE 1.7976931348623157e308

/* Both keep a NaN in x. */
FG_ROW fg_real fg_at_least(fg_real x, double low) { return fg_select(x < low, fg_splat(low), x); }

FG_ROW fg_real fg_at_most(fg_real x, double high) { return fg_select(x > high, fg_splat(high), x); }

/* a x, where a zero a wins over an infinite or undefined x. */
FG_ROW fg_real fg_weigh(fg_real a, fg_real x) { return fg_select(a == 0.0, fg_splat(0), a * x); }

FG_ROW fg_real fg_xlogx(fg_real x) { return fg_weigh(x, fg_log(x)); }

/* A function's value and its first four derivatives. */
typedef struct {
  fg_real value, d1, d2, d3, d4;
} fg_jet;

FG_ROW fg_jet fg_variable(fg_real x) {
  const fg_jet jet = {x, fg_splat(1), fg_splat(0), fg_splat(0), fg_splat(0)};
  return jet;
}

/* The chain rule, for f evaluated at m.value. */
FG_ROW fg_jet fg_compose(fg_jet f, fg_jet m) {
  const fg_real square = m.d1 * m.d1;
  const fg_jet jet = {f.value, f.d1 * m.d1, f.d2 * square + f.d1 * m.d2,
                      (f.d3 * square + 3.0 * f.d2 * m.d2) * m.d1 + f.d1 * m.d3,
                      (f.d4 * square + 6.0 * f.d3 * m.d2) * square +
                          f.d2 * (3.0 * m.d2 * m.d2 + 4.0 * m.d1 * m.d3) + f.d1 * m.d4};
  return jet;
}

FG_ROW fg_jet fg_exp_of(fg_jet m) {
  const fg_real e = fg_exp(m.value);
  const fg_jet f = {e, e, e, e, e};
  return fg_compose(f, m);
}

/* power log(m). The derivatives are made relative first, so that no power of m overflows. */
FG_ROW fg_jet fg_log_of(fg_jet m, double power) {
  const fg_real r = 1.0 / m.value;
  const fg_jet relative = {m.value, m.d1 * r, m.d2 * r, m.d3 * r, m.d4 * r};
  const fg_real k = fg_splat(power);
  const fg_jet f = {k * fg_log(m.value), k, -k, 2.0 * k, -6.0 * k};
  return fg_compose(f, relative);
}

typedef struct {
  fg_real value, first, second;
} fg_taylor;

/* The polynomials in q = 1 / z^2 of Stirling's series and of its first two derivatives. */
FG_ROW fg_taylor fg_stirling_series(fg_real q) {
  const fg_taylor series = {
      1. / 12 - q * (1. / 360 - q * (1. / 1260 - q * (1. / 1680 - q * (1. / 1188)))),
      1. / 12 - q * (1. / 120 - q * (1. / 252 - q * (1. / 240 - q * (1. / 132)))),
      1. / 6 - q * (1. / 30 - q * (1. / 42 - q * (1. / 30 - q * (5. / 66))))};
  return series;
}

/* lgamma(x) and the polygamma functions, for x > 0. Stirling's series is applied at x + 12 when x
   is small. */
FG_ROW fg_jet fg_log_gamma(fg_real x) {
  const fg_mask small = x < 12.0;
  const fg_real z = fg_select(small, x + 12.0, x);
  const fg_real r = 1.0 / z;
  const fg_real q = r * r;
  const fg_real log_z = fg_log(z);
  const fg_taylor series = fg_stirling_series(q);
  fg_jet g;
  g.value = (z - 0.5) * log_z - z + 0.5 * FG_LOG_2PI + r * series.value;
  g.d1 = log_z - 0.5 * r - q * series.first;
  g.d2 = r + q * (0.5 + r * series.second);
  g.d3 = -q * (1.0 + r + q * (0.5 - q * (1. / 6 - q * (1. / 6 - q * (0.3 - q * (5. / 6))))));
  g.d4 = q * r * (2.0 + 3.0 * r + q * (2.0 - q * (1.0 - q * (4. / 3 - q * (3.0 - q * 10.0)))));
  if (!fg_any(small)) return g;

  fg_jet product = fg_variable(x);
  for (int i = 1; i < 12; i++) {
    const fg_real factor = x + (double)i;
    product.d4 = product.d4 * factor + 4.0 * product.d3;
    product.d3 = product.d3 * factor + 3.0 * product.d2;
    product.d2 = product.d2 * factor + 2.0 * product.d1;
    product.d1 = product.d1 * factor + product.value;
    product.value *= fg_abs(factor);
  }
  const fg_jet shift = fg_log_of(product, 1);
  g.value = fg_select(small, g.value - shift.value, g.value);
  g.d1 = fg_select(small, g.d1 - shift.d1, g.d1);
  g.d2 = fg_select(small, g.d2 - shift.d2, g.d2);
  g.d3 = fg_select(small, g.d3 - shift.d3, g.d3);
  g.d4 = fg_select(small, g.d4 - shift.d4, g.d4);
  return g;
}

/* g(x) = log(x!) - x log x + x for x >= 0, with x g'(x) and x^2 g''(x). Saturated
   log-likelihoods are sums of g, and this form avoids their cancellation at large x.
   Stirling's series is applied at z = x + 12 when x is small. */
FG_ROW fg_taylor fg_stirling(fg_real x) {
  const fg_mask small = x < 12.0;
  const fg_real z = fg_select(small, x + 12.0, x);
  const fg_real r = 1.0 / z;
  const fg_real q = r * r;
  const fg_real log_z = fg_log(z);
  const fg_taylor series = fg_stirling_series(q);
  fg_taylor g;
  g.value = 0.5 * (FG_LOG_2PI + log_z) + r * series.value;
  g.first = 0.5 - r * series.first;
  g.second = r * series.second - 0.5;
  if (!fg_any(small)) return g;

  /* (x + 1)...(x + 12) and its first two derivatives. */
  fg_real p = fg_splat(1), p1 = fg_splat(0), p2 = fg_splat(0);
  for (int i = 1; i <= 12; i++) {
    const fg_real factor = x + (double)i;
    p2 = p2 * factor + 2.0 * p1;
    p1 = p1 * factor + p;
    p *= factor;
  }
  const fg_real slope = p1 / p;
  const fg_real xlogx = fg_xlogx(x);
  const fg_real bend = g.second * q + r - p2 / p + slope * slope;
  g.value = fg_select(small, g.value + z * log_z - 12.0 - fg_log(p) - xlogx, g.value);
  g.first = fg_select(small, x * (g.first * r + log_z - slope) - xlogx, g.first);
  g.second = fg_select(small, x * x * bend - x, g.second);
  return g;
}

#endif
