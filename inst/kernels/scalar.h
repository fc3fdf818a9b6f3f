/* The vocabulary of the shared mathematics, for NVRTC: one row per thread.
   vector.h defines the same names over SIMD vectors, which is why the shared
   headers say fg_select() where plain C would branch. */
#ifndef FG_SCALAR_H
#define FG_SCALAR_H

#define FG_ROW static __device__ __forceinline__
#define FG_LONG_ROW FG_ROW
#define FG_TABLE static __device__ const double
#define FG_UNROLL _Pragma("unroll")

#define FG_LANES 1
#define FG_LANE(x, lane) (x)

typedef double fg_real;
typedef int fg_mask;

FG_ROW fg_real fg_splat(double x) { return x; }
FG_ROW fg_real fg_load(const double *from) { return *from; }
FG_ROW void fg_store(double *to, fg_real x) { *to = x; }
FG_ROW fg_real fg_select(fg_mask when, fg_real yes, fg_real no) { return when ? yes : no; }
FG_ROW int fg_any(fg_mask when) { return when; }
FG_ROW double fg_lane_least(fg_real x) { return x; }
FG_ROW fg_real fg_lookup(const double *table, fg_real index) { return table[(int)index]; }
FG_ROW fg_real fg_abs(fg_real x) { return fabs(x); }
FG_ROW fg_real fg_round(fg_real x) { return rint(x); }
FG_ROW fg_real fg_sqrt(fg_real x) { return sqrt(x); }
FG_ROW fg_real fg_exp(fg_real x) { return exp(x); }
FG_ROW fg_real fg_expm1(fg_real x) { return expm1(x); }
FG_ROW fg_real fg_log(fg_real x) { return log(x); }
FG_ROW fg_real fg_log_normal(fg_real x) { return log(x); }
FG_ROW fg_real fg_log1p(fg_real x) { return log1p(x); }
FG_ROW fg_real fg_atan(fg_real x) { return atan(x); }
FG_ROW fg_real fg_sin(fg_real x) { return sin(x); }
FG_ROW fg_real fg_cos(fg_real x) { return cos(x); }
FG_ROW fg_real fg_mills(fg_real t) { return 1.2533141373155003 * erfcx(0.7071067811865476 * t); }

#endif
