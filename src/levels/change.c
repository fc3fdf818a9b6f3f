#include "change.h"

#include "core/dense.h"

fg_level_change fg_change_new(fg_level_shape from, fg_level_shape to, fg_arena *arena) {
  fg_strip_map whole = fg_strip_map_new(fg_shape_rows(from), to, arena);
  whole.bands = fg_take(arena, whole.pitch / FG_WIDEST, sizeof *whole.bands);
  return (fg_level_change){from, to, whole, fg_doubles(arena, (size_t)from.width * to.width)};
}

/* Each term has a block of T, and they come in order. */
static void set_entry(const fg_strip_map *map, size_t row, size_t column, double value) {
  int *band = map->bands[column / FG_WIDEST];
  map->values[row * map->pitch + column] = value;
  if (band[1] == 0) band[0] = (int)row;
  if (band[1] <= (int)row) band[1] = (int)row + 1;
}

void fg_changes_fill(const fg_model *model, const fg_level_change *to_working,
                     const fg_level_change *to_raw) {
  for (int n = 0; n < model->n_pieces; n++) {
    const fg_piece *piece = &model->pieces[n];
    for (size_t j = 0; j < (size_t)piece->count; j++) {
      for (size_t i = 0; i < (size_t)piece->raw_count; i++) {
        const double value = piece->matrix[i + j * piece->raw_count];
        set_entry(&to_working->whole, piece->raw_first + i, piece->first + j, value);
        set_entry(&to_raw->whole, piece->first + j, piece->raw_first + i, value);
        if (n + 1 < model->n_pieces) continue;
        to_working->level[j + i * piece->count] = to_raw->level[i + j * piece->raw_count] = value;
      }
    }
  }
}

void fg_change_corner(const fg_level_change *by, double *scratch, const double *from, int from_ld,
                      double *to, int to_ld) {
  const int m = by->from.shared;
  const int n = by->to.shared;
  const int pitch = by->whole.pitch;
  fg_gemm("NN", n, m, m, 1, by->whole.values, pitch, from, from_ld, 0, scratch, n);
  fg_gemm("NT", n, n, m, 1, scratch, n, by->whole.values, pitch, 0, to, to_ld);
}

static fg_level_blocks level_map(const fg_level_change *by, const fg_strip *strip) {
  return (fg_level_blocks){by->level, by->to.width, by->from.width, strip->count, 0};
}

void fg_change_load(const fg_level_change *by, const fg_strip *strip, const double *matrix,
                    double *spare, double *rows) {
  const int pitch = fg_shape_pitch(by->from);
  const fg_packed_rows packed = fg_strip_rows(strip, by->from, matrix);
  const fg_level_blocks map = level_map(by, strip);
  strip->kernels->load(&packed, &map, pitch, spare);
  strip->kernels->times(spare, strip->count * by->to.width, pitch, &by->whole, rows);
}

void fg_change_store(const fg_level_change *by, const fg_strip *strip, double *rows, double *spare,
                     double *matrix) {
  const int pitch = fg_shape_pitch(by->from);
  const fg_level_blocks map = level_map(by, strip);
  strip->kernels->combine(&map, rows, pitch, spare);
  strip->kernels->times(spare, strip->count * by->to.width, pitch, &by->whole, rows);
  fg_strip_store(strip, by->to, rows, matrix);
}
