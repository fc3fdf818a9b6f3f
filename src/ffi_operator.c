/* Row Hessians and conjugate gradients. The packed rows are R's own vectors, so only a copy on the
   GPU needs a handle. */
#include <stdlib.h>

#include "core/conjugate_gradients.h"
#include "cpu/hessian.h"
#include "cuda/hessian.h"
#include "ffi.h"

static fg_row_hessian read_shape(SEXP from) {
  SEXP starts = ffi_field(from, "starts");
  fg_row_hessian h = {.n = (int64_t)ffi_number(from, "n"),
                      .r = (int)ffi_number(from, "r"),
                      .m = Rf_length(starts) - 1,
                      .starts = ffi_ints(starts, -1)};
  int sound = h.n >= 0 && h.m >= 0 && h.m <= h.r && h.starts[0] == 0;
  for (int k = 0; sound && k < h.m; k++) sound = h.starts[k] <= h.starts[k + 1];
  ffi_require(sound && h.starts[h.m] <= INT32_MAX - h.r, "A row Hessian is malformed.");
  h.p = h.starts[h.m] + h.r - h.m;
  return h;
}

static fg_row_hessian read_hessian(SEXP from) {
  fg_row_hessian h = read_shape(from);
  h.panels = ffi_doubles(ffi_field(from, "panels"), fg_panel_count(&h) * fg_panel_size(&h));
  h.corner = ffi_doubles(ffi_field(from, "corner"), (R_xlen_t)(h.r - h.m) * (h.r - h.m));
  return h;
}

static SEXP ffi_hessian_pack(SEXP shape, SEXP designs, SEXP blocks, SEXP threads) {
  const fg_row_hessian h = read_shape(shape);
  ffi_require(TYPEOF(designs) == VECSXP && Rf_length(designs) == h.m, "Expected the designs.");
  const double **columns = (const double **)R_alloc(h.m + 1, sizeof *columns);
  for (int k = 0; k < h.m; k++)
    columns[k] = ffi_doubles(VECTOR_ELT(designs, k), h.n * (h.starts[k + 1] - h.starts[k]));
  const int team = Rf_asInteger(threads);

  const char *names[] = {"panels", "corner", "diagonal", "flaw", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  fg_packing packing = {.designs = columns, .blocks = ffi_doubles(blocks, h.n * h.r * h.r)};
  packing.panels = ffi_new_doubles(result, 0, fg_panel_count(&h) * fg_panel_size(&h), -1);
  packing.corner = ffi_new_doubles(result, 1, h.r - h.m, h.r - h.m);
  packing.diagonal = ffi_new_doubles(result, 2, h.p, -1);
  double *flaw = ffi_new_doubles(result, 3, 2, -1);

  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, fg_pack_hessian(&h, team, &call.arena, &packing));
  flaw[0] = packing.flaw;
  flaw[1] = (double)packing.flawed_row + 1;
  UNPROTECT(1);
  return result;
}

static void finalise(SEXP handle) {
  fg_cuda_hessian *own = R_ExternalPtrAddr(handle);
  if (own) fg_cuda_hessian_release(own);
  free(own);
  R_ClearExternalPtr(handle);
}

/* NULL unless the handle holds a copy of something shaped like `h`. One read from a file does not.
 */
static fg_cuda_hessian *copy_in(SEXP handle, const fg_row_hessian *h) {
  if (TYPEOF(handle) != EXTPTRSXP || R_ExternalPtrTag(handle) != Rf_install("fastgam_hessian"))
    return NULL;
  fg_cuda_hessian *own = R_ExternalPtrAddr(handle);
  return own && own->h.n == h->n && own->h.p == h->p ? own : NULL;
}

/* Returns `earlier` if that is still a handle to a copy on the GPU, and otherwise a new one. */
static SEXP ffi_hessian_upload(SEXP packed, SEXP earlier, SEXP cuda, SEXP threads) {
  const fg_row_hessian h = read_hessian(packed);
  if (copy_in(earlier, &h)) return earlier;
  const fg_cuda_options options = ffi_cuda_options(cuda);
  const int team = Rf_asInteger(threads);
  SEXP handle = PROTECT(R_MakeExternalPtr(NULL, Rf_install("fastgam_hessian"), R_NilValue));
  R_RegisterCFinalizerEx(handle, finalise, TRUE);
  fg_cuda_hessian *own = calloc(1, sizeof *own);
  R_SetExternalPtrAddr(handle, own);
  ffi_require_memory(own != NULL);

  ffi_call call;
  ffi_begin(&call, R_NilValue);
  const fg_status status = fg_cuda_hessian_upload(own, &h, &options, team, &call.context);
  if (status != FG_OK) finalise(handle);
  ffi_end(&call, status);
  UNPROTECT(1);
  return handle;
}

