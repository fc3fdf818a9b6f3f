#include "strips.h"

#include <string.h>

#include "blocks.h"
#include "cpu/threads.h"
#include "cpu/variant.h"

enum { STRIP_ROWS = 64, PART_DOUBLES = 100000, MOST_PARTS = 32, SHARE_DOUBLES = 1 << 24 };

static size_t share_pitch(size_t n_totals) { return (n_totals / FG_WIDEST + 2) * FG_WIDEST; }

fg_strips fg_strips_new(fg_level_shape shape, const fg_kernels *simd, int threads, int n_buffers,
                        size_t most_totals, fg_arena *arena) {
  const double worthwhile = (double)fg_shape_offset(shape, shape.n_levels) / PART_DOUBLES;
  const double affordable = fmax(2, SHARE_DOUBLES / (double)share_pitch(most_totals));
  const int parts = (int)fmax(1, fmin(MOST_PARTS, fmin(worthwhile, affordable)));
  const int each = (STRIP_ROWS + shape.width - 1) / shape.width;
  fg_strips strips = {
      .kernels = FG_TABLE_LIKE(simd, fg_level),
      .threads = fg_threads_for(threads, parts),
      .parts = parts,
      .n_levels = shape.n_levels,
      .levels_each = each,
      .n_buffers = n_buffers,
      .buffer_size = (size_t)fg_round_up(each * shape.width, FG_WIDEST) * fg_shape_pitch(shape),
      .shares = fg_take_dirty(arena, parts * share_pitch(most_totals), sizeof(double))};
  strips.buffers = fg_doubles(arena, strips.buffer_size * n_buffers * strips.threads);
  return strips;
}

static fg_level_blocks square_blocks(const fg_strip *strip, int k, const double *blocks) {
  return (fg_level_blocks){blocks, k, k, strip->count, (size_t)k * k};
}

void fg_strip_load(const fg_strip *strip, fg_level_shape shape, const double *blocks,
                   const double *matrix, double *out) {
  const fg_packed_rows rows = fg_strip_rows(strip, shape, matrix);
  const fg_level_blocks squares = square_blocks(strip, shape.width, blocks);
  strip->kernels->load(&rows, blocks ? &squares : NULL, fg_shape_pitch(shape), out);
}

void fg_strip_store(const fg_strip *strip, fg_level_shape shape, const double *rows,
                    double *matrix) {
  strip->kernels->store(rows, strip->count * shape.width, fg_shape_pitch(shape),
                        fg_shape_rows(shape), matrix + fg_shape_offset(shape, strip->first));
}

void fg_strip_get_blocks(const fg_strip *strip, fg_level_shape shape, const double *rows,
                         double *blocks) {
  const size_t k = shape.width;
  const size_t pitch = fg_shape_pitch(shape);
  for (size_t a = 0; a < k; a++) {
    for (size_t r = 0; r < strip->count * k; r++)
      blocks[r * k + a] = rows[r * pitch + shape.shared + a];
  }
}

void fg_strip_put_blocks(const fg_strip *strip, fg_level_shape shape, const double *blocks,
                         double *rows) {
  const size_t k = shape.width;
  const size_t pitch = fg_shape_pitch(shape);
  for (size_t a = 0; a < k; a++) {
    for (size_t r = 0; r < strip->count * k; r++)
      rows[r * pitch + shape.shared + a] = blocks[r * k + a];
  }
}

void fg_strip_combine(const fg_strip *strip, fg_level_shape shape, const double *blocks,
                      const double *a, double *out) {
  const fg_level_blocks squares = square_blocks(strip, shape.width, blocks);
  strip->kernels->combine(&squares, a, fg_shape_pitch(shape), out);
}

fg_strip_map fg_strip_map_new(int depth, fg_level_shape to, fg_arena *arena) {
  const int pitch = fg_shape_pitch(to);
  return (fg_strip_map){fg_doubles(arena, (size_t)depth * pitch), depth, pitch, NULL};
}

void fg_strip_map_set(const fg_strip_map *map, const double *transpose, size_t columns, size_t ld) {
  for (size_t i = 0; i < (size_t)map->depth; i++)
    memcpy(map->values + i * map->pitch, transpose + i * ld, sizeof(double) * columns);
}

void fg_strip_multiply(const fg_strip *strip, fg_level_shape shape, const double *matrix,
                       const double *blocks, const double *shared, const double *v, double *out,
                       double *totals) {
  const fg_packed_rows rows = fg_strip_rows(strip, shape, matrix);
  const size_t at = fg_shape_column(shape, strip->first);
  double *across = fg_strip_buffer(strip, 0);
  strip->kernels->add_rows(&rows, v + at, totals);
  strip->kernels->times_vector(&rows, shared, across);
  fg_blocks_times(strip->count, 1, shape.width, v + at, blocks + fg_strip_blocks(strip, shape),
                  out + at);
  for (int r = 0; r < rows.count; r++) out[at + r] += across[r];
}

void fg_strips_run(const fg_strips *strips, fg_strip_work *work, const void *task, size_t n_totals,
                   double *totals) {
  const size_t pitch = share_pitch(n_totals);
  const size_t each = strips->levels_each;
  FG_PARALLEL_FOR(strips->threads, schedule(dynamic))
  for (int part = 0; part < strips->parts; part++) {
    const size_t end = strips->first_level + (size_t)strips->n_levels * (part + 1) / strips->parts;
    fg_strip strip = {
        .kernels = strips->kernels,
        .first = strips->first_level + (size_t)strips->n_levels * part / strips->parts,
        .buffers = strips->buffers + strips->buffer_size * strips->n_buffers * fg_thread_index(),
        .buffer_size = strips->buffer_size};
    memset(strips->shares + part * pitch, 0, sizeof(double) * n_totals);
    for (; strip.first < end; strip.first += each) {
      strip.count = (int)(end - strip.first < each ? end - strip.first : each);
      work(task, &strip, strips->shares + part * pitch);
    }
  }
  for (size_t i = 0; i < n_totals; i++) totals[i] = strips->shares[i];
  for (size_t part = 1; part < (size_t)strips->parts; part++) {
    for (size_t i = 0; i < n_totals; i++) totals[i] += strips->shares[part * pitch + i];
  }
}
