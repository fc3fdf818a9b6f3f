/* Solves with sparse QR factors. A handle protects the analysed factors, as R vectors, so they are
   saved with it. What it points to is rebuilt from them on first use. */
#include <stdlib.h>

#include "cpu/kernels.h"
#include "ffi.h"
#include "sparse/analyse.h"
#include "sparse/solve.h"

/* Leaves room for indices to run a little past the end without overflow. */
enum { MOST_VALUES = 2000000000, MOST_ROWS = 1000000000 };

typedef struct {
  fg_sparse_qr qr;
  fg_resident_qr resident;
} solver;

static SEXP handle_tag(void) { return Rf_install("fastgam_sparse_qr"); }

static const int *read_indices(SEXP x, R_xlen_t length, int limit) {
  const int *indices = ffi_ints(x, length);
  ffi_require_range(indices, length, 0, limit - 1);
  return indices;
}

/* Where each of `count` parts starts, and then the total. No part is empty or exceeds `most`. */
static const int *read_starts(SEXP x, int count, int most) {
  const int *start = ffi_ints(x, (R_xlen_t)count + 1);
  int valid = count > 0 && start[0] == 0;
  for (int i = 0; valid && i < count; i++)
    valid = start[i + 1] > start[i] && start[i + 1] - start[i] <= most;
  ffi_require(valid, "The sparse factors are malformed.");
  return start;
}

static const int *read_permutation(SEXP x, int length) {
  const int *indices = read_indices(x, length, length);
  char *seen = S_alloc(length, 1);
  for (int i = 0; i < length; i++) ffi_require(!seen[indices[i]]++, "Expected a permutation.");
  return indices;
}

static fg_compressed read_compressed(SEXP matrix, int rows, int columns) {
  const int *start = read_starts(ffi_field(matrix, "p"), columns, rows);
  return (fg_compressed){start, read_indices(ffi_field(matrix, "i"), start[columns], rows),
                         ffi_doubles(ffi_field(matrix, "x"), start[columns])};
}

static fg_sparse_factors read_factors(SEXP from) {
  const int m = Rf_length(ffi_field(from, "p"));
  const int n = Rf_length(ffi_field(from, "beta"));
  ffi_require(n <= m && m <= MOST_ROWS, "The sparse factors have the wrong shape.");
  const fg_sparse_factors factors = {.m = m,
                                     .n = n,
                                     .v = read_compressed(ffi_field(from, "v"), m, n),
                                     .beta = ffi_doubles(ffi_field(from, "beta"), n),
                                     .p = read_permutation(ffi_field(from, "p"), m),
                                     .rt = read_compressed(ffi_field(from, "rt"), n, n)};
  for (int i = 0; i < n; i++) {
    const int *row = factors.rt.index + factors.rt.start[i];
    ffi_require(row[0] == i, "The triangle lacks its diagonal.");
    ffi_require_range(row + 1, factors.rt.start[i + 1] - factors.rt.start[i] - 1, i + 1, n - 1);
  }
  return factors;
}

/* Floats are kept in integer vectors, which R saves in a portable byte order. */
static void *new_array(SEXP list, int index, R_xlen_t length, int doubles) {
  if (doubles) return ffi_new_doubles(list, index, length, -1);
  return INTEGER(SET_VECTOR_ELT(list, index, ffi_new_vector(INTSXP, length)));
}

static fg_schedule_arrays new_schedule(SEXP list, int index, const fg_task_order *tasks,
                                       R_xlen_t n_indices, R_xlen_t n_values, int single) {
  const char *names[] = {"level_start", "start", "index", "values", ""};
  SEXP schedule = SET_VECTOR_ELT(list, index, Rf_mkNamed(VECSXP, names));
  return (fg_schedule_arrays){.level_start = new_array(schedule, 0, tasks->n_levels + 1, 0),
                              .start = new_array(schedule, 1, tasks->count + 1, 0),
                              .index = new_array(schedule, 2, n_indices, 0),
                              .values = new_array(schedule, 3, n_values, !single)};
}

typedef struct {
  SEXP from;
  fg_arena arena; /* the plan's, which must outlive R's allocations */
} analysis;

