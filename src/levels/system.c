/* G has a corner for the shared columns, the levels' rows B beside it, and a block D for each
   level. With E the inverse of D plus its penalty and K = E B, the Schur complement C is the
   penalised corner less B'K. With W its inverse and Z = [I; -K], the inverse of H is diag(0, E) + Z
   W Z'. */
#include "system.h"

#include <string.h>

#include "blocks.h"
#include "core/dense.h"
#include "cpu/threads.h"
#include "edf.h"
#include "strips.h"

enum { SPARE_BUFFERS = 4, BUFFERS_PER_PART = 2 };

/* A change of basis, x to T'x. */
typedef struct {
  fg_level_shape from, to;
  double *whole; /* T for the shared columns and one level, with rows of the pitch of `to` */
  double *level; /* one level's T' */
} change;

typedef struct {
  fg_system base;
  fg_model corner_model;
  fg_level_shape shape;
  size_t p, pitch;
  change to_working, to_raw;
  fg_strips strips;
  double *gram, *own;   /* `own` repeats each D, for speed */
  double *eliminated;   /* the levels' penalty in the next two; NaN after a load */
  double *inverses;     /* E */
  double *schur;        /* B'K, pitch by pitch, and then the levels' log determinant */
  double *factor;       /* of C */
  double *reduced;      /* the factor whose determinant counts: `factor`, except under ML */
  double *inverse;      /* W */
  double *wide_inverse; /* pitch by pitch */
  int *penalised;
  int *touches; /* whether each part of a trace has entries for the levels */
  int inverted;
  fg_edf_work edf;
  double *totals, *vectors, *products, *square, *scratch;
} level_system;

static const double *strip_blocks(const level_system *s, const double *blocks,
                                  const fg_strip *strip) {
  return blocks + strip->first * s->shape.width * s->shape.width;
}

static void change_corner(const level_system *s, const change *by, const double *from, int from_ld,
                          double *to, int to_ld) {
  const int m = by->from.shared;
  const int n = by->to.shared;
  const int pitch = fg_shape_pitch(by->to);
  fg_gemm("NN", n, m, m, 1, by->whole, pitch, from, from_ld, 0, s->scratch, n);
  fg_gemm("NT", n, n, m, 1, s->scratch, n, by->whole, pitch, 0, to, to_ld);
}

/* In place. */
static void change_strip(const change *by, const fg_strip *strip, double *rows, double *spare) {
  const int pitch = fg_shape_pitch(by->from);
  const fg_level_blocks map = {by->level, by->to.width, by->from.width, strip->count, 0};
  strip->kernels->combine(&map, rows, pitch, spare);
  strip->kernels->times(spare, strip->count * by->to.width, pitch, fg_shape_rows(by->from),
                        by->whole, fg_shape_pitch(by->to), rows);
}

static void store_strip(fg_level_shape shape, const fg_strip *strip, const double *rows,
                        double *matrix) {
  const size_t length = fg_shape_rows(shape);
  matrix += fg_shape_offset(shape, strip->first);
  for (size_t r = 0; r < (size_t)strip->count * shape.width; r++)
    memcpy(matrix + r * length, rows + r * fg_shape_pitch(shape), sizeof(double) * length);
}

static void own_blocks(const level_system *s, const fg_strip *strip, const double *rows,
                       double *blocks) {
  const size_t k = s->shape.width;
  for (size_t a = 0; a < k; a++) {
    for (size_t r = 0; r < strip->count * k; r++)
      blocks[r * k + a] = rows[r * s->pitch + s->shape.shared + a];
  }
}

static void add_penalty(const level_system *s, const fg_strip *strip, const double *penalty,
                        double *blocks) {
  const size_t k = s->shape.width;
  penalty += fg_shape_column(s->shape, strip->first);
  for (size_t a = 0; a < k; a++) {
    for (size_t r = a; r < strip->count * k; r += k) blocks[r * k + a] += penalty[r];
  }
}

static void add_corner_penalty(const level_system *s, const fg_penalty *penalty, double *corner) {
  fg_penalty own = *penalty;
  own.model = &s->corner_model;
  fg_penalty_add_to(&own, corner);
}

typedef struct {
  const level_system *system;
  const double *in;
  double *out;
  int count;
  const fg_penalty *parts;
} task;

static void load_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const level_system *s = t->system;
  double *rows = fg_strip_buffer(strip, 0);
  (void)totals;
  fg_strip_load(strip, s->to_working.from, t->in, rows);
  change_strip(&s->to_working, strip, rows, fg_strip_buffer(strip, 1));
  store_strip(s->shape, strip, rows, s->gram);
  own_blocks(s, strip, rows, (double *)strip_blocks(s, s->own, strip));
}

