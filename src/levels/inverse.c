/* What needs the inverse: traces, and the form for leverages. state.h has the notation. */
#include <string.h>

#include "blocks.h"
#include "core/dense.h"
#include "state.h"

static void invert(level_system *s) {
  const size_t d = s->shape.shared;
  if (s->inverted) return;
  fg_invert_for_method((int)d, s->reduced != s->factor ? s->penalised : NULL, s->reduced,
                       s->inverse);
  for (size_t i = 0; i < d * d; i++) s->square[i] = -s->inverse[i];
  fg_strip_map_set(&s->by_inverse, s->square, d, d);
  s->inverted = 1;
}

static const double *strip_inverses(const level_system *s, const fg_strip *strip) {
  return s->inverses + fg_strip_blocks(strip, s->shape);
}

/* -rows W. */
static void times_inverse(const level_system *s, const fg_strip *strip, const double *rows,
                          double *out) {
  strip->kernels->times(rows, strip->count * s->shape.width, (int)s->pitch, &s->by_inverse, out);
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
  const double *inverses = strip_inverses(s, strip);
  double *rows = fg_strip_buffer(strip, 0);
  double *spare = fg_strip_buffer(strip, 1);
  double *blocks = fg_strip_buffer(strip, 2);
  double *loadings = fg_strip_buffer(strip, 3);
  double *single = totals + m * s->pitch * s->pitch;
  fg_strip in_batch = *strip;
  in_batch.first -= t->skipped;
  fg_strip_load(strip, s->shape, inverses, s->gram, loadings);
  for (size_t j = 0; j < m; j++) {
    double *y = fg_strip_buffer(strip, SPARE_BUFFERS + BUFFERS_PER_PART * j);
    double *ratios = y + strip->buffer_size;
    if (!s->touches[j]) continue;
    memset(blocks, 0, sizeof(double) * strip->count * k * k);
    if (t->in) {
      const fg_level_shape raw = s->to_working.from;
      fg_change_load(&s->to_working, &in_batch, t->in + j * fg_shape_offset(raw, raw.n_levels),
                     spare, rows);
      fg_strip_get_blocks(strip, s->shape, rows, blocks);
    }
    add_penalty(s, strip, t->parts[j].diagonal, blocks);
    fg_strip_combine(strip, s->shape, blocks, loadings, y);
    if (t->in) strip->kernels->subtract_twice(entries, y, rows);
    /* With no B_j the product is symmetric. */
    strip->kernels->add_cross(loadings, t->in ? rows : y, strip->count * (int)k, (int)s->pitch,
                              !t->in, totals + j * s->pitch * s->pitch);
    times_inverse(s, strip, y, spare);
    fg_strip_combine(strip, s->shape, inverses, spare, rows);
    fg_blocks_times(strip->count, k, k, inverses, blocks, ratios);
    single[j] += fg_blocks_trace(strip->count, k, inverses, blocks);
    for (size_t i = 0; i <= j; i++) {
      const double *other = fg_strip_buffer(strip, SPARE_BUFFERS + BUFFERS_PER_PART * i);
      if (!s->touches[i]) continue;
      single[m + i + j * m] +=
          fg_blocks_trace(strip->count, k, ratios, other + strip->buffer_size) -
          2 * strip->kernels->dot(entries, rows, other);
    }
  }
}

void fg_take_levels(fg_system *system, int count, const fg_penalty *parts, const double *raw_grams,
                    int first_level, int n_levels) {
  level_system *s = (level_system *)system;
  const size_t n_totals = trace_totals(s->pitch, count);
  const task t = {
      .system = s, .in = raw_grams, .count = count, .skipped = first_level, .parts = parts};
  fg_strips batch = s->strips;
  batch.first_level = first_level;
  batch.n_levels = n_levels;
  invert(s);
  for (int j = 0; j < count; j++) s->touches[j] = raw_grams || parts[j].extent > s->shape.shared;
  fg_strips_run(&batch, trace_strip, &t, n_totals, first_level == 0 ? s->trace_sums : s->totals);
  for (size_t i = 0; first_level > 0 && i < n_totals; i++) s->trace_sums[i] += s->totals[i];
  s->taken = first_level + n_levels;
}

void fg_level_traces(fg_system *system, int count, const fg_penalty *parts, double *raw_grams,
                     double *single, double *pairs) {
  level_system *s = (level_system *)system;
  const fg_level_shape raw = s->to_working.from;
  const size_t d = s->shape.shared;
  const size_t m = count;
  const int n = (int)d;
  if (s->taken < s->shape.n_levels)
    fg_take_levels(system, count, parts, raw_grams, 0, s->shape.n_levels);
  s->taken = 0;
  const double *of_levels = s->trace_sums + m * s->pitch * s->pitch;
  for (size_t j = 0; j < m; j++) {
    double *cross = s->trace_sums + j * s->pitch * s->pitch;
    double *product = s->products + j * d * d;
    memset(s->square, 0, sizeof(double) * d * d);
    if (raw_grams)
      fg_change_corner(&s->to_working, s->scratch,
                       raw_grams + j * fg_shape_offset(raw, raw.n_levels), fg_shape_rows(raw),
                       s->square, n);
    if (!raw_grams) fg_mirror(s->pitch, cross, 0);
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
  const double *inverses = strip_inverses(s, strip);
  double *rows = fg_strip_buffer(strip, 0);
  double *spare = fg_strip_buffer(strip, 1);
  double *loadings = fg_strip_buffer(strip, 2);
  (void)totals;
  fg_strip_load(strip, s->shape, inverses, s->gram, loadings);
  times_inverse(s, strip, loadings, rows);
  strip->kernels->block_dots(strip->count, (int)k, rows, loadings, (int)s->pitch, spare);
  for (size_t i = 0; i < strip->count * k * k; i++) spare[i] = inverses[i] - spare[i];
  fg_strip_put_blocks(strip, s->shape, spare, rows);
  fg_change_store(&s->to_raw, strip, rows, spare, t->out);
}

void fg_level_raw_inverse(fg_system *system, double *raw) {
  level_system *s = (level_system *)system;
  invert(s);
  fg_change_corner(&s->to_raw, s->scratch, s->inverse, s->shape.shared, raw,
                   fg_shape_rows(s->to_raw.to));
  fg_strips_run(&s->strips, form_strip, &(task){.system = s, .out = raw}, 0, NULL);
}
