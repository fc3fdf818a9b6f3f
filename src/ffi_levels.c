/* The algebra on levels that R needs for a fit's covariance. Blocks are arrays of k by k by levels,
   and a matrix with levels is laid out as fg_design says. */
#include <limits.h>
#include <string.h>

#include "core/dense.h"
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

static R_xlen_t blocks_size(fg_level_shape shape) {
  return (R_xlen_t)shape.width * shape.width * shape.n_levels;
}

/* The data of a list of `count` arrays, all of one `length`. */
static const double **each_of(SEXP list, size_t count, R_xlen_t length) {
  ffi_require(TYPEOF(list) == VECSXP && count > 0 && (size_t)Rf_length(list) == count,
              "The loadings are malformed.");
  const double **data = (const double **)R_alloc(count, sizeof(double *));
  for (size_t a = 0; a < count; a++) data[a] = ffi_doubles(VECTOR_ELT(list, (R_xlen_t)a), length);
  return data;
}

/* A call that runs over strips. Between its two halves, it may take memory but not call R. */
typedef struct {
  ffi_call call;
  fg_strips strips;
  size_t n_totals;
} strips_call;

static fg_arena *begin_strips(strips_call *c, fg_level_shape shape, SEXP settings, int n_buffers,
                              size_t n_totals) {
  const fg_kernels *simd = ffi_simd(settings);
  const int threads = (int)ffi_number(settings, "threads");
  ffi_begin(&c->call, R_NilValue);
  c->n_totals = n_totals;
  c->strips = fg_strips_new(shape, simd, threads, n_buffers, n_totals, &c->call.arena);
  return &c->call.arena;
}

static void finish_strips(strips_call *c, fg_strip_work *work, const void *task, double *totals) {
  if (!c->call.arena.failed) fg_strips_run(&c->strips, work, task, c->n_totals, totals);
  ffi_end(&c->call, fg_arena_status(&c->call.arena));
}

/* The map whose transpose has the first `depth` columns of `from`, and a row for each of the shared
   columns of `to`. */
static fg_strip_map map_from(const double *from, size_t ld, int depth, fg_level_shape to,
                             fg_arena *arena) {
  const fg_strip_map map = fg_strip_map_new(depth, to, arena);
  if (map.values) fg_strip_map_set(&map, from, to.shared, ld);
  return map;
}

typedef struct {
  fg_level_shape shape;
  size_t count;
  const double *matrix;
  const double **left, **right; /* the latter is NULL if they are the same */
} gather_task;

static void gather_strip(const void *data, const fg_strip *strip, double *totals) {
  const gather_task *t = data;
  const size_t at = fg_strip_blocks(strip, t->shape);
  const size_t pitch = fg_shape_pitch(t->shape);
  for (size_t a = 0; a < t->count; a++)
    fg_strip_load(strip, t->shape, t->left[a] + at, t->matrix, fg_strip_buffer(strip, a));
  for (size_t b = 0; b < t->count; b++) {
    double *right = fg_strip_buffer(strip, t->right ? t->count : b);
    if (t->right) fg_strip_load(strip, t->shape, t->right[b] + at, t->matrix, right);
    for (size_t a = t->right ? 0 : b; a < t->count; a++) {
      strip->kernels->add_cross(right, fg_strip_buffer(strip, a), strip->count * t->shape.width,
                                (int)pitch, !t->right && a == b,
                                totals + (a + b * t->count) * pitch * pitch);
    }
  }
}

/* U'V, where U has the columns left[[a]] B for each a in turn, and B has the levels' rows of the
   shared columns. V is the same for `right`, or is U if that is NULL. */
static SEXP ffi_level_gather(SEXP matrix, SEXP left, SEXP right, SEXP settings) {
  const fg_level_shape shape = shape_of(matrix, settings);
  const size_t pitch = fg_shape_pitch(shape);
  const size_t d = shape.shared;
  const size_t count = Rf_length(left);
  const size_t n_totals = count * count * pitch * pitch;
  const gather_task t = {shape, count, ffi_doubles(matrix, -1),
                         each_of(left, count, blocks_size(shape)),
                         Rf_isNull(right) ? NULL : each_of(right, count, blocks_size(shape))};
  double *totals = (double *)R_alloc(n_totals, sizeof(double));
  strips_call call;
  begin_strips(&call, shape, settings, (int)count + 1, n_totals);
  finish_strips(&call, gather_strip, &t, totals);
  SEXP result = ffi_new_array((R_xlen_t)(count * d), (int)(count * d));
  for (size_t j = 0; j < count * d; j++) {
    for (size_t a = 0; a < count; a++) {
      memcpy(REAL(result) + (a + j * count) * d,
             totals + ((a + j / d * count) * pitch + j % d) * pitch, sizeof(double) * d);
    }
  }
  if (!t.right) fg_mirror(count * d, REAL(result), 0);
  return result;
}