/* A row Hessian with the place where its products are to run. */
typedef struct {
  fg_row_hessian h;
  int threads;
  fg_cuda_hessian *gpu; /* or NULL */
  const fg_kernels *simd;
  fg_cpu_hessian cpu;
} placed;

static placed read_placed(SEXP packed, SEXP place) {
  placed on = {.h = read_hessian(packed),
               .threads = (int)ffi_number(place, "threads"),
               .simd = ffi_simd(place)};
  SEXP handle = ffi_field(place, "handle");
  on.gpu = copy_in(handle, &on.h);
  ffi_require(handle == R_NilValue || on.gpu != NULL, "There is no such device.");
  return on;
}

static fg_status multiply(placed *on, int columns, const double *v, ffi_call *call, double *out) {
  fg_operator a = {.p = on->h.p, .multiply = fg_cuda_hessian_multiply, .data = on->gpu};
  if (!on->gpu) {
    FG_TRY(fg_cpu_hessian_prepare(&on->cpu, &on->h, (fg_added_penalty){0}, on->simd, on->threads,
                                  &call->arena));
    a.multiply = fg_cpu_hessian_multiply;
    a.data = &on->cpu;
  }
  for (size_t j = 0; j < (size_t)columns; j++) {
    FG_TRY(fg_poll(&call->context));
    FG_TRY(a.multiply(a.data, &call->context, v + j * a.p, out + j * a.p));
  }
  return FG_OK;
}

static SEXP ffi_hessian_multiply(SEXP packed, SEXP place, SEXP v) {
  placed on = read_placed(packed, place);
  const int columns = Rf_ncols(v);
  const double *values = ffi_doubles(v, (R_xlen_t)on.h.p * columns);
  SEXP result = PROTECT(Rf_allocMatrix(REALSXP, on.h.p, columns));
  double *out = REAL(result);
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, multiply(&on, columns, values, &call, out));
  UNPROTECT(1);
  return result;
}

static fg_status solve(placed *on, fg_added_penalty penalty, const double *diagonal,
                       const double *b, ffi_call *call, fg_pcg_state *state, double *x) {
  if (on->gpu) {
    return fg_cuda_hessian_solve(on->gpu, penalty, diagonal, b, on->threads, &call->context, state,
                                 x);
  }
  FG_TRY(fg_cpu_hessian_prepare(&on->cpu, &on->h, penalty, on->simd, on->threads, &call->arena));
  const fg_operator a = {on->h.p, diagonal, fg_cpu_hessian_multiply, &on->cpu};
  return fg_pcg_solve(&a, b, &call->context, &call->arena, state, x);
}

static SEXP ffi_pcg_solve(SEXP packed, SEXP place, SEXP problem) {
  static const char *const outcomes[] = {"converged", "indefinite", "limit", "overflow"};
  placed on = read_placed(packed, place);
  const R_xlen_t p = on.h.p;
  const fg_added_penalty penalty = {
      ffi_optional_doubles(ffi_field(problem, "penalty_matrix"), p * p),
      ffi_optional_doubles(ffi_field(problem, "penalty_diagonal"), p)};
  const double *diagonal = ffi_doubles(ffi_field(problem, "diagonal"), p);
  const double *b = ffi_doubles(ffi_field(problem, "b"), p);
  fg_pcg_state state = {.tolerance = ffi_number(problem, "tol"),
                        .max_iterations = (int)ffi_number(problem, "max_iter")};

  const char *names[] = {"x", "status", "iterations", "residual", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  double *x = ffi_new_doubles(result, 0, p, -1);
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, solve(&on, penalty, diagonal, b, &call, &state, x));
  SET_VECTOR_ELT(result, 1, Rf_mkString(outcomes[state.outcome]));
  SET_VECTOR_ELT(result, 2, Rf_ScalarInteger(state.iterations));
  SET_VECTOR_ELT(result, 3, Rf_ScalarReal(state.residual));
  UNPROTECT(1);
  return result;
}

const R_CallMethodDef ffi_operator_entries[] = {FFI_ENTRY(ffi_hessian_pack, 4),
                                                FFI_ENTRY(ffi_hessian_upload, 4),
                                                FFI_ENTRY(ffi_hessian_multiply, 3),
                                                FFI_ENTRY(ffi_pcg_solve, 3),
                                                {0}};
