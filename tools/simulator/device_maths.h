/* CUDA's mathematical library, on the C library's. */
#pragma once

namespace simulator {
template <class T> struct IfFloat {};
template <> struct IfFloat<float> { using type = float; };
template <class T> using Float = typename IfFloat<T>::type;

template <class To, class From> To bits_of(From x) { return __builtin_bit_cast(To, x); }
} // namespace simulator

/* name() for double, namef() for float, and name() for float too. */
#define SIMULATOR_OVERLOAD(name)                                                                   \
  template <class T, class... Rest>                                                                \
  auto name(T x, Rest... rest)->simulator::Float<decltype(+(x + ... + rest))> {                    \
    return name##f(x, rest...);                                                                    \
  }
#define SIMULATOR_UNARY(name)                                                                      \
  extern "C" double name(double);                                                                  \
  extern "C" float name##f(float);                                                                 \
  SIMULATOR_OVERLOAD(name)
#define SIMULATOR_BINARY(name, Second)                                                             \
  extern "C" double name(double, Second(double));                                                  \
  extern "C" float name##f(float, Second(float));                                                  \
  SIMULATOR_OVERLOAD(name)
#define SIMULATOR_SAME(T) T
#define SIMULATOR_INT(T) int
#define SIMULATOR_EXTRA(name, value)                                                               \
  static inline double name(double x) { return value; }                                            \
  static inline float name##f(float x) { return (float)name((double)x); }                          \
  SIMULATOR_OVERLOAD(name)

// clang-format off
SIMULATOR_UNARY(fabs) SIMULATOR_UNARY(floor) SIMULATOR_UNARY(ceil) SIMULATOR_UNARY(trunc)
SIMULATOR_UNARY(rint) SIMULATOR_UNARY(round) SIMULATOR_UNARY(nearbyint)
SIMULATOR_UNARY(sqrt) SIMULATOR_UNARY(cbrt)
SIMULATOR_UNARY(exp) SIMULATOR_UNARY(exp2) SIMULATOR_UNARY(exp10) SIMULATOR_UNARY(expm1)
SIMULATOR_UNARY(log) SIMULATOR_UNARY(log2) SIMULATOR_UNARY(log10) SIMULATOR_UNARY(log1p)
SIMULATOR_UNARY(sin) SIMULATOR_UNARY(cos) SIMULATOR_UNARY(tan)
SIMULATOR_UNARY(asin) SIMULATOR_UNARY(acos) SIMULATOR_UNARY(atan)
SIMULATOR_UNARY(sinh) SIMULATOR_UNARY(cosh) SIMULATOR_UNARY(tanh)
SIMULATOR_UNARY(asinh) SIMULATOR_UNARY(acosh) SIMULATOR_UNARY(atanh)
SIMULATOR_UNARY(erf) SIMULATOR_UNARY(erfc) SIMULATOR_UNARY(lgamma) SIMULATOR_UNARY(tgamma)
SIMULATOR_BINARY(fmin, SIMULATOR_SAME) SIMULATOR_BINARY(fmax, SIMULATOR_SAME)
SIMULATOR_BINARY(pow, SIMULATOR_SAME) SIMULATOR_BINARY(hypot, SIMULATOR_SAME)
SIMULATOR_BINARY(atan2, SIMULATOR_SAME) SIMULATOR_BINARY(copysign, SIMULATOR_SAME)
SIMULATOR_BINARY(fmod, SIMULATOR_SAME) SIMULATOR_BINARY(remainder, SIMULATOR_SAME)
SIMULATOR_BINARY(nextafter, SIMULATOR_SAME)
SIMULATOR_BINARY(ldexp, SIMULATOR_INT) SIMULATOR_BINARY(scalbn, SIMULATOR_INT)
    // clang-format on

    extern "C" {
  double fma(double, double, double);
  float fmaf(float, float, float);
  double frexp(double, int *);
  float frexpf(float, int *);
  int ilogb(double);
  long lrint(double);
  long long llrint(double);
  double nan(const char *);
  void sincos(double, double *, double *);
  void sincosf(float, float *, float *);
  void *memcpy(void *, const void *, decltype(sizeof 0));
  void *memset(void *, int, decltype(sizeof 0));
  int printf(const char *, ...);
}
SIMULATOR_OVERLOAD(fma)

