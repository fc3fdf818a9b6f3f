/* Reads a vector once, as fast as this machine can: a yardstick of pcg.R and passes.R. */
#include <Rinternals.h>

enum { WIDTH = 32, LINE = 8, AHEAD = 512 };

SEXP read_all(SEXP vector, SEXP threads) {
  const double *x = REAL_RO(vector);
  const R_xlen_t runs = XLENGTH(vector) / WIDTH;
  const int team = asInteger(threads);
  double sum = 0;
#pragma omp parallel num_threads(team) reduction(+ : sum)
  {
    double lanes[WIDTH] = {0};
#pragma omp for schedule(static)
    for (R_xlen_t i = 0; i < runs; i++) {
      for (int j = 0; j < WIDTH; j += LINE) __builtin_prefetch(x + i * WIDTH + j + AHEAD);
#pragma omp simd
      for (int j = 0; j < WIDTH; j++) lanes[j] += x[i * WIDTH + j];
    }
    for (int j = 0; j < WIDTH; j++) sum += lanes[j];
  }
  return ScalarReal(sum);
}
