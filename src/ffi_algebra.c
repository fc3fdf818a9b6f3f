/* The p by p algebra of R/algebra.R and R/block-diagonal.R. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "algebra/factor_spread.h"
#include "core/dense.h"
#include "core/pieces.h"
#include "ffi.h"

static const double *read_matrix(SEXP x) {
  ffi_require(Rf_isMatrix(x), "Expected a matrix.");
  return ffi_doubles(x, -1);
}

/* Sets the size of the whole matrix too. */
static fg_pieces list_pieces(SEXP blocks, int *rows, int *columns) {
  ffi_require(TYPEOF(blocks) == VECSXP, "Expected a list of blocks.");
  fg_piece *pieces = (fg_piece *)R_alloc(Rf_length(blocks) + 1, sizeof *pieces);
  *rows = *columns = 0;
  for (int i = 0; i < Rf_length(blocks); i++) {
    SEXP block = VECTOR_ELT(blocks, i);
    const double *values = read_matrix(block);
    pieces[i] = (fg_piece){*rows, Rf_nrows(block), *columns, Rf_ncols(block), values};
    *rows += pieces[i].raw_count;
    *columns += pieces[i].count;
  }
  return (fg_pieces){Rf_length(blocks), pieces, 0};
}

/* A list of blocks as t, which must have `columns` columns. Sets its `rows`. */
static fg_pieces read_pieces(SEXP blocks, int transposed, int columns, int *rows) {
  int found = 0;
  fg_pieces t = transposed ? list_pieces(blocks, &found, rows) : list_pieces(blocks, rows, &found);
  ffi_require(columns == found, "The blocks do not conform.");
  t.transposed = transposed;
  return t;
}

/* The indices that each of `sizes` covers when they are laid end to end. */
static SEXP ffi_spans(SEXP sizes) {
  const double *counts = REAL_RO(PROTECT(Rf_coerceVector(sizes, REALSXP)));
  SEXP result = PROTECT(Rf_allocVector(VECSXP, Rf_xlength(sizes)));
  double end = 0;
  for (R_xlen_t i = 0; i < XLENGTH(result); i++) {
    ffi_require(counts[i] >= 0, "A size is negative.");
    double *indices = ffi_new_doubles(result, (int)i, (R_xlen_t)counts[i], -1);
    for (R_xlen_t j = 0; j < (R_xlen_t)counts[i]; j++) indices[j] = ++end;
  }
  Rf_setAttrib(result, R_NamesSymbol, Rf_getAttrib(sizes, R_NamesSymbol));
  UNPROTECT(2);
  return result;
}

static SEXP ffi_as_dense(SEXP blocks) {
  int rows = 0;
  int columns = 0;
  const fg_pieces t = list_pieces(blocks, &rows, &columns);
  SEXP result = ffi_new_array(rows, columns);
  double *dense = memset(REAL(result), 0, sizeof(double) * rows * columns);
  for (const fg_piece *piece = t.pieces; piece < t.pieces + t.count; piece++) {
    double *corner = dense + piece->raw_first + (size_t)piece->first * rows;
    for (size_t j = 0; j < (size_t)piece->count; j++)
      memcpy(corner + j * rows, piece->matrix + j * piece->raw_count,
             sizeof(double) * piece->raw_count);
  }
  return result;
}