static void load(fg_system *system, const double *raw_gram) {
  level_system *s = (level_system *)system;
  change_corner(s, &s->to_working, raw_gram, fg_shape_rows(s->to_working.from), s->gram,
                fg_shape_rows(s->shape));
  fg_strips_run(&s->strips, load_strip, &(task){.system = s, .in = raw_gram}, 0, NULL);
  s->eliminated[0] = NAN;
}

static const double *gram(const fg_system *system) { return ((const level_system *)system)->gram; }

static void diagonal(const fg_system *system, double *out) {
  const level_system *s = (const level_system *)system;
  const size_t d = s->shape.shared;
  const size_t rows = fg_shape_rows(s->shape);
  for (size_t i = 0; i < s->p; i++)
    out[i] = s->gram[i * rows + (i < d ? i : d + (i - d) % s->shape.width)];
}

/* Adds B'u to `sum` and sets `out` to B v, leaving out either if it is NULL. */
static void meet_vectors(const level_system *s, const fg_strip *strip, const double *u, double *sum,
                         const double *v, double *out) {
  const double *rows = s->gram + fg_shape_offset(s->shape, strip->first);
  const int count = strip->count * s->shape.width;
  const size_t ld = fg_shape_rows(s->shape);
  if (sum) strip->kernels->add_rows(rows, count, ld, u, (int)s->pitch, sum);
  if (out) strip->kernels->times_vector(rows, count, ld, v, (int)s->pitch, out);
}

static void blocks_times(const level_system *s, const fg_strip *strip, const double *blocks,
                         const double *v, double *out) {
  fg_blocks_times(strip->count, 1, s->shape.width, v, strip_blocks(s, blocks, strip), out);
}

static void multiply_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const level_system *s = t->system;
  const size_t at = fg_shape_column(s->shape, strip->first);
  double *across = fg_strip_buffer(strip, 0);
  meet_vectors(s, strip, t->in + at, totals, s->vectors, across);
  blocks_times(s, strip, s->own, t->in + at, t->out + at);
  for (int r = 0; r < strip->count * s->shape.width; r++) t->out[at + r] += across[r];
}

static void multiply(const fg_system *system, const double *v, double *out) {
  const level_system *s = (const level_system *)system;
  const int d = s->shape.shared;
  memcpy(s->vectors, v, sizeof(double) * d);
  fg_strips_run(&s->strips, multiply_strip, &(task){.system = s, .in = v, .out = out}, s->pitch,
                s->totals);
  memcpy(out, s->totals, sizeof(double) * d);
  fg_gemm("NN", d, 1, d, 1, s->gram, fg_shape_rows(s->shape), v, d, 1, out, d);
}

/* B'K is formed from the blocks' triangular roots, which loses half the digits that E would. */
static void eliminate_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const level_system *s = t->system;
  const size_t k = s->shape.width;
  double *roots = fg_strip_buffer(strip, 0);
  double *rows = fg_strip_buffer(strip, 1);
  double *whitened = fg_strip_buffer(strip, 2);
  memcpy(roots, strip_blocks(s, s->own, strip), sizeof(double) * strip->count * k * k);
  add_penalty(s, strip, t->in, roots);
  totals[s->pitch * s->pitch] += fg_blocks_root(strip->count, k, 0, roots);
  fg_blocks_cross(strip->count, k, roots, roots, (double *)strip_blocks(s, s->inverses, strip));
  fg_strip_load(strip, s->shape, s->gram, rows);
  fg_strip_combine(strip, s->shape, roots, rows, whitened);
  strip->kernels->add_cross(whitened, whitened, strip->count * (int)k, (int)s->pitch, 1, totals);
}

static int factor(fg_system *system, const fg_penalty *penalty) {
  level_system *s = (level_system *)system;
  const size_t d = s->shape.shared;
  const size_t bytes = sizeof(double) * (s->p - d);
  s->inverted = 0;
  s->edf.total = penalty;
  if (memcmp(s->eliminated, penalty->diagonal + d, bytes) != 0) {
    memcpy(s->eliminated, penalty->diagonal + d, bytes);
    fg_strips_run(&s->strips, eliminate_strip, &(task){.system = s, .in = penalty->diagonal},
                  s->pitch * s->pitch + 1, s->schur);
  }
  if (isnan(s->schur[s->pitch * s->pitch])) return 0;
  for (size_t j = 0; j < d; j++) {
    s->penalised[j] = penalty->diagonal[j] > 0;
    for (size_t i = j; i < d; i++)
      s->factor[i + j * d] = s->gram[i + j * fg_shape_rows(s->shape)] - s->schur[i + j * s->pitch];
  }
  add_corner_penalty(s, penalty, s->factor);
  return fg_factor_for_method((int)d, s->penalised, s->factor, s->reduced);
}