namespace simulator {

constexpr double PI = 3.141592653589793;

inline double scaled_erfc(double x) {
  if (x < -27) return __builtin_inf();
  /* The second factor restores what rounding x^2 lost. */
  if (x < 25) return exp(x * x) * (1 + fma(x, x, -(x * x))) * erfc(x);
  double series = 1;
  for (int k = 10; k > 0; k--) series = 1 - series * (k - 0.5) / (x * x);
  return series / (x * sqrt(PI));
}

/* sin(pi (x + quarter_turns / 2)), with an exact reduction. */
inline double sin_pi(double x, int quarter_turns) {
  const double reduced = remainder(x, 2);
  if (reduced != reduced) return reduced;
  const double turns = rint(2 * reduced);
  const double angle = PI * (reduced - turns / 2);
  const int quadrant = ((int)turns + quarter_turns) & 3;
  return (quadrant & 2 ? -1 : 1) * (quadrant & 1 ? cos(angle) : sin(angle));
}

/* Newton's method on log Phi, which is concave, so that it converges from zero. */
inline double normal_quantile(double p) {
  if (p > 0.5) return -normal_quantile(1 - p);
  if (p == 0) return -__builtin_inf();
  double x = 0;
  for (int i = 0; i < 40; i++) {
    const double scaled = scaled_erfc(-x / sqrt(2));
    x -= (log(scaled / 2) - x * x / 2 - log(p)) * scaled * sqrt(PI / 2);
  }
  return x;
}

} // namespace simulator

SIMULATOR_EXTRA(rsqrt, 1 / sqrt(x))
SIMULATOR_EXTRA(rcbrt, 1 / cbrt(x))
SIMULATOR_EXTRA(erfcx, simulator::scaled_erfc(x))
SIMULATOR_EXTRA(sinpi, simulator::sin_pi(x, 0))
SIMULATOR_EXTRA(cospi, simulator::sin_pi(x, 1))
SIMULATOR_EXTRA(normcdf, erfc(-x / sqrt(2)) / 2)
SIMULATOR_EXTRA(normcdfinv, simulator::normal_quantile(x))

template <class T> void sincospi(double x, T *sine, T *cosine) {
  *sine = sinpi(x);
  *cosine = cospi(x);
}
inline void sincospif(float x, float *sine, float *cosine) { sincospi(x, sine, cosine); }

template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool signbit(T x) { return __builtin_signbit(x); }
template <class T> T abs(T x) { return x <= 0 ? 0 - x : x; }
/* As in fmin() and fmax(), a NaN loses. */
template <class A, class B> auto min(A a, B b) { return a < b || b != b ? a : b; }
template <class A, class B> auto max(A a, B b) { return a > b || b != b ? a : b; }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline long long __double_as_longlong(double x) { return simulator::bits_of<long long>(x); }
inline double __longlong_as_double(long long x) { return simulator::bits_of<double>(x); }
inline int __float_as_int(float x) { return simulator::bits_of<int>(x); }
inline float __int_as_float(int x) { return simulator::bits_of<float>(x); }

/* These are never fused with their neighbours. */
#define SIMULATOR_ROUNDED(T, name, operation)                                                      \
  inline T name(T a, T b) {                                                                        \
    const volatile T result = a operation b;                                                       \
    return result;                                                                                 \
  }
SIMULATOR_ROUNDED(double, __dadd_rn, +)
SIMULATOR_ROUNDED(double, __dsub_rn, -)
SIMULATOR_ROUNDED(double, __dmul_rn, *)
SIMULATOR_ROUNDED(float, __fadd_rn, +)
SIMULATOR_ROUNDED(float, __fsub_rn, -)
SIMULATOR_ROUNDED(float, __fmul_rn, *)
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
