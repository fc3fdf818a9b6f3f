/* Functions that several families need. */
#ifndef FG_SPECIAL_H
#define FG_SPECIAL_H

#define FG_LOG_2PI 1.8378770664093453
#define FG_EPSILON 2.220446049250313e-16
#define FG_TINY 2.2250738585072014e-308
#define FG_HUGE 1.7976931348623157e308

/* Both keep a NaN in x. */
FG_ROW fg_real fg_at_least(fg_real x, double low) { return fg_select(x < low, fg_splat(low), x); }

FG_ROW fg_real fg_at_most(fg_real x, double high) { return fg_select(x > high, fg_splat(high), x); }

/* a x, where a zero a wins over an infinite or undefined x. */
FG_ROW fg_real fg_weigh(fg_real a, fg_real x) { return fg_select(a == 0.0, fg_splat(0), a * x); }

FG_ROW fg_real fg_xlogx(fg_real x) { return fg_weigh(x, fg_log(x)); }

typedef struct {
  fg_real value, first, second;
} fg_taylor;

/* g(x) = log(x!) - x log x + x for x >= 0, with x g'(x) and x^2 g''(x). Saturated
   log-likelihoods are sums of g, and this form avoids their cancellation at large x.
   Stirling's series is applied at z = x + 12 when x is small. */
FG_ROW fg_taylor fg_stirling(fg_real x) {
  const fg_mask small = x < 12.0;
  const fg_real z = fg_select(small, x + 12.0, x);
  const fg_real r = 1.0 / z;
  const fg_real q = r * r;
  const fg_real log_z = fg_log(z);
  fg_taylor g;
  g.value = 0.5 * (FG_LOG_2PI + log_z) +
            r * (1. / 12 - q * (1. / 360 - q * (1. / 1260 - q * (1. / 1680 - q * (1. / 1188)))));
  g.first = 0.5 - r * (1. / 12 - q * (1. / 120 - q * (1. / 252 - q * (1. / 240 - q * (1. / 132)))));
  g.second = r * (1. / 6 - q * (1. / 30 - q * (1. / 42 - q * (1. / 30 - q * (5. / 66))))) - 0.5;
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