static SEXP analyse(void *data) {
  analysis *own = data;
  const fg_sparse_factors factors = read_factors(own->from);
  const int single = ffi_number(own->from, "single") != 0;
  fg_sparse_plan plan;
  ffi_require_memory(fg_plan_sparse(&factors, &own->arena, &plan) == FG_OK);
  ffi_require_memory(plan.n_values <= MOST_VALUES);

  const char *names[] = {"slot", "width", "first_value", "panels", "rows", "position", "norm", ""};
  SEXP arrays = PROTECT(Rf_mkNamed(VECSXP, names));
  const int entries = factors.rt.start[factors.n];
  const fg_sparse_arrays out = {
      .single = single,
      .slot = new_array(arrays, 0, factors.m, 0),
      .width = new_array(arrays, 1, plan.panels.count, 0),
      .first_value = new_array(arrays, 2, plan.panels.count + 1, 0),
      .panels = new_schedule(arrays, 3, &plan.panels, plan.n_indices, plan.n_values, single),
      .rows = new_schedule(arrays, 4, &plan.rows, entries, entries, single)};
  SET_VECTOR_ELT(arrays, 5, ffi_field(own->from, "position"));
  SET_VECTOR_ELT(arrays, 6, ffi_field(own->from, "norm"));
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, fg_pack_sparse(&factors, &plan, &out, &call.context, &call.arena));
  SEXP handle = R_MakeExternalPtr(NULL, handle_tag(), arrays);
  UNPROTECT(1);
  return handle;
}

static void end_analysis(void *data) { fg_arena_free(&((analysis *)data)->arena); }

static SEXP ffi_sparse_analyse(SEXP factors) {
  analysis own = {.from = factors};
  return R_ExecWithCleanup(analyse, &own, end_analysis, &own);
}

static SEXP ffi_sparse_fill(SEXP pattern) {
  const int m = (int)ffi_number(pattern, "m");
  const int n = Rf_length(ffi_field(pattern, "p")) - 1;
  const fg_compressed a = read_compressed(pattern, m, n);
  int64_t count = 0;
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, fg_count_reflectors(a, m, n, &call.arena, &count));
  return Rf_ScalarReal((double)count);
}

static fg_schedule read_schedule(SEXP from, int tasks, int entries) {
  fg_schedule schedule = {.n_levels = Rf_length(ffi_field(from, "level_start")) - 1};
  schedule.level_start = read_starts(ffi_field(from, "level_start"), schedule.n_levels, tasks);
  ffi_require(fg_task_count(&schedule) == tasks, "The sparse factors are malformed.");
  schedule.start = read_starts(ffi_field(from, "start"), tasks, entries);
  schedule.index = read_indices(ffi_field(from, "index"), schedule.start[tasks], entries);
  return schedule;
}

static const void *read_values(SEXP schedule, int count, int single) {
  SEXP values = ffi_field(schedule, "values");
  return single ? (const void *)ffi_ints(values, count) : (const void *)ffi_doubles(values, count);
}

/* The arrays may come from a file, and the kernels follow their indices without looking. */
static fg_sparse_qr read_arrays(SEXP from) {
  SEXP panels = ffi_field(from, "panels");
  SEXP rows = ffi_field(from, "rows");
  const int count = Rf_length(ffi_field(from, "width"));
  fg_sparse_qr qr = {.m = Rf_length(ffi_field(from, "slot")),
                     .n = Rf_length(ffi_field(from, "norm")),
                     .single = TYPEOF(ffi_field(rows, "values")) == INTSXP};
  ffi_require(qr.n <= qr.m, "The sparse factors have the wrong shape.");
  qr.slot = read_indices(ffi_field(from, "slot"), qr.m, qr.m);
  qr.position = read_indices(ffi_field(from, "position"), qr.n, qr.n);
  qr.norm = ffi_doubles(ffi_field(from, "norm"), qr.n);
  qr.panels = read_schedule(panels, count, qr.m);
  qr.rows = read_schedule(rows, qr.n, qr.n);
  qr.width = ffi_ints(ffi_field(from, "width"), count);
  ffi_require_range(qr.width, count, 1, FG_PANEL_WIDTH);
  qr.first_value = read_starts(ffi_field(from, "first_value"), count, MOST_VALUES);
  for (int t = 0; t < count; t++) {
    const int64_t height = qr.panels.start[t + 1] - qr.panels.start[t];
    ffi_require(qr.first_value[t + 1] - qr.first_value[t] ==
                    fg_panel_products(qr.width[t]) + qr.width[t] * height,
                "The sparse factors are malformed.");
  }
  qr.panels.values = read_values(panels, qr.first_value[count], qr.single);
  qr.rows.values = read_values(rows, qr.rows.start[qr.n], qr.single);
  return qr;
}