static double log_det(const fg_system *system) {
  const level_system *s = (const level_system *)system;
  return s->schur[s->pitch * s->pitch] + fg_factor_log_det(s->shape.shared, s->reduced);
}

static void forward_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const level_system *s = t->system;
  double *solved = fg_strip_buffer(strip, 0);
  for (size_t j = 0; j < (size_t)t->count; j++) {
    blocks_times(s, strip, s->inverses, t->out + j * s->p + fg_shape_column(s->shape, strip->first),
                 solved);
    meet_vectors(s, strip, solved, totals + j * s->pitch, NULL, NULL);
  }
}

static void backward_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const level_system *s = t->system;
  double *rest = fg_strip_buffer(strip, 0);
  (void)totals;
  for (size_t j = 0; j < (size_t)t->count; j++) {
    double *own = t->out + j * s->p + fg_shape_column(s->shape, strip->first);
    meet_vectors(s, strip, NULL, NULL, s->vectors + j * s->pitch, rest);
    for (int r = 0; r < strip->count * s->shape.width; r++) rest[r] = own[r] - rest[r];
    blocks_times(s, strip, s->inverses, rest, own);
  }
}

static void solve(const fg_system *system, int count, double *vectors) {
  const level_system *s = (const level_system *)system;
  const size_t d = s->shape.shared;
  const task t = {.system = s, .out = vectors, .count = count};
  fg_strips_run(&s->strips, forward_strip, &t, count * s->pitch, s->totals);
  for (size_t j = 0; d > 0 && j < (size_t)count; j++) {
    double *shared = vectors + j * s->p;
    for (size_t i = 0; i < d; i++) shared[i] -= s->totals[i + j * s->pitch];
    fg_cholesky_solve((int)d, s->factor, 1, shared);
    memcpy(s->vectors + j * s->pitch, shared, sizeof(double) * d);
  }
  fg_strips_run(&s->strips, backward_strip, &t, 0, NULL);
}

static void invert(level_system *s) {
  const size_t d = s->shape.shared;
  if (s->inverted) return;
  fg_invert_for_method((int)d, s->reduced != s->factor ? s->penalised : NULL, s->reduced,
                       s->inverse);
  for (size_t j = 0; j < d; j++)
    memcpy(s->wide_inverse + j * s->pitch, s->inverse + j * d, sizeof(double) * d);
  s->inverted = 1;
}

/* A strip of K. */
static const double *load_loadings(const level_system *s, const fg_strip *strip, double *spare,
                                   double *out) {
  fg_strip_load(strip, s->shape, s->gram, spare);
  fg_strip_combine(strip, s->shape, strip_blocks(s, s->inverses, strip), spare, out);
  return out;
}

static void times_inverse(const level_system *s, const fg_strip *strip, const double *rows,
                          double *out) {
  const int pitch = (int)s->pitch;
  strip->kernels->times(rows, strip->count * s->shape.width, pitch, s->shape.shared,
                        s->wide_inverse, pitch, out);
}

/* Part j has rows B_j and blocks D_j. With Y_j = D_j K - B_j, Z' times it times Z is its corner
   plus the symmetric part of K'(Y_j - B_j). The totals are those matrices, then the traces that
   involve E: tr(E D_j), and tr(E D_j E D_k) + 2 tr(E Y_j W Y_k'). */
