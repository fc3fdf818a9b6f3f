/* The nodes of a cubature rule. `settings` is as in ffi_sphere.c. */
#include <string.h>

#include "cuda/nodes.h"
#include "ffi.h"

static fg_nodes read_nodes(SEXP matrices, SEXP diagonals, int p, int count) {
  const R_xlen_t entries = (R_xlen_t)p * p;
  ffi_require(p > 0 && count > 0, "There are no nodes.");
  const int n_matrices = Rf_xlength(matrices) == entries && diagonals != R_NilValue ? 1 : count;
  return (fg_nodes){p, count, n_matrices, ffi_doubles(matrices, entries * n_matrices),
                    ffi_optional_doubles(diagonals, (R_xlen_t)p * count)};
}

static SEXP ffi_solve_nodes(SEXP matrices, SEXP diagonals, SEXP vectors, SEXP settings) {
  const fg_nodes nodes = read_nodes(matrices, diagonals, Rf_nrows(vectors), Rf_ncols(vectors));
  ffi_require(nodes.diagonals != NULL, "The nodes have no diagonals.");
  SEXP cuda = ffi_field(settings, "cuda");
  const fg_cuda_options options = ffi_cuda_options(cuda);
  const int threads = (int)ffi_number(settings, "threads");
  const char *names[] = {"solutions", "log_dets", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  double *solutions = ffi_new_doubles(result, 0, nodes.p, nodes.count);
  double *log_dets = ffi_new_doubles(result, 1, nodes.count, -1);
  memcpy(solutions, ffi_doubles(vectors, -1), sizeof(double) * nodes.p * nodes.count);
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call,
          cuda == R_NilValue
              ? fg_solve_nodes(&nodes, &call.context, &call.arena, solutions, log_dets)
              : fg_cuda_solve_nodes(&nodes, &options, threads, &call.context, solutions, log_dets));
  UNPROTECT(1);
  return result;
}

static SEXP ffi_mix_nodes(SEXP matrices, SEXP diagonals, SEXP weights, SEXP spread, SEXP settings) {
  const int p = Rf_ncols(spread);
  const int count = Rf_nrows(spread);
  const fg_mixture mixture = {read_nodes(matrices, diagonals, p, count),
                              ffi_doubles(weights, count), ffi_doubles(spread, -1)};
  SEXP cuda = ffi_field(settings, "cuda");
  const fg_cuda_options options = ffi_cuda_options(cuda);
  const int threads = (int)ffi_number(settings, "threads");
  SEXP result = PROTECT(Rf_allocMatrix(REALSXP, p, p));
  double *total = REAL(result);
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, cuda == R_NilValue ? fg_mix_nodes(&mixture, &call.context, &call.arena, total)
                                    : fg_cuda_mix_nodes(&mixture, &options, threads, &call.context,
                                                        &call.arena, total));
  UNPROTECT(1);
  return result;
}

const R_CallMethodDef ffi_nodes_entries[] = {
    FFI_ENTRY(ffi_solve_nodes, 4), FFI_ENTRY(ffi_mix_nodes, 5), {0}};