typedef struct {
  fg_level_shape shape;
  size_t count;
  const double *matrix, *start;
  const double **left, **right;
  fg_strip_map *middles; /* the upper triangle of them, and without values where they are zero */
  double *out;
} spread_task;

static void spread_strip(const void *data, const fg_strip *strip, double *totals) {
  const spread_task *t = data;
  const int k = t->shape.width;
  const int pitch = fg_shape_pitch(t->shape);
  const size_t at = fg_strip_blocks(strip, t->shape);
  double *rows = fg_strip_buffer(strip, 0);
  double *product = fg_strip_buffer(strip, 1);
  double *blocks = fg_strip_buffer(strip, 2);
  (void)totals;
  memcpy(t->out + at, t->start + at, sizeof(double) * strip->count * k * k);
  fg_strip_load(strip, t->shape, NULL, t->matrix, rows);
  for (size_t b = 0; b < t->count; b++) {
    for (size_t a = 0; a <= b; a++) {
      const fg_strip_map *middle = &t->middles[a + b * t->count];
      if (!middle->values) continue;
      strip->kernels->times(rows, strip->count * k, pitch, middle, product);
      strip->kernels->block_dots(strip->count, k, rows, product, pitch, blocks);
      fg_blocks_add_sandwich(strip->count, k, t->left[a] + at, blocks, 0, t->right[b] + at, product,
                             t->out + at);
      if (a < b)
        fg_blocks_add_sandwich(strip->count, k, t->left[b] + at, blocks, 1, t->right[a] + at,
                               product, t->out + at);
    }
  }
}

static int is_zero(const double *a, size_t n, size_t ld) {
  for (size_t j = 0; j < n; j++) {
    for (size_t i = 0; i < n; i++) {
      if (a[i + j * ld] != 0) return 0;
    }
  }
  return 1;
}

/* The blocks `start`, plus those on the diagonal of the sum of left[[a]] B M_ab B' right[[b]]'.
   The M_ab make up the symmetric `middle`. */
static SEXP ffi_level_spread(SEXP matrix, SEXP parts, SEXP settings) {
  const fg_level_shape shape = shape_of(matrix, settings);
  const size_t d = shape.shared;
  const size_t count = Rf_length(ffi_field(parts, "left"));
  const size_t side = count * d;
  const double *middle = ffi_doubles(ffi_field(parts, "middle"), (R_xlen_t)(side * side));
  SEXP result = PROTECT(Rf_alloc3DArray(REALSXP, shape.width, shape.width, shape.n_levels));
  spread_task t = {.shape = shape,
                   .count = count,
                   .matrix = ffi_doubles(matrix, -1),
                   .start = ffi_doubles(ffi_field(parts, "start"), blocks_size(shape)),
                   .left = each_of(ffi_field(parts, "left"), count, blocks_size(shape)),
                   .right = each_of(ffi_field(parts, "right"), count, blocks_size(shape)),
                   .out = REAL(result)};
  strips_call call;
  fg_arena *arena = begin_strips(&call, shape, settings, 3, 0);
  t.middles = fg_take(arena, count * count, sizeof *t.middles);
  for (size_t b = 0; t.middles && b < count; b++) {
    for (size_t a = 0; a <= b; a++) {
      const double *own = middle + (a + b * side) * d;
      if (!is_zero(own, d, side))
        t.middles[a + b * count] = map_from(own, side, shape.shared, shape, arena);
    }
  }
  finish_strips(&call, spread_strip, &t, NULL);
  UNPROTECT(1);
  return result;
}

typedef struct {
  fg_level_shape shape;
  size_t count;
  const double *matrix, *blocks, *x;
  double *shared, *out;
} times_task;