static void trace_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const level_system *s = t->system;
  const size_t k = s->shape.width;
  const size_t m = t->count;
  const size_t entries = strip->count * k * s->pitch;
  const double *inverses = strip_blocks(s, s->inverses, strip);
  double *rows = fg_strip_buffer(strip, 0);
  double *spare = fg_strip_buffer(strip, 1);
  double *blocks = fg_strip_buffer(strip, 2);
  const double *loadings = load_loadings(s, strip, spare, fg_strip_buffer(strip, 3));
  double *single = totals + m * s->pitch * s->pitch;
  for (size_t j = 0; j < m; j++) {
    double *y = fg_strip_buffer(strip, SPARE_BUFFERS + BUFFERS_PER_PART * j);
    double *ratios = y + strip->buffer_size;
    if (!s->touches[j]) continue;
    memset(blocks, 0, sizeof(double) * strip->count * k * k);
    if (t->in) {
      const fg_level_shape raw = s->to_working.from;
      fg_strip_load(strip, raw, t->in + j * fg_shape_offset(raw, raw.n_levels), rows);
      change_strip(&s->to_working, strip, rows, spare);
      own_blocks(s, strip, rows, blocks);
    }
    add_penalty(s, strip, t->parts[j].diagonal, blocks);
    fg_strip_combine(strip, s->shape, blocks, loadings, y);
    for (size_t i = 0; t->in && i < entries; i++) {
      y[i] -= rows[i];
      rows[i] = y[i] - rows[i];
    }
    strip->kernels->add_cross(loadings, t->in ? rows : y, strip->count * (int)k, (int)s->pitch, 0,
                              totals + j * s->pitch * s->pitch);
    times_inverse(s, strip, y, spare);
    fg_strip_combine(strip, s->shape, inverses, spare, rows);
    fg_blocks_times(strip->count, k, k, inverses, blocks, ratios);
    single[j] += fg_blocks_trace(strip->count, k, inverses, blocks);
    for (size_t i = 0; i <= j; i++) {
      const double *other = fg_strip_buffer(strip, SPARE_BUFFERS + BUFFERS_PER_PART * i);
      if (!s->touches[i]) continue;
      single[m + i + j * m] += 2 * strip->kernels->dot(entries, rows, other) +
                               fg_blocks_trace(strip->count, k, ratios, other + strip->buffer_size);
    }
  }
}

static size_t trace_totals(size_t pitch, size_t count) {
  return count * (pitch * pitch + 1 + count);
}

static void traces(fg_system *system, int count, const fg_penalty *parts, double *raw_grams,
                   double *single, double *pairs) {
  level_system *s = (level_system *)system;
  const fg_level_shape raw = s->to_working.from;
  const size_t d = s->shape.shared;
  const size_t m = count;
  const int n = (int)d;
  invert(s);
  for (size_t j = 0; j < m; j++) {
    s->touches[j] = raw_grams || parts[j].extent > n;
  }
  fg_strips_run(&s->strips, trace_strip,
                &(task){.system = s, .in = raw_grams, .count = count, .parts = parts},
                trace_totals(s->pitch, m), s->totals);
  const double *of_levels = s->totals + m * s->pitch * s->pitch;
  for (size_t j = 0; j < m; j++) {
    const double *cross = s->totals + j * s->pitch * s->pitch;
    double *product = s->products + j * d * d;
    memset(s->square, 0, sizeof(double) * d * d);
    if (raw_grams)
      change_corner(s, &s->to_working, raw_grams + j * fg_shape_offset(raw, raw.n_levels),
                    fg_shape_rows(raw), s->square, n);
    add_corner_penalty(s, &parts[j], s->square);
    for (size_t a = 0; a < d; a++) {
      for (size_t b = 0; b < d; b++)
        s->square[b + a * d] += (cross[b + a * s->pitch] + cross[a + b * s->pitch]) / 2;
    }
    fg_gemm("NN", n, n, n, 1, s->inverse, n, s->square, n, 0, product, n);
    single[j] = of_levels[j] + fg_trace(d, product);
    for (size_t i = 0; i <= j; i++) {
      pairs[i + j * m] = pairs[j + i * m] =
          of_levels[m + i + j * m] + fg_trace_of_product(d, product, s->products + i * d * d);
    }
  }
}

/* The inverse has -K W in the levels' rows, and the blocks E + K W K'. */
static void form_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const level_system *s = t->system;
  const size_t k = s->shape.width;
  const double *inverses = strip_blocks(s, s->inverses, strip);
  double *rows = fg_strip_buffer(strip, 0);
  double *spare = fg_strip_buffer(strip, 1);
  const double *loadings = load_loadings(s, strip, spare, fg_strip_buffer(strip, 2));
  (void)totals;
  times_inverse(s, strip, loadings, rows);
  strip->kernels->block_dots(strip->count, (int)k, rows, loadings, (int)s->pitch, spare);
  for (size_t r = 0; r < strip->count * k; r++) {
    double *row = rows + r * s->pitch;
    FG_OMP(simd)
    for (int j = 0; j < s->shape.shared; j++) row[j] = -row[j];
    for (size_t a = 0; a < k; a++)
      row[s->shape.shared + a] = inverses[r * k + a] + spare[r * k + a];
  }
  change_strip(&s->to_raw, strip, rows, spare);
  store_strip(s->to_raw.to, strip, rows, t->out);
}

static void raw_inverse(fg_system *system, double *raw) {
  level_system *s = (level_system *)system;
  invert(s);
  change_corner(s, &s->to_raw, s->inverse, s->shape.shared, raw, fg_shape_rows(s->to_raw.to));
  fg_strips_run(&s->strips, form_strip, &(task){.system = s, .out = raw}, 0, NULL);
}

