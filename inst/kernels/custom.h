/* What a custom family's generated source starts with, for the C compiler and for NVRTC alike. That
   source goes on to define fg_custom_loglik(), in the vocabulary here or through FG_SCALAR_LOGLIK.
 */
#ifndef FG_CUSTOM_H
#define FG_CUSTOM_H

#define FG_HAS_CUSTOM
#ifdef __CUDACC_RTC__
#include "scalar.h"
#else
#include "vector.h"
#endif

#include "modes.h"

#ifdef __CUDACC_RTC__
#define FG_UNSET nan("")

/* NVRTC compiles C++, where log(2) is ambiguous. */
#define FG_AS_IN_C(f)                                                                              \
  template <class... T> FG_ROW double f(T... x) { return f((double)x...); }
#define FG_SIX(X, a, b, c, d, e, f) X(a) X(b) X(c) X(d) X(e) X(f)
FG_SIX(FG_AS_IN_C, exp, exp2, expm1, log, log2, log10)
FG_SIX(FG_AS_IN_C, log1p, pow, sqrt, cbrt, hypot, fabs)
FG_SIX(FG_AS_IN_C, sin, cos, tan, asin, acos, atan)
FG_SIX(FG_AS_IN_C, sinh, cosh, tanh, asinh, acosh, atanh)
FG_SIX(FG_AS_IN_C, atan2, erf, erfc, lgamma, tgamma, copysign)
FG_SIX(FG_AS_IN_C, floor, ceil, round, trunc, rint, fmod)
FG_SIX(FG_AS_IN_C, fmin, fmax, fdim, fma, remainder, nearbyint)
#else
#define FG_UNSET ((double)NAN)

__attribute__((visibility("default"))) void fg_run_custom(fg_mode mode, const fg_rows *rows,
                                                          int count) {
  fg_run_rows(FG_CUSTOM, mode, rows, count);
}
#endif

FG_ROW fg_real fg_pow(fg_real x, fg_real power) { return fg_exp(fg_weigh(power, fg_log(x))); }

/* For C that was written for one row, and runs on a vector of them: see R/family-custom-code.R. */
#define FG_WIDEN -fg_splat(0)
#define FG_EXP_OF(x) fg_exp((x)FG_WIDEN)
#define FG_EXPM1_OF(x) fg_expm1((x)FG_WIDEN)
#define FG_LOG_OF(x) fg_log((x)FG_WIDEN)
#define FG_LOG1P_OF(x) fg_log1p((x)FG_WIDEN)
#define FG_SQRT_OF(x) fg_sqrt((x)FG_WIDEN)
#define FG_FABS_OF(x) fg_abs((x)FG_WIDEN)
#define FG_ERFC_OF(x) fg_erfc((x)FG_WIDEN)
#define FG_SIN_OF(x) fg_sin((x)FG_WIDEN)
#define FG_COS_OF(x) fg_cos((x)FG_WIDEN)
#define FG_ATAN_OF(x) fg_atan((x)FG_WIDEN)

FG_ROW fg_real fg_erfc(fg_real x) {
  const fg_real t = fg_at_most(fg_abs(x), 30);
  const fg_real tail = 0.7978845608028654 * fg_exp(-t * t) * fg_mills(1.4142135623730951 * t);
  return fg_select(x < 0.0, 2.0 - tail, tail);
}

#define FG_VECTOR_LOGLIK(rows)                                                                     \
  FG_ROW fg_jet fg_custom_loglik(fg_real y, fg_real eta) {                                         \
    fg_real found[5];                                                                              \
    rows(y, eta, found);                                                                           \
    const fg_jet jet = {found[0], found[1], found[2], found[3], found[4]};                         \
    return jet;                                                                                    \
  }

/* Defines fg_custom_loglik() from a function that fills five doubles for one row. */
#define FG_SCALAR_LOGLIK(one_row)                                                                  \
  FG_ROW fg_jet fg_custom_loglik(fg_real y, fg_real eta) {                                         \
    double found[5][FG_LANES];                                                                     \
    for (int lane = 0; lane < FG_LANES; lane++) {                                                  \
      double own[5];                                                                               \
      one_row(FG_LANE(y, lane), FG_LANE(eta, lane), own);                                          \
      for (int k = 0; k < 5; k++) found[k][lane] = own[k];                                         \
    }                                                                                              \
    const fg_jet jet = {fg_load(found[0]), fg_load(found[1]), fg_load(found[2]),                   \
                        fg_load(found[3]), fg_load(found[4])};                                     \
    return jet;                                                                                    \
  }

#endif
