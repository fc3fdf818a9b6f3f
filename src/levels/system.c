/* Loading, factorising and solving. state.h has the notation. */
#include "system.h"

#include <string.h>

#include "blocks.h"
#include "core/dense.h"
#include "cpu/threads.h"
#include "state.h"

static void load_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const level_system *s = t->system;
  double *rows = fg_strip_buffer(strip, 0);
  (void)totals;
  fg_change_load(&s->to_working, strip, t->in, fg_strip_buffer(strip, 1), rows);
  fg_strip_store(strip, s->shape, rows, s->gram);
  fg_strip_get_blocks(strip, s->shape, rows, s->own + fg_strip_blocks(strip, s->shape));
}

static void load(fg_system *system, const double *raw_gram) {
  level_system *s = (level_system *)system;
  fg_change_corner(&s->to_working, s->scratch, raw_gram, fg_shape_rows(s->to_working.from), s->gram,
                   fg_shape_rows(s->shape));
  fg_strips_run(&s->strips, load_strip, &(task){.system = s, .in = raw_gram}, 0, NULL);
  s->eliminated[0] = NAN;
}

static void add_to_corner(fg_system *system, int size, const double *matrix) {
  const level_system *s = (const level_system *)system;
  fg_add_corner(size, matrix, s->gram, fg_shape_rows(s->shape));
}

static const double *gram(const fg_system *system) { return ((const level_system *)system)->gram; }

static void diagonal(const fg_system *system, double *out) {
  const level_system *s = (const level_system *)system;
  const size_t d = s->shape.shared;
  const size_t rows = fg_shape_rows(s->shape);
  for (size_t i = 0; i < s->p; i++)
    out[i] = s->gram[i * rows + (i < d ? i : d + (i - d) % s->shape.width)];
}

static void multiply_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const level_system *s = t->system;
  fg_strip_multiply(strip, s->shape, s->gram, s->own, s->vectors, t->in, t->out, totals);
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
  double *whitened = fg_strip_buffer(strip, 1);
  const size_t at = fg_strip_blocks(strip, s->shape);
  memcpy(roots, s->own + at, sizeof(double) * strip->count * k * k);
  add_penalty(s, strip, t->in, roots);
  totals[s->pitch * s->pitch] += fg_blocks_root(strip->count, k, 0, roots);
  fg_blocks_cross(strip->count, k, roots, roots, s->inverses + at);
  fg_strip_load(strip, s->shape, roots, s->gram, whitened);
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

static void times_inverses(const level_system *s, const fg_strip *strip, const double *v,
                           double *out) {
  fg_blocks_times(strip->count, 1, s->shape.width, v,
                  s->inverses + fg_strip_blocks(strip, s->shape), out);
}

static int is_zero(int count, const double *v) {
  while (count > 0 && v[count - 1] == 0) count--;
  return count == 0;
}

/* The shared terms' smoothing parameters pull on no level. */
static void forward_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const level_system *s = t->system;
  const fg_packed_rows rows = fg_strip_rows(strip, s->shape, s->gram);
  double *solved = fg_strip_buffer(strip, 0);
  for (size_t j = 0; j < (size_t)t->count; j++) {
    const double *own = t->out + j * s->p + fg_shape_column(s->shape, strip->first);
    if (is_zero(rows.count, own)) continue;
    times_inverses(s, strip, own, solved);
    strip->kernels->add_rows(&rows, solved, totals + j * s->pitch);
  }
}

static void backward_strip(const void *data, const fg_strip *strip, double *totals) {
  const task *t = data;
  const level_system *s = t->system;
  const fg_packed_rows rows = fg_strip_rows(strip, s->shape, s->gram);
  double *rest = fg_strip_buffer(strip, 0);
  (void)totals;
  for (size_t j = 0; j < (size_t)t->count; j++) {
    double *own = t->out + j * s->p + fg_shape_column(s->shape, strip->first);
    strip->kernels->times_vector(&rows, s->vectors + j * s->pitch, rest);
    FG_OMP(simd)
    for (int r = 0; r < rows.count; r++) rest[r] = own[r] - rest[r];
    times_inverses(s, strip, rest, own);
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

static void raw_form(fg_system *system, double *raw) {
  level_system *s = (level_system *)system;
  if (s->corner_model.method == FG_GCV) {
    fg_edf_form(system, &s->edf, fg_level_raw_inverse, raw);
  } else {
    fg_level_raw_inverse(system, raw);
  }
}

static double edf(fg_system *system) { return fg_edf(system, &((level_system *)system)->edf); }

static void edf_traces(fg_system *system, int count, const fg_penalty *parts, double *single,
                       double *pairs) {
  fg_edf_traces(system, &((level_system *)system)->edf, count, parts, single, pairs);
}

fg_system *fg_level_system_new(const fg_model *model, fg_arena *arena) {
  static const fg_system_table table = {.load = load,
                                        .add_to_corner = add_to_corner,
                                        .gram = gram,
                                        .diagonal = diagonal,
                                        .multiply = multiply,
                                        .factor = factor,
                                        .solve = solve,
                                        .log_det = log_det,
                                        .traces = fg_level_traces,
                                        .take_levels = fg_take_levels,
                                        .edf = edf,
                                        .edf_traces = edf_traces,
                                        .raw_form = raw_form};
  const fg_level_options *options = model->system_options;
  const fg_piece *last = &model->pieces[model->n_pieces - 1];
  const int n_levels = model->design->n_levels;
  const fg_level_shape shape = {fg_shared_columns(model), last->count, n_levels};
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
                      .to_working = fg_change_new(raw, shape, arena),
                      .to_raw = fg_change_new(shape, raw, arena),
                      .strips = fg_strips_new(
                          fg_shape_union(raw, shape), options->simd, options->threads,
                          SPARE_BUFFERS + BUFFERS_PER_PART * (int)m, trace_totals(pitch, m), arena),
                      .gram = options->gram ? options->gram
                                            : fg_take_dirty(arena, fg_shape_offset(shape, n_levels),
                                                            sizeof(double)),
                      .own = fg_doubles(arena, own * shape.width),
                      .eliminated = fg_doubles(arena, own),
                      .inverses = fg_doubles(arena, own * shape.width),
                      .schur = fg_doubles(arena, pitch * pitch + 1),
                      .factor = fg_doubles(arena, d * d),
                      .inverse = fg_doubles(arena, d * d),
                      .by_inverse = fg_strip_map_new(shape.shared, shape, arena),
                      .penalised = fg_take(arena, d, sizeof(int)),
                      .touches = fg_take(arena, m, sizeof(int)),
                      .totals = fg_doubles(arena, trace_totals(pitch, m)),
                      .trace_sums = fg_doubles(arena, trace_totals(pitch, m)),
                      .vectors = fg_doubles(arena, pitch * m),
                      .products = fg_doubles(arena, d * d * m),
                      .square = fg_doubles(arena, d * d),
                      .scratch = fg_doubles(arena, d * raw.shared)};
  s->corner_model.p = (int)d;
  s->reduced = model->method == FG_ML ? fg_doubles(arena, d * d) : s->factor;
  if (model->method == FG_GCV) s->edf = fg_edf_work_new(model, arena);
  if (arena->failed) return &s->base;
  memset(s->gram, 0, sizeof(double) * fg_shape_offset(shape, 0));
  fg_changes_fill(model, &s->to_working, &s->to_raw);
  return &s->base;
}
