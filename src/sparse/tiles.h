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

/* Not finite if any value is not. Magnitudes are ordered as their bits are, with NaN last. */
static double largest_magnitude(const double *x, int n) {
  enum { COUNT = REGISTER_BYTES / sizeof(double) };
  typedef int64_t bits __attribute__((vector_size(REGISTER_BYTES)));
  bits most = {0};
  for (int i = 0; i < n; i += COUNT) {
    bits next = {0};
    if (i + COUNT <= n) {
      memcpy(&next, x + i, sizeof next);
    } else {
      memcpy(&next, x + i, sizeof(double) * (n - i));
    }
    next &= INT64_MAX;
    const bits larger = next > most;
    most = (next & larger) | (most & ~larger);
  }
  int64_t largest = 0;
  for (int i = 0; i < COUNT; i++) largest = most[i] > largest ? most[i] : largest;
  double value;
  memcpy(&value, &largest, sizeof value);
  return value;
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
