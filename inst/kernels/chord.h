/* What the CPU and the GPU must agree on about centres and bases on the sphere. */
#ifndef FG_CHORD_H
#define FG_CHORD_H

#include "types.h"

/* A grid has many equally distant points, and rounding must not choose between them. So squared
   chords within this fraction of the greatest are tied, and the first such row wins. */
#define FG_TIE 1e-9

/* Points closer than the root of this, under a micrometre on Earth, are one point. */
#define FG_COINCIDENT 1e-26

/* The second point's coordinates are `stride` apart. */
FG_SHARED double fg_squared_chord(const double *a, const double *b, int64_t stride) {
  const double x = a[0] - b[0];
  const double y = a[1] - b[stride];
  const double z = a[2] - b[2 * stride];
  return x * x + y * y + z * z;
}

/* Reflecting k values along 1 + sqrt(k) e_1 takes this from all but the first. */
FG_SHARED double fg_reflection(double first, double sum, double root_k) {
  return (sum + root_k * first) / (root_k * (root_k + 1));
}

#endif
