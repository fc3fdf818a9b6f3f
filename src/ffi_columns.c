/* Summaries and orderings of whole columns. */
#include <stdlib.h>

#include "basis/columns.h"
#include "ffi.h"

static SEXP ffi_summarise(SEXP x, SEXP threads) {
  const fg_summary summary = fg_summarise(ffi_doubles(x, -1), XLENGTH(x), Rf_asInteger(threads));
  double mean[2];
  fg_divide_sum(summary, (double)(XLENGTH(x) - summary.missing), mean);
  const char *names[] = {"low", "high", "mean", "missing", ""};
  SEXP result = Rf_mkNamed(REALSXP, names);
  REAL(result)[0] = summary.low;
  REAL(result)[1] = summary.high;
  REAL(result)[2] = mean[0];
  REAL(result)[3] = (double)summary.missing;
  return result;
}

static SEXP ffi_divided_sum(SEXP x, SEXP divisor, SEXP threads) {
  const fg_summary summary = fg_summarise(ffi_doubles(x, -1), XLENGTH(x), Rf_asInteger(threads));
  const double by = Rf_asReal(divisor);
  SEXP result = Rf_allocVector(REALSXP, 2);
  fg_divide_sum(summary, by, REAL(result));
  return result;
}

/* The median of the `present` values that are not NaN. */
static SEXP ffi_median(SEXP x, SEXP present, SEXP threads) {
  const double *values = ffi_doubles(x, -1);
  const int64_t n = XLENGTH(x);
  const int64_t rank = fg_median_rank((int64_t)Rf_asReal(present));
  const int wanted = Rf_asInteger(threads);
  double median = 0;
  ffi_require(rank < n, "There is nothing to sort.");
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, fg_select(values, n, rank, wanted, &call.arena, &median));
  return Rf_ScalarReal(median);
}

static SEXP ffi_sorted_distinct(SEXP x, SEXP shift, SEXP threads, SEXP spent) {
  const double *values = ffi_doubles(x, -1);
  const int64_t n = XLENGTH(x);
  const int wanted = Rf_asInteger(threads);
  const double centre = Rf_asReal(shift);
  const fg_summary summary = fg_summarise(values, n, wanted);
  ffi_require(n == 0 || (!summary.missing && isfinite(summary.low) && isfinite(summary.high)),
              "Only finite values can be sorted.");
  const char *names[] = {"values", "count", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  const int reused = TYPEOF(spent) == REALSXP && XLENGTH(spent) >= n;
  double *sorted = REAL(SET_VECTOR_ELT(result, 0, reused ? spent : ffi_new_array(n, -1)));
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, fg_sort(values, n, wanted, &call.arena, sorted));
  fg_distinct distinct;
  fg_find_distinct(sorted, n, centre, wanted, &distinct);
  fg_close_gaps(&distinct, sorted);
  SET_VECTOR_ELT(result, 1, Rf_ScalarReal((double)distinct.before[FG_PARTS]));
  UNPROTECT(1);
  return result;
}

/* Memory in which one column after another is sorted, so that its pages are touched only once. */
typedef struct {
  fg_arena arena;
  double *values;
  int64_t size;
} sorting_room;

static void free_room(SEXP handle) {
  sorting_room *room = R_ExternalPtrAddr(handle);
  if (room) fg_arena_free(&room->arena);
  free(room);
  R_ClearExternalPtr(handle);
}

static SEXP ffi_room_open(void) {
  SEXP handle = PROTECT(R_MakeExternalPtr(NULL, R_NilValue, R_NilValue));
  R_RegisterCFinalizerEx(handle, free_room, FALSE);
  R_SetExternalPtrAddr(handle, calloc(1, sizeof(sorting_room)));
  ffi_require_memory(R_ExternalPtrAddr(handle) != NULL);
  UNPROTECT(1);
  return handle;
}

