/* What needs the inverse: traces, and the form for leverages. state.h has the notation. */
#include <string.h>

#include "blocks.h"
#include "core/dense.h"
#include "cpu/threads.h"
#include "state.h"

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
      fg_change_strip(&s->to_working, strip, rows, spare);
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

void fg_level_traces(fg_system *system, int count, const fg_penalty *parts, double *raw_grams,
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
      fg_change_corner(&s->to_working, s->scratch,
                       raw_grams + j * fg_shape_offset(raw, raw.n_levels), fg_shape_rows(raw),
                       s->square, n);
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
  fg_change_strip(&s->to_raw, strip, rows, spare);
  fg_strip_store(strip, s->to_raw.to, rows, t->out);
}

void fg_level_raw_inverse(fg_system *system, double *raw) {
  level_system *s = (level_system *)system;
  invert(s);
  fg_change_corner(&s->to_raw, s->scratch, s->inverse, s->shape.shared, raw,
                   fg_shape_rows(s->to_raw.to));
  fg_strips_run(&s->strips, form_strip, &(task){.system = s, .out = raw}, 0, NULL);
}
