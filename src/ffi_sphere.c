/* Kernels and centres on the sphere. Points are lists of three columns, and `settings` has the
   `threads`, the `simd` to use and, for the GPU, its `cuda` options. */
#include <string.h>

#include "cpu/kernels.h"
#include "cuda/sphere.h"
#include "ffi.h"

static fg_points read_points(SEXP from) {
  ffi_require(TYPEOF(from) == VECSXP && Rf_length(from) == 3, "Expected unit vectors.");
  fg_points points = {.n = Rf_xlength(VECTOR_ELT(from, 0))};
  ffi_require(points.n < INT32_MAX, "There are too many points.");
  for (int j = 0; j < 3; j++) points.x[j] = ffi_doubles(VECTOR_ELT(from, j), points.n);
  return points;
}

static SEXP ffi_unit_vectors(SEXP latitude, SEXP longitude, SEXP radians, SEXP threads) {
  const R_xlen_t n = Rf_xlength(latitude);
  SEXP result = PROTECT(Rf_allocVector(VECSXP, 3));
  double *columns[3];
  for (int j = 0; j < 3; j++) columns[j] = ffi_new_doubles(result, j, n, -1);
  fg_unit_vectors(ffi_doubles(latitude, n), ffi_doubles(longitude, n), n, Rf_asLogical(radians),
                  Rf_asInteger(threads), columns);
  UNPROTECT(1);
  return result;
}

static SEXP ffi_legendre_series(SEXP coef, SEXP w, SEXP threads) {
  const R_xlen_t n = Rf_xlength(w);
  const char *names[] = {"even", "odd", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  double *even = ffi_new_doubles(result, 0, n, -1);
  double *odd = ffi_new_doubles(result, 1, n, -1);
  fg_legendre_series(ffi_doubles(coef, -1), Rf_length(coef), ffi_doubles(w, n), n,
                     Rf_asInteger(threads), even, odd);
  UNPROTECT(1);
  return result;
}

static SEXP ffi_sphere_matrix(SEXP points, SEXP centres, SEXP kernel, SEXP constrained,
                              SEXP settings) {
  const int k = Rf_nrows(centres);
  const fg_sphere_matrix matrix = {.points = read_points(points),
                                   .centres = ffi_doubles(centres, 3 * (R_xlen_t)k),
                                   .k = k,
                                   .kernel = ffi_radial_function(kernel),
                                   .constrained = Rf_asLogical(constrained) == TRUE,
                                   .threads = (int)ffi_number(settings, "threads")};
  const int simd = (int)ffi_number(settings, "simd") - 1;
  const double tile_bytes = ffi_number(settings, "tile_bytes");
  ffi_require(k > matrix.constrained && matrix.kernel.shape >= FG_SOBOLEV &&
                  fg_supported_kernels(simd),
              "A kernel matrix is malformed.");
  SEXP cuda = ffi_field(settings, "cuda");
  const fg_cuda_options options = ffi_cuda_options(cuda);
  SEXP result = PROTECT(ffi_new_array(matrix.points.n, k - matrix.constrained));
  double *out = REAL(result);
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, cuda == R_NilValue
                     ? fg_sphere_fill(&matrix, simd, &call.context, &call.arena, out)
                     : fg_cuda_sphere_fill(&matrix, &options, tile_bytes, &call.context, out));
  UNPROTECT(1);
  return result;
}

static SEXP ffi_farthest_rows(SEXP points, SEXP k, SEXP settings) {
  fg_selection selection = {.points = read_points(points),
                            .k = Rf_asInteger(k),
                            .threads = (int)ffi_number(settings, "threads")};
  ffi_require(selection.k > 0 && selection.points.n > 0, "There is nothing to select.");
  SEXP cuda = ffi_field(settings, "cuda");
  const fg_cuda_options options = ffi_cuda_options(cuda);
  SEXP result = PROTECT(Rf_allocVector(INTSXP, selection.k));
  selection.rows = memset(INTEGER(result), 0, sizeof(int) * selection.k);
  selection.rows[0] = fg_central_row(&selection.points, selection.threads);
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, cuda == R_NilValue ? fg_select_farthest(&selection, &call.context, &call.arena)
                                    : fg_cuda_select_farthest(&selection, &options, &call.context));
  UNPROTECT(1);
  return result;
}

const R_CallMethodDef ffi_sphere_entries[] = {FFI_ENTRY(ffi_unit_vectors, 4),
                                              FFI_ENTRY(ffi_legendre_series, 3),
                                              FFI_ENTRY(ffi_sphere_matrix, 5),
                                              FFI_ENTRY(ffi_farthest_rows, 3),
                                              {0}};
