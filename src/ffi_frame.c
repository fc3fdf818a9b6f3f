/* What R would do to a frame's columns on one thread. */
#include <string.h>

#include "cpu/threads.h"
#include "ffi.h"

enum { ROWS_PER_THREAD = 1 << 15 };

static const int *whole_numbers(SEXP x) {
  ffi_require(TYPEOF(x) == INTSXP || TYPEOF(x) == LGLSXP, "Expected whole numbers.");
  return DATAPTR_RO(x);
}

static int threads_for_rows(SEXP threads, R_xlen_t n) {
  return fg_threads_for(Rf_asInteger(threads), n / ROWS_PER_THREAD);
}

static SEXP ffi_as_double(SEXP x, SEXP threads) {
  const int *from = whole_numbers(x);
  const R_xlen_t n = XLENGTH(x);
  const int count = threads_for_rows(threads, n);
  const int missing = NA_INTEGER;
  const double gap = NA_REAL;
  SEXP result = ffi_new_array(n, -1);
  double *to = REAL(result);
  FG_PARALLEL_FOR(count, schedule(static))
  for (R_xlen_t i = 0; i < n; i++) to[i] = from[i] == missing ? gap : from[i];
  return result;
}

/* tabulate(x, levels), as doubles. */
static SEXP ffi_tabulate(SEXP x, SEXP levels, SEXP threads) {
  const int *codes = whole_numbers(x);
  const R_xlen_t n = XLENGTH(x);
  const int size = Rf_asInteger(levels);
  ffi_require(size >= 0, "Expected a number of levels.");
  /* Threads' counts lie in different cache lines. */
  const int64_t pitch = size + 16L;
  const int most = threads_for_rows(threads, n);
  const int count = most * pitch > n ? 1 : most;
  int64_t *counts = (int64_t *)S_alloc(count * pitch, sizeof *counts);
  FG_PARALLEL_FOR(count, schedule(static))
  for (int64_t t = 0; t < count; t++) {
    int64_t *own = counts + t * pitch;
    const int64_t end = n * (t + 1) / count;
    for (int64_t i = n * t / count; i < end; i++) {
      if (codes[i] >= 1 && codes[i] <= size) own[codes[i] - 1]++;
    }
  }
  SEXP result = Rf_allocVector(REALSXP, size);
  double *totals = REAL(result);
  for (int level = 0; level < size; level++) {
    totals[level] = 0;
    for (int t = 0; t < count; t++) totals[level] += (double)counts[t * pitch + level];
  }
  return result;
}

/* The numbers x[-dropped], without attributes. `dropped` is increasing. */
static SEXP ffi_without(SEXP x, SEXP dropped, SEXP threads) {
  const size_t size = TYPEOF(x) == REALSXP ? sizeof(double) : sizeof(int);
  const char *from = TYPEOF(x) == REALSXP ? DATAPTR_RO(x) : (const void *)whole_numbers(x);
  const int *gaps = ffi_ints(dropped, -1);
  const R_xlen_t n = XLENGTH(x);
  const R_xlen_t n_gaps = XLENGTH(dropped);
  for (R_xlen_t g = 0; g < n_gaps; g++)
    ffi_require(gaps[g] > (g ? gaps[g - 1] : 0) && gaps[g] <= n, "A row is out of order.");
  const int count = threads_for_rows(threads, n);
  SEXP result = ffi_new_vector(TYPEOF(x), n - n_gaps);
  char *to = TYPEOF(x) == REALSXP ? (char *)REAL(result) : (char *)INTEGER(result);
  FG_PARALLEL_FOR(count, schedule(static))
  for (R_xlen_t g = 0; g <= n_gaps; g++) {
    const R_xlen_t start = g ? gaps[g - 1] : 0;
    const R_xlen_t end = g < n_gaps ? gaps[g] - 1 : n;
    if (end > start) memcpy(to + size * (start - g), from + size * start, size * (end - start));
  }
  return result;
}

/* rep(value, length), with its pages first touched by several threads. */
static SEXP ffi_constant(SEXP value, SEXP length, SEXP threads) {
  const R_xlen_t n = (R_xlen_t)Rf_asReal(length);
  const double fill = Rf_asReal(value);
  const int count = fg_threads_for(Rf_asInteger(threads), n >> 18);
  SEXP result = ffi_new_array(n, -1);
  double *x = REAL(result);
  FG_PARALLEL_FOR(count, schedule(static))
  for (R_xlen_t i = 0; i < n; i++) x[i] = fill;
  return result;
}

const R_CallMethodDef ffi_frame_entries[] = {FFI_ENTRY(ffi_as_double, 2),
                                             FFI_ENTRY(ffi_tabulate, 3),
                                             FFI_ENTRY(ffi_without, 3),
                                             FFI_ENTRY(ffi_constant, 3),
                                             {0}};