static void finalise(SEXP handle) {
  solver *own = R_ExternalPtrAddr(handle);
  if (own) fg_sparse_release(&own->resident);
  free(own);
  R_ClearExternalPtr(handle);
}

static SEXP ffi_sparse_arrays(SEXP handle) {
  ffi_require(TYPEOF(handle) == EXTPTRSXP && R_ExternalPtrTag(handle) == handle_tag(),
              "Expected sparse QR factors.");
  return R_ExternalPtrProtected(handle);
}

static solver *solver_of(SEXP handle) {
  SEXP arrays = ffi_sparse_arrays(handle);
  if (!R_ExternalPtrAddr(handle)) {
    const fg_sparse_qr qr = read_arrays(arrays);
    R_RegisterCFinalizerEx(handle, finalise, TRUE);
    solver *own = calloc(1, sizeof *own);
    ffi_require_memory(own != NULL);
    if (own) own->qr = qr;
    R_SetExternalPtrAddr(handle, own);
  }
  return R_ExternalPtrAddr(handle);
}

/* Frees the device's copy, which a later solve would upload again. */
static SEXP ffi_sparse_release(SEXP handle) {
  fg_sparse_release(&solver_of(handle)->resident);
  return R_NilValue;
}

/* Returns NULL if b or the solution is not finite. With no columns it only readies the device. */
static SEXP ffi_sparse_solve(SEXP handle, SEXP b, SEXP settings) {
  solver *own = solver_of(handle);
  SEXP cuda = ffi_field(settings, "cuda");
  const int on_gpu = cuda != R_NilValue;
  const fg_cuda_options options = ffi_cuda_options(cuda);
  const fg_kernels *simd = ffi_simd(settings);
  fg_sparse_problem problem = {.rows = Rf_nrows(b),
                               .columns = Rf_isMatrix(b) ? Rf_ncols(b) : 1,
                               .threads = (int)ffi_number(settings, "threads")};
  ffi_require(problem.rows <= own->qr.m, "The right-hand side is too long.");
  problem.b = ffi_doubles(b, (R_xlen_t)problem.rows * problem.columns);
  SEXP x = PROTECT(ffi_new_array(own->qr.n, Rf_isMatrix(b) ? problem.columns : -1));
  problem.x = REAL(x);

  ffi_call call;
  ffi_begin(&call, R_NilValue);
  fg_status status = FG_OK;
  if (on_gpu)
    status = fg_sparse_upload(&own->qr, &own->resident, problem.threads, &options, &call.context);
  if (status == FG_OK && problem.columns > 0 && simd) {
    status = on_gpu ? fg_sparse_solve_gpu(&own->resident, &problem, &options, &call.context)
                    : fg_sparse_solve_cpu(&own->qr, &problem, simd, &call.context, &call.arena);
  }
  ffi_end(&call, status == FG_NUMERICAL ? FG_OK : status);
  UNPROTECT(1);
  return status == FG_OK ? x : R_NilValue;
}

const R_CallMethodDef ffi_sparse_entries[] = {
    FFI_ENTRY(ffi_sparse_analyse, 1), FFI_ENTRY(ffi_sparse_fill, 1),
    FFI_ENTRY(ffi_sparse_arrays, 1),  FFI_ENTRY(ffi_sparse_release, 1),
    FFI_ENTRY(ffi_sparse_solve, 3),   {0}};
