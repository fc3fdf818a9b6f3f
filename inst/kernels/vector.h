/* The vocabulary of the shared mathematics (scalar.h) over the compiler's vector
   types. The including file sets FG_LANES and the instruction set. */
#ifndef FG_VECTOR_H
#define FG_VECTOR_H

#include <math.h>
#include <stdint.h>

#define FG_ROW static inline __attribute__((always_inline))
/* Too long to copy into every mode. */
#define FG_LONG_ROW static __attribute__((noinline, unused))
#define FG_LANE(x, lane) (x)[lane]
#define FG_TABLE static const double
#define FG_UNROLL _Pragma("GCC unroll 32")

typedef double fg_real __attribute__((vector_size(8 * FG_LANES)));
typedef __typeof__((fg_real){0} < (fg_real){0}) fg_mask;
typedef uint64_t fg_bits __attribute__((vector_size(8 * FG_LANES)));
typedef double fg_unaligned __attribute__((vector_size(8 * FG_LANES), aligned(8), may_alias));
/* Four adjacent nonzeros of a row, whatever the register width. */
typedef double fg_quad __attribute__((vector_size(32), aligned(8), may_alias));

#define FG_QUAD(pointer) (*(fg_quad *)(pointer))

/* Adding this to a number below 2^51 rounds it and leaves the integer in the low bits. */
#define FG_ROUNDER 6755399441055744.0
#define FG_LN2_HIGH 0.6931471803691238
#define FG_LN2_LOW 1.9082149292705877e-10

FG_ROW fg_real fg_splat(double x) { return x - (fg_real){0}; }
FG_ROW fg_real fg_load(const double *from) { return *(const fg_unaligned *)from; }
FG_ROW void fg_store(double *to, fg_real x) { *(fg_unaligned *)to = x; }

FG_ROW fg_real fg_select(fg_mask when, fg_real yes, fg_real no) {
  return (fg_real)((when & (fg_mask)yes) | (~when & (fg_mask)no));
}

FG_ROW int fg_any(fg_mask when) {
  int64_t any = 0;
  for (int i = 0; i < FG_LANES; i++) any |= when[i];
  return any != 0;
}

