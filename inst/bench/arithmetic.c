/* Multiplies and adds in registers, as fast as this machine can: a yardstick of passes.R. */
#include <Rinternals.h>

#ifndef FG_LANES
#define FG_LANES 2
#endif

enum { CHAINS = 12, STEPS = 10000000 };

typedef double vector __attribute__((vector_size(8 * FG_LANES)));

/* Returns the number of operations, and a result that keeps the compiler from dropping them. */
SEXP multiply_add(SEXP threads) {
  const int team = asInteger(threads);
  const double factor = 1.0 / (1 + team);
  double total = 0;
#pragma omp parallel for num_threads(team) reduction(+ : total)
  for (int t = 0; t < team; t++) {
    vector sums[CHAINS];
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++) sums[i] = (vector){t} + (double)i;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
      for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
    }
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++) {
      for (int j = 0; j < FG_LANES; j++) total += sums[i][j];
    }
  }
  SEXP result = allocVector(REALSXP, 2);
  REAL(result)[0] = 2.0 * FG_LANES * CHAINS * STEPS * team;
  REAL(result)[1] = total;
  return result;
}