/* op(blocks) x, where a vector is one column. */
static SEXP ffi_pieces_times(SEXP blocks, SEXP x, SEXP transposed) {
  const double *values = ffi_doubles(x, -1);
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

static size_t square_size(SEXP x) {
  ffi_require(read_matrix(x) && Rf_nrows(x) == Rf_ncols(x), "Expected a square matrix.");
  return Rf_nrows(x);
}

/* Work space for an entry point that has made its result. Large arrays from R_alloc() would set off
   the collector. */
static double *begin_work(ffi_call *call, size_t doubles) {
  ffi_begin(call, R_NilValue);
  double *work = fg_take_dirty(&call->arena, doubles, sizeof(double));
  if (!work) ffi_end(call, FG_NO_MEMORY);
  return work;
}

static SEXP end_work(ffi_call *call, fg_status status, SEXP result) {
  ffi_end(call, status);
  UNPROTECT(1);
  return result;
}

/* b R^-1, where the square matrix a is QR. */
static SEXP ffi_divide_by_triangle(SEXP b, SEXP a) {
  const double *values = read_matrix(b);
  const size_t n = Rf_ncols(b);
  const double *square = ffi_doubles(a, (R_xlen_t)(n * n));
  const int rows = Rf_nrows(b);
  SEXP result = PROTECT(ffi_new_array(rows, (int)n));
  double *out = REAL(result);
  ffi_call call;
  double *triangle = begin_work(&call, n * (n + FG_QR_WORK));
  fg_copy_matrix(n, n, square, n, triangle);
  fg_copy_matrix(rows, n, values, rows, out);
  fg_qr((int)n, (int)n, triangle, (int)n, triangle + n * n);
  fg_divide_by_upper((int)n, triangle, rows, out);
  return end_work(&call, FG_OK, result);
}

/* The upper factor, or NULL. */
static SEXP ffi_cholesky(SEXP a) {
  const size_t n = square_size(a);
  SEXP result = ffi_new_array((R_xlen_t)n, (int)n);
  double *root = REAL(result);
  fg_copy_matrix(n, n, REAL_RO(a), n, root);
  if (!fg_cholesky((int)n, root) || !isfinite(fg_trace(n, root))) return R_NilValue;
  fg_mirror(n, root, 0);
  fg_clear_lower(n, root);
  return result;
}

static SEXP ffi_cholesky_inverse(SEXP root) {
  const size_t n = square_size(root);
  const double *upper = REAL_RO(root);
  SEXP result = PROTECT(ffi_new_array((R_xlen_t)n, (int)n));
  double *out = REAL(result);
  ffi_call call;
  double *lower = begin_work(&call, n * n);
  fg_transpose(n, n, upper, lower);
  fg_cholesky_invert((int)n, lower, out);
  return end_work(&call, FG_OK, result);
}

/* A square root, whose attribute "rank" counts the rows that are not zero. */
static SEXP ffi_gram_root(SEXP gram, SEXP tolerance) {
  const size_t n = square_size(gram);
  const double *values = REAL_RO(gram);
  const double least = Rf_asReal(tolerance);
  int *order = (int *)R_alloc(n + 1, sizeof(int));
  SEXP result = PROTECT(ffi_new_array((R_xlen_t)n, (int)n));
  double *root = REAL(result);
  ffi_call call;
  const size_t rank = fg_gram_root(n, values, least, root, begin_work(&call, n * (n + 2)), order);
  ffi_end(&call, FG_OK);
  for (size_t j = 0; j < n; j++) memset(root + rank + j * n, 0, sizeof(double) * (n - rank));
  Rf_setAttrib(result, Rf_install("rank"), PROTECT(Rf_ScalarInteger((int)rank)));
  UNPROTECT(2);
  return result;
}

/* Which columns are `kept`, and their `triangle`. */
static SEXP ffi_qr_in_order(SEXP x, SEXP tolerance) {
  const double *values = read_matrix(x);
  const size_t m = Rf_nrows(x);
  const size_t n = Rf_ncols(x);
  const double share = Rf_asReal(tolerance);
  double *a = (double *)R_alloc(n * (m + FG_QR_WORK + 1) + 1, sizeof(double));
  double *floors = a + m * n;
  fg_copy_matrix(m, n, values, m, a);
  for (size_t j = 0; j < n; j++) floors[j] = share * fg_norm((int)m, a + j * m);
  const int rank = fg_qr_in_order((int)m, (int)n, a, (int)m, floors + n, floors);
  const char *names[] = {"kept", "triangle", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  int *kept = LOGICAL(SET_VECTOR_ELT(result, 0, Rf_allocVector(LGLSXP, (R_xlen_t)n)));
  for (size_t j = 0; j < n; j++) kept[j] = floors[j] != -1;
  double *triangle = ffi_new_doubles(result, 1, rank, rank);
  fg_copy_matrix(rank, rank, a, m, triangle);
  fg_clear_lower(rank, triangle);
  UNPROTECT(1);
  return result;
}

/* `rates` has a column for each parameter, with a diagonal or a whole matrix. */
static SEXP ffi_factor_spread(SEXP whitening, SEXP rates, SEXP covariance) {
  const size_t p = square_size(whitening);
  const size_t count = square_size(covariance);
  const int dense = Rf_xlength(rates) > (R_xlen_t)(p * count);
  const fg_factor_rates in = {.p = (int)p,
                              .count = (int)count,
                              .whitening = REAL_RO(whitening),
                              .rates = ffi_doubles(rates, (R_xlen_t)((dense ? p * p : p) * count)),
                              .dense = dense,
                              .covariance = REAL_RO(covariance)};
  SEXP result = PROTECT(ffi_new_array(in.p, in.p));
  double *out = REAL(result);
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  return end_work(&call, fg_factor_spread(&in, &call.context, &call.arena, out), result);
}

static SEXP ffi_product_diagonal(SEXP a, SEXP b) {
  const double *left = read_matrix(a);
  const double *right = ffi_doubles(b, XLENGTH(a));
  SEXP result = ffi_new_array(Rf_nrows(a), -1);
  fg_product_diagonal(Rf_nrows(a), Rf_ncols(a), left, right, REAL(result));
  return result;
}

static SEXP ffi_transpose(SEXP x) {
  const double *values = read_matrix(x);
  SEXP result = ffi_new_array(Rf_ncols(x), Rf_nrows(x));
  fg_transpose(Rf_nrows(x), Rf_ncols(x), values, REAL(result));
  return result;
}

static SEXP ffi_kronecker(SEXP a, SEXP b) {
  const double *left = read_matrix(a);
  const double *right = read_matrix(b);
  const double rows = (double)Rf_nrows(a) * Rf_nrows(b);
  const double columns = (double)Rf_ncols(a) * Rf_ncols(b);
  ffi_require_memory(fmax(rows, columns) <= INT_MAX);
  SEXP result = ffi_new_array((R_xlen_t)rows, (int)columns);
  fg_kronecker(Rf_nrows(a), Rf_ncols(a), left, Rf_nrows(b), Rf_ncols(b), right, REAL(result));
  return result;
}

/* The sums of |a[i, j]| and of |a[i, j] - a[j, i]| over a triangle. R would copy the matrix twice
   to find them, which costs more than a whole solve. */
static SEXP ffi_asymmetry(SEXP matrix) {
  enum { TILE = 32 };
  const R_xlen_t n = Rf_nrows(matrix);
  const double *a = ffi_doubles(matrix, n * n);
  double size = 0;
  double gap = 0;
  for (R_xlen_t left = 0; left < n; left += TILE) {
    for (R_xlen_t i = left; i < n; i++) {
      for (R_xlen_t j = left; j < left + TILE && j <= i; j++) {
        size += fabs(a[i + j * n]);
        gap += fabs(a[i + j * n] - a[j + i * n]);
      }
    }
  }
  SEXP result = Rf_allocVector(REALSXP, 2);
  REAL(result)[0] = size;
  REAL(result)[1] = gap;
  return result;
}

static SEXP ffi_choose_products(SEXP choice) {
  return Rf_ScalarInteger(fg_choose_products(Rf_asInteger(choice)));
}

const R_CallMethodDef ffi_algebra_entries[] = {FFI_ENTRY(ffi_spans, 1),
                                               FFI_ENTRY(ffi_as_dense, 1),
                                               FFI_ENTRY(ffi_pieces_times, 3),
                                               FFI_ENTRY(ffi_times_pieces, 4),
                                               FFI_ENTRY(ffi_divide_by_triangle, 2),
                                               FFI_ENTRY(ffi_cholesky, 1),
                                               FFI_ENTRY(ffi_cholesky_inverse, 1),
                                               FFI_ENTRY(ffi_gram_root, 2),
                                               FFI_ENTRY(ffi_qr_in_order, 2),
                                               FFI_ENTRY(ffi_factor_spread, 3),
                                               FFI_ENTRY(ffi_product_diagonal, 2),
                                               FFI_ENTRY(ffi_transpose, 1),
                                               FFI_ENTRY(ffi_kronecker, 2),
                                               FFI_ENTRY(ffi_asymmetry, 1),
                                               FFI_ENTRY(ffi_choose_products, 1),
                                               {0}};