FG_ROW double fg_lane_sum(fg_real x) {
  double lanes[FG_LANES];
  fg_store(lanes, x);
  FG_UNROLL
  for (int half = FG_LANES / 2; half > 0; half /= 2) {
    FG_UNROLL
    for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

/* For numbers only. Each step compares every lane with the one half as far along as the last. */
FG_ROW double fg_lane_least(fg_real x) {
  FG_UNROLL
  for (int half = FG_LANES / 2; half > 0; half /= 2) {
    fg_real other = x;
    FG_UNROLL
    for (int i = 0; i < FG_LANES; i++) other[i] = x[i ^ half];
    x = fg_select(other < x, other, x);
  }
  return x[0];
}

/* For small whole numbers, which may be negative. */
FG_ROW fg_real fg_lookup(const double *table, fg_real index) {
  const fg_mask places = (fg_mask)(index + FG_ROUNDER) - (fg_mask)fg_splat(FG_ROUNDER);
  fg_real found = index;
  FG_UNROLL
  for (int i = 0; i < FG_LANES; i++) found[i] = table[places[i]];
  return found;
}

FG_ROW fg_real fg_abs(fg_real x) { return (fg_real)((fg_bits)x & 0x7fffffffffffffffULL); }
FG_ROW fg_real fg_round(fg_real x) { return (x + FG_ROUNDER) - FG_ROUNDER; }

FG_ROW fg_real fg_sqrt(fg_real x) {
#ifdef FG_VECTOR_SQRT
  return FG_VECTOR_SQRT(x);
#else
  for (int i = 0; i < FG_LANES; i++) x[i] = sqrt(x[i]);
  return x;
#endif
}

#define FG_LANEWISE(name)                                                                          \
  FG_ROW fg_real fg_##name(fg_real x) {                                                            \
    for (int i = 0; i < FG_LANES; i++) x[i] = name(x[i]);                                          \
    return x;                                                                                      \
  }
FG_LANEWISE(atan)
FG_LANEWISE(sin)
FG_LANEWISE(cos)

/* Highest power first. The tables below are Chebyshev fits, good to the last place. */
FG_ROW fg_real fg_polynomial(const double *coef, int count, fg_real x) {
  fg_real sum = fg_splat(coef[0]);
  FG_UNROLL
  for (int i = 1; i < count; i++) sum = sum * x + coef[i];
  return sum;
}

/* For |r| <= log(2) / 2. */
FG_ROW fg_real fg_expm1_near_zero(fg_real r) {
  FG_TABLE coef[] = {2.0914685161418067e-09,
                     2.5105214474751413e-08,
                     2.7557273647451087e-07,
                     2.7557255406285044e-06,
                     2.480158732554432e-05,
                     0.00019841269874815834,
                     0.001388888888888375,
                     0.008333333333326136,
                     0.04166666666666667,
                     0.1666666666666667,
                     0.5};
  return r + r * r * fg_polynomial(coef, 11, r);
}

FG_ROW fg_real fg_power_of_two(fg_real n) {
  return (fg_real)((fg_bits)(n + (FG_ROUNDER + 1023)) << 52);
}

/* exp(x) = (1 + small) 2^n, less `minus`, which is 0 or 1. */
FG_ROW fg_real fg_exp_minus(fg_real x, double minus) {
  x = fg_select(x < -746.0, fg_splat(-746), fg_select(x > 710.0, fg_splat(710), x));
  const fg_real n = fg_round(x * 1.4426950408889634);
  const fg_real small = fg_expm1_near_zero(x - n * FG_LN2_HIGH - n * FG_LN2_LOW);
  /* Two factors, since 2^n alone may be out of range. */
  const fg_real half = fg_round(0.5 * n);
  const fg_real value = (1.0 + small) * fg_power_of_two(half) * fg_power_of_two(n - half);
  return minus == 0 ? value : fg_select(n == 0.0, small, value - 1.0);
}

FG_ROW fg_real fg_exp(fg_real x) { return fg_exp_minus(x, 0); }
FG_ROW fg_real fg_expm1(fg_real x) { return fg_exp_minus(x, 1); }

/* For positive, finite, normal x = m 2^e with m near 1: log m = 2 atanh((m - 1) / (m + 1)). */
FG_ROW fg_real fg_log_normal(fg_real x) {
  FG_TABLE coef[] = {0.14616576421644387, 0.15331711346672997, 0.18182889433757515,
                     0.22222211130560726, 0.28571428626001427, 0.3999999999989945,
                     0.666666666666667};
  const uint64_t root_half = 0x3fe6a09e667f3bcdULL;
  const fg_bits moved = (fg_bits)x + (0x3ff0000000000000ULL - root_half);
  const fg_real e = (fg_real)((moved >> 52) | 0x4330000000000000ULL) - (4503599627370496.0 + 1023);
  const fg_real m = (fg_real)((moved & 0x000fffffffffffffULL) + root_half);
  const fg_real s = (m - 1.0) / (m + 1.0);
  const fg_real z = s * s;
  return e * 0.6931471805599453 + s * (2.0 + z * fg_polynomial(coef, 7, z));
}

FG_ROW fg_real fg_log(fg_real x) {
  const fg_mask subnormal = x < 2.2250738585072014e-308;
  const fg_real value = fg_log_normal(fg_select(subnormal, x * 18014398509481984.0, x)) -
                        fg_select(subnormal, fg_splat(37.42994775023705), fg_splat(0));
  const fg_real edge =
      fg_select(x < 0.0, fg_splat(NAN), fg_select(x == 0.0, fg_splat(-INFINITY), x));
  return fg_select((x > 0.0) & (x < (double)INFINITY), value, edge);
}

/* The second term restores what rounding 1 + x lost. */
FG_ROW fg_real fg_log1p(fg_real x) {
  const fg_real u = 1.0 + x;
  return fg_log(u) + fg_select((u > 0.5) & (u < 2.0), (x - (u - 1.0)) * (2.0 - u), fg_splat(0));
}

/* Mills's ratio, pnorm(-t) / dnorm(t), for t >= 0. */
FG_ROW fg_real fg_mills(fg_real t) {
  FG_TABLE coef[] = {6.163047198655167e-11,   -9.545215884456858e-10,  -1.0770966817867951e-09,
                     1.1020770424653135e-08,  1.006273629203449e-08,   -7.755689282319666e-08,
                     -6.735246707235891e-08,  4.919558007942762e-07,   3.2194150125726876e-07,
                     -3.2772513658038686e-06, -1.7721527238693433e-07, 2.270959149359291e-05,
                     -2.480546663097941e-05,  -0.0001343742704194541,  0.0004570438205116078,
                     1.9530636365484052e-05,  -0.004201290311078416,   0.016348231281331425,
                     -0.03802659218771832,    0.061505045840161206,    -0.06617760077899582,
                     0.02507217930163978,     0.07778159886873558,     -0.22948753825211318,
                     1.1568486282918946};
  return fg_polynomial(coef, 25, (t - 5.0) / (t + 5.0)) / (t + 1.0);
}

#endif