static void times_strip(const void *data, const fg_strip *strip, double *totals) {
  const times_task *t = data;
  const size_t pitch = fg_shape_pitch(t->shape);
  const size_t p = fg_shape_column(t->shape, t->shape.n_levels);
  for (size_t j = 0; j < t->count; j++) {
    fg_strip_multiply(strip, t->shape, t->matrix, t->blocks, t->shared + j * pitch, t->x + j * p,
                      t->out + j * p, totals + j * pitch);
  }
}

/* G x, but for the share of G's corner. */
static SEXP ffi_level_times(SEXP matrix, SEXP blocks, SEXP x, SEXP settings) {
  const fg_level_shape shape = shape_of(matrix, settings);
  const size_t pitch = fg_shape_pitch(shape);
  const size_t p = Rf_ncols(matrix);
  const size_t count = Rf_ncols(x);
  SEXP result = PROTECT(ffi_new_array((R_xlen_t)p, (int)count));
  times_task t = {.shape = shape,
                  .count = count,
                  .matrix = ffi_doubles(matrix, -1),
                  .blocks = ffi_doubles(blocks, blocks_size(shape)),
                  .x = ffi_doubles(x, (R_xlen_t)(p * count)),
                  .out = REAL(result)};
  double *totals = (double *)R_alloc(pitch * count + 1, sizeof(double));
  strips_call call;
  fg_arena *arena = begin_strips(&call, shape, settings, 1, pitch * count);
  t.shared = map_from(t.x, p, (int)count, shape, arena).values;
  finish_strips(&call, times_strip, &t, totals);
  for (size_t j = 0; j < count; j++)
    memcpy(t.out + j * p, totals + j * pitch, sizeof(double) * shape.shared);
  UNPROTECT(1);
  return result;
}

typedef struct {
  fg_level_shape shape, raw;
  size_t count;
  const double *matrix, *own;
  const double **loadings;
  fg_strip_map *weights;
  double *out;
} form_task;

