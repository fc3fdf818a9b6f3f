/* The p by p algebra of R/algebra.R and R/block-diagonal.R. */
#include <string.h>

#include "core/dense.h"
#include "core/pieces.h"
#include "ffi.h"

static const double *read_matrix(SEXP x) {
  ffi_require(Rf_isMatrix(x), "Expected a matrix.");
  return ffi_doubles(x, -1);
}

/* A list of blocks as t, which must have `columns` columns. Sets its `rows`. */
static fg_pieces read_pieces(SEXP blocks, int transposed, int columns, int *rows) {
  ffi_require(TYPEOF(blocks) == VECSXP, "Expected a list of blocks.");
  fg_piece *pieces = (fg_piece *)R_alloc(Rf_length(blocks) + 1, sizeof *pieces);
  int raw = 0;
  int working = 0;
  for (int i = 0; i < Rf_length(blocks); i++) {
    SEXP block = VECTOR_ELT(blocks, i);
    const double *values = read_matrix(block);
    pieces[i] = (fg_piece){raw, Rf_nrows(block), working, Rf_ncols(block), values};
    raw += pieces[i].raw_count;
    working += pieces[i].count;
  }
  ffi_require(columns == (transposed ? raw : working), "The blocks do not conform.");
  *rows = transposed ? working : raw;
  return (fg_pieces){Rf_length(blocks), pieces, transposed};
}

/* op(blocks) x. */
static SEXP ffi_pieces_times(SEXP blocks, SEXP x, SEXP transposed) {
  const double *values = read_matrix(x);
  int rows = 0;
  const fg_pieces t = read_pieces(blocks, Rf_asLogical(transposed), Rf_nrows(x), &rows);
  SEXP result = ffi_new_array(rows, Rf_ncols(x));
  fg_pieces_times(t, Rf_ncols(x), values, Rf_nrows(x), REAL(result), rows);
  return result;
}

/* x op(blocks). */
static SEXP ffi_times_pieces(SEXP x, SEXP blocks, SEXP transposed, SEXP symmetric) {
  const double *values = read_matrix(x);
  int columns = 0;
  const fg_pieces t = read_pieces(blocks, !Rf_asLogical(transposed), Rf_ncols(x), &columns);
  ffi_require(!Rf_asLogical(symmetric) || columns == Rf_nrows(x), "The product is not square.");
  SEXP result = ffi_new_array(Rf_nrows(x), columns);
  fg_times_pieces(Rf_nrows(x), values, t, Rf_asLogical(symmetric), REAL(result));
  return result;
}

/* a'b, which is known to be symmetric. */
static SEXP ffi_symmetric_cross(SEXP a, SEXP b) {
  const double *left = read_matrix(a);
  const double *right = read_matrix(b);
  const int k = Rf_nrows(a);
  const int n = Rf_ncols(a);
  ffi_require(Rf_nrows(b) == k && Rf_ncols(b) == n, "The matrices do not conform.");
  SEXP result = ffi_new_array(n, n);
  fg_gemm_lower("TN", n, k, left, k, right, k, REAL(result), n);
  fg_mirror(n, REAL(result), 0);
  return result;
}

/* b R^-1, where the square matrix a is QR. */
static SEXP ffi_divide_by_triangle(SEXP b, SEXP a) {
  const double *values = read_matrix(b);
  const size_t n = Rf_ncols(b);
  const double *square = ffi_doubles(a, (R_xlen_t)(n * n));
  double *triangle = (double *)R_alloc(n * (n + FG_QR_WORK) + 1, sizeof(double));
  SEXP result = ffi_new_array(Rf_nrows(b), (int)n);
  memcpy(triangle, square, sizeof(double) * n * n);
  memcpy(REAL(result), values, sizeof(double) * XLENGTH(b));
  fg_qr((int)n, (int)n, triangle, (int)n, triangle + n * n);
  fg_divide_by_upper((int)n, triangle, Rf_nrows(b), REAL(result));
  return result;
}

const R_CallMethodDef ffi_algebra_entries[] = {FFI_ENTRY(ffi_pieces_times, 3),
                                               FFI_ENTRY(ffi_times_pieces, 4),
                                               FFI_ENTRY(ffi_symmetric_cross, 2),
                                               FFI_ENTRY(ffi_divide_by_triangle, 2),
                                               {0}};
