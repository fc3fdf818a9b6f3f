/* The rows' part of a dense penalised least squares problem. */
#include "cuda/triangle.h"
#include "ffi.h"

/* The R factor of sqrt(weights) [x y]. `settings` is as in ffi_sphere.c. */
static SEXP ffi_triangle(SEXP x, SEXP y, SEXP weights, SEXP settings) {
  const R_xlen_t n = Rf_nrows(x);
  const int p = Rf_ncols(x);
  const int q = p + Rf_ncols(y);
  ffi_require(n > 0 && p > 0, "There is nothing to factorise.");
  const double *left = ffi_doubles(x, n * p);
  const double *right = ffi_doubles(y, n * (q - p));
  const double **columns = (const double **)R_alloc(q, sizeof *columns);
  for (int j = 0; j < q; j++) columns[j] = j < p ? left + j * n : right + (j - p) * n;
  const fg_tall tall = {.n = n,
                        .columns = q,
                        .x = columns,
                        .weights = ffi_optional_doubles(weights, n),
                        .threads = (int)ffi_number(settings, "threads")};
  const double tile_bytes = ffi_number(settings, "tile_bytes");
  SEXP cuda = ffi_field(settings, "cuda");
  const fg_cuda_options options = ffi_cuda_options(cuda);
  SEXP result = PROTECT(Rf_allocMatrix(REALSXP, q, q));
  double *r = REAL(result);
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, cuda == R_NilValue
                     ? fg_triangle(&tall, &call.context, &call.arena, r)
                     : fg_cuda_triangle(&tall, &options, tile_bytes, &call.context, r));
  UNPROTECT(1);
  return result;
}

const R_CallMethodDef ffi_solve_entries[] = {FFI_ENTRY(ffi_triangle, 4), {0}};
