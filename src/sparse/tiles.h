/* Every tile solver of one instruction set. The including file sets the instruction set, its
   REGISTER_BYTES and its number of REGISTERS. */
#ifndef FG_SPARSE_TILES_H
#define FG_SPARSE_TILES_H

#include <string.h>

#include "kernels.h"

enum { STRIP = 128, PREFETCH_BYTES = 2048 };

#define INLINE static inline __attribute__((always_inline))
/* One copy, so that a panel is rounded alike whether or not threads share it. */
#define OUTLINE static __attribute__((noinline))
#define EACH(i, count) _Pragma("GCC unroll 32") for (int i = 0; i < (count); i++) /* NOLINT */

/* Passes the width as a constant last argument, so that a panel's sums stay in registers. */
#define WITH_WIDTH(width, function, ...)                                                           \
  switch (width) {                                                                                 \
  case 1: function(__VA_ARGS__, 1); break;                                                         \
  case 2: function(__VA_ARGS__, 2); break;                                                         \
  case 3: function(__VA_ARGS__, 3); break;                                                         \
  case 4: function(__VA_ARGS__, 4); break;                                                         \
  case 5: function(__VA_ARGS__, 5); break;                                                         \
  case 6: function(__VA_ARGS__, 6); break;                                                         \
  case 7: function(__VA_ARGS__, 7); break;                                                         \
  default: function(__VA_ARGS__, FG_PANEL_WIDTH);                                                  \
  }
_Static_assert(FG_PANEL_WIDTH == 8, "WITH_WIDTH() needs a case for each width");

INLINE int smaller(int a, int b) { return a < b ? a : b; }

/* NaN if any value is not finite. */
static double largest_magnitude(const double *x, int n) {
  enum { COUNT = REGISTER_BYTES / sizeof(double), CHAINS = 4 };
  typedef double reals __attribute__((vector_size(REGISTER_BYTES), aligned(8), may_alias));
  typedef __typeof__((reals){0} < (reals){0}) bits;
  reals most[CHAINS] = {{0}};
  reals zeros[CHAINS] = {{0}}; /* zero times a value that is not finite is NaN */
  int i = 0;
  for (; i <= n - CHAINS * COUNT; i += CHAINS * COUNT) {
    EACH(c, CHAINS) {
      const reals next = ((const reals *)(x + i))[c];
      const reals size = (reals)((bits)next & INT64_MAX);
      const bits larger = size > most[c];
      most[c] = (reals)(((bits)size & larger) | ((bits)most[c] & ~larger));
      zeros[c] += 0 * size;
    }
  }
  double largest = 0;
  double zero = 0;
  for (; i < n; i++) {
    if (fabs(x[i]) > largest) largest = fabs(x[i]);
    zero += 0 * x[i];
  }
  EACH(c, CHAINS) EACH(lane, COUNT) {
    if (most[c][lane] > largest) largest = most[c][lane];
    zero += zeros[c][lane];
  }
  return largest + zero;
}

#define JOINED(name, real, bytes) name##_##real##_##bytes
#define EXPANDED(name, real, bytes) JOINED(name, real, bytes)
#define NAMED(name) EXPANDED(name, REAL, TILE_BYTES)

#define REAL double
#define TILE_BYTES 32
#include "tile.h"
#define TILE_BYTES 64
#include "tile.h"
#define TILE_BYTES 128
#include "tile.h"
#undef REAL

#define REAL float
#define TILE_BYTES 32
#include "tile.h"
#define TILE_BYTES 64
#include "tile.h"
#define TILE_BYTES 128
#include "tile.h"
#undef REAL

#define SOLVERS_OF(real)                                                                           \
  { &solver_##real##_32, &solver_##real##_64, &solver_##real##_128 }
#define FG_SOLVER_TABLE                                                                            \
  { SOLVERS_OF(double), SOLVERS_OF(float) }

#endif