static void raw_form(fg_system *system, double *raw) {
  level_system *s = (level_system *)system;
  if (s->corner_model.method == FG_GCV) {
    fg_edf_form(system, &s->edf, raw_inverse, raw);
  } else {
    raw_inverse(system, raw);
  }
}

static double edf(fg_system *system) { return fg_edf(system, &((level_system *)system)->edf); }

static void edf_traces(fg_system *system, int count, const fg_penalty *parts, double *single,
                       double *pairs) {
  fg_edf_traces(system, &((level_system *)system)->edf, count, parts, single, pairs);
}

static change new_change(fg_level_shape from, fg_level_shape to, fg_arena *arena) {
  return (change){from, to, fg_doubles(arena, (size_t)fg_shape_rows(from) * fg_shape_pitch(to)),
                  fg_doubles(arena, (size_t)from.width * to.width)};
}

static void fill_changes(const level_system *s, const fg_model *model) {
  const size_t raw_pitch = fg_shape_pitch(s->to_raw.to);
  for (int n = 0; n < model->n_pieces; n++) {
    const fg_piece *piece = &model->pieces[n];
    for (size_t j = 0; j < (size_t)piece->count; j++) {
      for (size_t i = 0; i < (size_t)piece->raw_count; i++) {
        const double value = piece->matrix[i + j * piece->raw_count];
        s->to_working.whole[(piece->raw_first + i) * s->pitch + piece->first + j] = value;
        s->to_raw.whole[(piece->first + j) * raw_pitch + piece->raw_first + i] = value;
        if (n + 1 < model->n_pieces) continue;
        s->to_working.level[j + i * piece->count] = s->to_raw.level[i + j * piece->raw_count] =
            value;
      }
    }
  }
}

fg_system *fg_level_system_new(const fg_model *model, fg_arena *arena) {
  static const fg_system_table table = {.load = load,
                                        .gram = gram,
                                        .diagonal = diagonal,
                                        .multiply = multiply,
                                        .factor = factor,
                                        .solve = solve,
                                        .log_det = log_det,
                                        .traces = traces,
                                        .edf = edf,
                                        .edf_traces = edf_traces,
                                        .raw_form = raw_form};
  const fg_level_options *options = model->system_options;
  const fg_piece *last = &model->pieces[model->n_pieces - 1];
  const int n_levels = model->design->n_levels;
  const fg_level_shape shape = {last->first, last->count, n_levels};
  const fg_level_shape raw = {last->raw_first, last->raw_count, n_levels};
  const size_t d = shape.shared;
  const size_t pitch = fg_shape_pitch(shape);
  const size_t m = model->n_outer + 1;
  const size_t own = model->p - d;
  level_system *s = fg_take(arena, 1, sizeof *s);
  if (!s) return NULL;
  *s = (level_system){.base = {&table},
                      .corner_model = *model,
                      .shape = shape,
                      .p = model->p,
                      .pitch = pitch,
                      .to_working = new_change(raw, shape, arena),
                      .to_raw = new_change(shape, raw, arena),
                      .strips = fg_strips_new(
                          fg_shape_union(raw, shape), options->simd, options->threads,
                          SPARE_BUFFERS + BUFFERS_PER_PART * (int)m, trace_totals(pitch, m), arena),
                      .gram = fg_doubles(arena, fg_shape_offset(shape, n_levels) + pitch),
                      .own = fg_doubles(arena, own * shape.width),
                      .eliminated = fg_doubles(arena, own),
                      .inverses = fg_doubles(arena, own * shape.width),
                      .schur = fg_doubles(arena, pitch * pitch + 1),
                      .factor = fg_doubles(arena, d * d),
                      .inverse = fg_doubles(arena, d * d),
                      .wide_inverse = fg_doubles(arena, pitch * pitch),
                      .penalised = fg_take(arena, d, sizeof(int)),
                      .touches = fg_take(arena, m, sizeof(int)),
                      .totals = fg_doubles(arena, trace_totals(pitch, m)),
                      .vectors = fg_doubles(arena, pitch * m),
                      .products = fg_doubles(arena, d * d * m),
                      .square = fg_doubles(arena, d * d),
                      .scratch = fg_doubles(arena, d * raw.shared)};
  s->corner_model.p = (int)d;
  s->reduced = model->method == FG_ML ? fg_doubles(arena, d * d) : s->factor;
  if (model->method == FG_GCV) s->edf = fg_edf_work_new(model, arena);
  if (!arena->failed) fill_changes(s, model);
  return &s->base;
}
