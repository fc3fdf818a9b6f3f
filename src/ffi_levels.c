/* The algebra on levels that R needs for a fit's covariance. Blocks are arrays of k by k by levels,
   and a matrix with levels is laid out as fg_design says. */
#include <string.h>

#include "ffi.h"
#include "levels/blocks.h"
#include "levels/strips.h"

static fg_level_shape shape_of(SEXP matrix, SEXP settings) {
  const int width = (int)ffi_number(settings, "width");
  const int shared = Rf_nrows(matrix) - width;
  ffi_require(width > 0 && shared >= 0 && (Rf_ncols(matrix) - shared) % width == 0,
              "A matrix with levels is malformed.");
  return (fg_level_shape){shared, width, (Rf_ncols(matrix) - shared) / width};
}

static const double *blocks_of(SEXP blocks, fg_level_shape shape) {
  return ffi_doubles(blocks, (R_xlen_t)shape.width * shape.width * shape.n_levels);
}

typedef struct {
  fg_level_shape shape;
  const double *matrix, *left, *right;
  double *out;
} task;

static void run_strips(fg_level_shape shape, SEXP settings, fg_strip_work *work, const void *t,
                       size_t n_totals, double *totals) {
  const fg_kernels *simd = fg_supported_kernels((int)ffi_number(settings, "simd") - 1);
  const int threads = (int)ffi_number(settings, "threads");
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  const fg_strips strips = fg_strips_new(shape, simd, threads, 3, n_totals, &call.arena);
  if (!call.arena.failed) fg_strips_run(&strips, work, t, n_totals, totals);
  ffi_end(&call, fg_arena_status(&call.arena));
}

static void gather_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const size_t at = strip->first * t->shape.width * t->shape.width;
  double *rows = fg_strip_buffer(strip, 0);
  double *left = fg_strip_buffer(strip, 1);
  double *right = fg_strip_buffer(strip, 2);
  fg_strip_load(strip, t->shape, t->matrix, rows);
  fg_strip_combine(strip, t->shape, t->left + at, rows, left);
  fg_strip_combine(strip, t->shape, t->right + at, rows, right);
  strip->kernels->add_cross(right, left, strip->count * t->shape.width, fg_shape_pitch(t->shape), 0,
                            totals);
}

/* (left B)'(right B), where B has the levels' rows of the shared columns. */
static SEXP ffi_level_gather(SEXP matrix, SEXP left, SEXP right, SEXP settings) {
  const fg_level_shape shape = shape_of(matrix, settings);
  const size_t pitch = fg_shape_pitch(shape);
  const size_t d = shape.shared;
  const task t = {shape, ffi_doubles(matrix, -1), blocks_of(left, shape), blocks_of(right, shape),
                  NULL};
  double *totals = (double *)R_alloc(pitch * pitch, sizeof(double));
  run_strips(shape, settings, gather_strip, &t, pitch * pitch, totals);
  SEXP result = Rf_allocMatrix(REALSXP, shape.shared, shape.shared);
  for (size_t j = 0; j < d; j++)
    memcpy(REAL(result) + j * d, totals + j * pitch, sizeof(double) * d);
  return result;
}

static void spread_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const int k = t->shape.width;
  const int pitch = fg_shape_pitch(t->shape);
  double *rows = fg_strip_buffer(strip, 0);
  double *product = fg_strip_buffer(strip, 1);
  (void)totals;
  fg_strip_load(strip, t->shape, t->matrix, rows);
  strip->kernels->times(rows, strip->count * k, pitch, t->shape.shared, t->right, pitch, product);
  strip->kernels->block_dots(strip->count, k, rows, product, pitch, t->out + strip->first * k * k);
}

/* The blocks on the diagonal of B middle B'. */
static SEXP ffi_level_spread(SEXP matrix, SEXP middle, SEXP settings) {
  const fg_level_shape shape = shape_of(matrix, settings);
  const size_t pitch = fg_shape_pitch(shape);
  const size_t d = shape.shared;
  const double *values = ffi_doubles(middle, (R_xlen_t)(d * d));
  double *wide = (double *)S_alloc((long)(pitch * pitch), sizeof(double));
  for (size_t j = 0; j < d; j++) memcpy(wide + j * pitch, values + j * d, sizeof(double) * d);
  SEXP result = PROTECT(Rf_alloc3DArray(REALSXP, shape.width, shape.width, shape.n_levels));
  const task t = {shape, ffi_doubles(matrix, -1), NULL, wide, REAL(result)};
  run_strips(shape, settings, spread_strip, &t, 0, NULL);
  UNPROTECT(1);
  return result;
}

typedef struct {
  fg_level_shape shape, raw;
  int count;
  const double *matrix, *own;
  const double **loadings;
  double *weights, *out;
} form_task;