static SEXP ffi_room_close(SEXP handle) {
  ffi_require(TYPEOF(handle) == EXTPTRSXP, "Expected a room.");
  free_room(handle);
  return R_NilValue;
}

static double *room_for(SEXP handle, int64_t n) {
  ffi_require(TYPEOF(handle) == EXTPTRSXP && R_ExternalPtrAddr(handle), "Expected a room.");
  sorting_room *room = R_ExternalPtrAddr(handle);
  if (room->size < n) {
    fg_arena_free(&room->arena);
    room->values = fg_take_dirty(&room->arena, n, sizeof(double));
    room->size = room->values ? n : 0;
  }
  ffi_require_memory(room->values != NULL);
  return room->values;
}

/* The distinct values of x - shift at the ranks that `choose(count)` returns. The sorted copy is in
   the `room`, and so out of R's heap, where it would bring on garbage collections. */
static SEXP ffi_order_statistics(SEXP x, SEXP shift, SEXP choose, SEXP threads, SEXP room) {
  const double *values = ffi_doubles(x, -1);
  const int64_t n = XLENGTH(x);
  const int wanted = Rf_asInteger(threads);
  ffi_require(n > 0, "There is nothing to sort.");
  double *sorted = room_for(room, n);
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, fg_sort(values, n, wanted, &call.arena, sorted));

  const char *names[] = {"values", "count", "median", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  SET_VECTOR_ELT(result, 2, Rf_ScalarReal(sorted[fg_median_rank(n)]));
  fg_distinct distinct;
  fg_find_distinct(sorted, n, Rf_asReal(shift), wanted, &distinct);
  const double total = (double)distinct.before[FG_PARTS];
  SEXP count = SET_VECTOR_ELT(result, 1, Rf_ScalarReal(total));
  SEXP ranks = PROTECT(Rf_eval(PROTECT(Rf_lang2(choose, count)), R_GlobalEnv));
  const double *rank = ffi_doubles(ranks, -1);
  double *chosen = ffi_new_doubles(result, 0, XLENGTH(ranks), -1);
  for (R_xlen_t i = 0; i < XLENGTH(ranks); i++) {
    ffi_require(rank[i] >= 1 && rank[i] <= total, "A rank is out of range.");
    chosen[i] = fg_distinct_at(&distinct, (int64_t)rank[i] - 1);
  }
  UNPROTECT(3);
  return result;
}

static SEXP ffi_text_order(SEXP columns, SEXP shift, SEXP scipen, SEXP threads) {
  const int dimension = Rf_length(columns);
  ffi_require(dimension > 0 && dimension <= FG_MAX_MARGINS, "There are too many coordinates.");
  const R_xlen_t n = Rf_xlength(VECTOR_ELT(columns, 0));
  const double *x[FG_MAX_MARGINS];
  for (int j = 0; j < dimension; j++) x[j] = ffi_doubles(VECTOR_ELT(columns, j), n);
  const double *shifts = ffi_doubles(shift, dimension);
  const int penalty = Rf_asInteger(scipen);
  const int wanted = Rf_asInteger(threads);
  SEXP rows = PROTECT(Rf_allocVector(REALSXP, n));
  double *numbers = REAL(rows);
  int64_t count = 0;

  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call,
          fg_text_order(x, shifts, dimension, n, penalty, wanted, &call.arena, numbers, &count));
  SEXP result = count < n ? Rf_xlengthgets(rows, count) : rows;
  UNPROTECT(1);
  return result;
}

const R_CallMethodDef ffi_columns_entries[] = {
    FFI_ENTRY(ffi_summarise, 2), FFI_ENTRY(ffi_divided_sum, 3), FFI_ENTRY(ffi_sorted_distinct, 4),
    FFI_ENTRY(ffi_room_open, 0), FFI_ENTRY(ffi_room_close, 1),  FFI_ENTRY(ffi_order_statistics, 5),
    FFI_ENTRY(ffi_median, 3),    FFI_ENTRY(ffi_text_order, 4),  {0}};