static void form_strip(const void *data, const fg_strip *strip, double *totals) {
  const form_task *t = data;
  const size_t k = t->raw.width;
  const size_t step = k * t->shape.width;
  const size_t count = strip->count * k;
  const int pitch = fg_shape_pitch(t->shape);
  const size_t raw_pitch = fg_shape_pitch(t->raw);
  const fg_packed_rows rows = fg_strip_rows(strip, t->shape, t->matrix);
  double *loaded = fg_strip_buffer(strip, 0);
  double *sum = fg_strip_buffer(strip, 1);
  double *product = fg_strip_buffer(strip, 2);
  (void)totals;
  for (size_t a = 0; a < t->count; a++) {
    const fg_level_blocks blocks = {t->loadings[a] + strip->first * step, (int)k, t->shape.width,
                                    strip->count, step};
    strip->kernels->load(&rows, &blocks, pitch, loaded);
    strip->kernels->times(loaded, (int)count, pitch, &t->weights[a], a == 0 ? sum : product);
    for (size_t i = 0; a > 0 && i < count * raw_pitch; i++) sum[i] += product[i];
  }
  fg_strip_put_blocks(strip, t->raw, t->own + fg_strip_blocks(strip, t->raw), sum);
  fg_strip_store(strip, t->raw, sum, t->out);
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
  const size_t count = Rf_length(loadings);
  const double *weights =
      ffi_doubles(ffi_field(parts, "weights"), (R_xlen_t)(q * count * shape.shared));
  const double *shared = ffi_doubles(corner, (R_xlen_t)(q * q));
  SEXP result = PROTECT(ffi_new_array(fg_shape_rows(raw), (int)fg_shape_column(raw, raw.n_levels)));
  form_task t = {.shape = shape,
                 .raw = raw,
                 .count = count,
                 .matrix = ffi_doubles(matrix, -1),
                 .own = ffi_doubles(own, blocks_size(raw)),
                 .loadings =
                     each_of(loadings, count, (R_xlen_t)raw.width * shape.width * shape.n_levels),
                 .out = REAL(result)};
  memset(t.out, 0, sizeof(double) * fg_shape_offset(raw, 0));
  for (size_t j = 0; j < q; j++)
    memcpy(t.out + j * fg_shape_rows(raw), shared + j * q, sizeof(double) * q);
  strips_call call;
  fg_arena *arena = begin_strips(&call, fg_shape_union(shape, raw), settings, 3, 0);
  t.weights = fg_take(arena, count, sizeof *t.weights);
  for (size_t a = 0; t.weights && a < count; a++)
    t.weights[a] = map_from(weights + a * q * shape.shared, q, shape.shared, raw, arena);
  finish_strips(&call, form_strip, &t, NULL);
  UNPROTECT(1);
  return result;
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

/* The rows `top`, and then `map` times each level's rows, which end `x`. Row i goes to places[i],
   unless that is NULL. */
static SEXP ffi_map_levels(SEXP x, SEXP top, SEXP map, SEXP n_levels, SEXP places) {
  const size_t count = Rf_asInteger(n_levels);
  const size_t rows = Rf_nrows(map);
  const size_t k = Rf_ncols(map);
  const size_t shared = Rf_nrows(top);
  const size_t from_rows = Rf_nrows(x);
  const size_t to_rows = shared + rows * count;
  const double *from = ffi_doubles(x, -1);
  const double *first = ffi_doubles(top, (R_xlen_t)shared * Rf_ncols(x));
  const double *entries = ffi_doubles(map, -1);
  const int *at = Rf_isNull(places) ? NULL : ffi_ints(places, (R_xlen_t)to_rows);
  ffi_require(from_rows >= k * count, "The map does not match the levels.");
  if (at) ffi_require_range(at, (R_xlen_t)to_rows, 1, (int)to_rows);
  SEXP result = ffi_new_array((R_xlen_t)to_rows, Rf_ncols(x));
  for (size_t j = 0; j < (size_t)Rf_ncols(x); j++) {
    const double *own = from + (j + 1) * from_rows - k * count;
    double *to = REAL(result) + j * to_rows;
    size_t row = 0;
    for (; row < shared; row++) to[at ? (size_t)at[row] - 1 : row] = first[row + j * shared];
    for (size_t l = 0; l < count; l++, own += k) {
      for (size_t i = 0; i < rows; i++, row++) {
        double sum = 0;
        for (size_t a = 0; a < k; a++) sum += entries[i + a * rows] * own[a];
        to[at ? (size_t)at[row] - 1 : row] = sum;
      }
    }
  }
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

/* Each of the `prefixes` followed by the numbers from 1 to its count, at a third of the cost of
   paste0(). */
static SEXP ffi_numbered(SEXP prefixes, SEXP counts) {
  enum { MOST_DIGITS = 10 };
  ffi_require(TYPEOF(prefixes) == STRSXP, "Expected strings.");
  const int *sizes = ffi_ints(counts, XLENGTH(prefixes));
  ffi_require_range(sizes, XLENGTH(prefixes), 0, INT_MAX - 1);
  R_xlen_t total = 0;
  for (R_xlen_t i = 0; i < XLENGTH(prefixes); i++) total += sizes[i];
  SEXP result = PROTECT(Rf_allocVector(STRSXP, total));
  for (R_xlen_t i = 0, at = 0; i < XLENGTH(prefixes); i++) {
    SEXP prefix = STRING_ELT(prefixes, i);
    char *text = R_alloc(LENGTH(prefix) + MOST_DIGITS, 1);
    memcpy(text, CHAR(prefix), LENGTH(prefix));
    for (int number = 1; number <= sizes[i]; number++) {
      int length = LENGTH(prefix);
      for (int rest = number; rest > 0; rest /= 10) length++;
      for (int rest = number, j = length; rest > 0; rest /= 10) text[--j] = (char)('0' + rest % 10);
      SET_STRING_ELT(result, at++, Rf_mkCharLenCE(text, length, Rf_getCharCE(prefix)));
    }
  }
  UNPROTECT(1);
  return result;
}

const R_CallMethodDef ffi_levels_entries[] = {
    FFI_ENTRY(ffi_level_gather, 4), FFI_ENTRY(ffi_level_spread, 3), FFI_ENTRY(ffi_level_times, 4),
    FFI_ENTRY(ffi_level_form, 3),   FFI_ENTRY(ffi_times_blocks, 3), FFI_ENTRY(ffi_map_levels, 5),
    FFI_ENTRY(ffi_block_roots, 2),  FFI_ENTRY(ffi_numbered, 2),     {0}};