static void form_strip(const void *data, const fg_strip *strip, double *totals) {
  const form_task *t = data;
  const size_t k = t->raw.width;
  const size_t q = t->raw.shared;
  const size_t step = k * t->shape.width;
  const size_t count = strip->count * k;
  const int pitch = fg_shape_pitch(t->shape);
  const size_t raw_pitch = fg_shape_pitch(t->raw);
  double *rows = fg_strip_buffer(strip, 0);
  double *loaded = fg_strip_buffer(strip, 1);
  double *product = fg_strip_buffer(strip, 2);
  (void)totals;
  fg_strip_load(strip, t->shape, t->matrix, rows);
  for (int a = 0; a < t->count; a++) {
    const fg_level_blocks blocks = {t->loadings[a] + strip->first * step, (int)k, t->shape.width,
                                    strip->count, step};
    strip->kernels->combine(&blocks, rows, pitch, loaded);
    strip->kernels->times(loaded, (int)count, pitch, t->shape.shared,
                          t->weights + a * raw_pitch * t->shape.shared, (int)raw_pitch, product);
    double *out = t->out + fg_shape_offset(t->raw, strip->first);
    for (size_t r = 0; r < count; r++, out += q + k) {
      for (size_t j = 0; a > 0 && j < q; j++) product[r * raw_pitch + j] += out[j];
      memcpy(out, product + r * raw_pitch, sizeof(double) * q);
      for (size_t j = 0; j < k; j++) out[q + j] = t->own[(strip->first * k + r) * k + j];
    }
  }
}

/* The matrix with levels that has `corner`, the blocks `own`, and for the levels' rows the sum over
   a of loadings[[a]] B w_a'. The w_a stand side by side in `weights`. */
static SEXP ffi_level_form(SEXP matrix, SEXP parts, SEXP settings) {
  SEXP loadings = ffi_field(parts, "loadings");
  SEXP own = ffi_field(parts, "own");
  SEXP corner = ffi_field(parts, "corner");
  const fg_level_shape shape = shape_of(matrix, settings);
  const fg_level_shape raw = {Rf_nrows(corner), Rf_nrows(own), shape.n_levels};
  const size_t q = raw.shared;
  const size_t depth = (size_t)Rf_length(loadings) * shape.shared;
  const double *weights = ffi_doubles(ffi_field(parts, "weights"), (R_xlen_t)(q * depth));
  form_task t = {.shape = shape,
                 .raw = raw,
                 .count = Rf_length(loadings),
                 .matrix = ffi_doubles(matrix, -1),
                 .own = blocks_of(own, raw),
                 .loadings = (const double **)R_alloc(Rf_length(loadings) + 1, sizeof(double *)),
                 .weights =
                     (double *)S_alloc((long)(depth + 1) * fg_shape_pitch(raw), sizeof(double))};
  for (int a = 0; a < t.count; a++)
    t.loadings[a] =
        ffi_doubles(VECTOR_ELT(loadings, a), (R_xlen_t)raw.width * shape.width * shape.n_levels);
  for (size_t j = 0; j < depth; j++)
    memcpy(t.weights + j * fg_shape_pitch(raw), weights + j * q, sizeof(double) * q);

  SEXP result = PROTECT(Rf_allocVector(VECSXP, 1));
  t.out = ffi_new_doubles(result, 0, fg_shape_rows(raw), (int)fg_shape_column(raw, raw.n_levels));
  const double *shared = ffi_doubles(corner, (R_xlen_t)(q * q));
  memset(t.out, 0, sizeof(double) * fg_shape_offset(raw, 0));
  for (size_t j = 0; j < q; j++)
    memcpy(t.out + j * fg_shape_rows(raw), shared + j * q, sizeof(double) * q);
  run_strips(fg_shape_union(shape, raw), settings, form_strip, &t, 0, NULL);
  UNPROTECT(1);
  return VECTOR_ELT(result, 0);
}

/* Each level's columns of `x` times its block, or times the one block if `blocks` is a matrix. */
static SEXP ffi_times_blocks(SEXP x, SEXP blocks, SEXP n_levels) {
  const size_t count = Rf_asInteger(n_levels);
  const size_t k = Rf_nrows(blocks);
  const size_t columns = Rf_ncols(blocks);
  const size_t rows = Rf_nrows(x);
  const size_t step = Rf_isMatrix(blocks) ? 0 : k * columns;
  const double *left = ffi_doubles(x, (R_xlen_t)(rows * k * count));
  const double *right = ffi_doubles(blocks, (R_xlen_t)(step ? step * count : k * columns));
  SEXP result = Rf_isMatrix(x) ? Rf_allocMatrix(REALSXP, (int)rows, (int)(columns * count))
                               : Rf_alloc3DArray(REALSXP, (int)rows, (int)columns, (int)count);
  fg_advise_huge_pages(REAL(result), sizeof(double) * XLENGTH(result));
  fg_blocks_times_any(count, rows, k, columns, left, right, step, REAL(result));
  return result;
}

static SEXP ffi_block_roots(SEXP blocks, SEXP tolerance) {
  const size_t k = Rf_nrows(blocks);
  ffi_require(ffi_doubles(blocks, -1) && k > 0, "Expected square blocks.");
  SEXP result = PROTECT(Rf_duplicate(blocks));
  fg_blocks_root(XLENGTH(blocks) / (k * k), k, Rf_asReal(tolerance), REAL(result));
  UNPROTECT(1);
  return result;
}

const R_CallMethodDef ffi_levels_entries[] = {
    FFI_ENTRY(ffi_level_gather, 4), FFI_ENTRY(ffi_level_spread, 3), FFI_ENTRY(ffi_level_form, 3),
    FFI_ENTRY(ffi_times_blocks, 3), FFI_ENTRY(ffi_block_roots, 2),  {0}};
