#include "change.h"

#include "core/dense.h"

fg_level_change fg_change_new(fg_level_shape from, fg_level_shape to, fg_arena *arena) {
  return (fg_level_change){from, to,
                           fg_doubles(arena, (size_t)fg_shape_rows(from) * fg_shape_pitch(to)),
                           fg_doubles(arena, (size_t)from.width * to.width)};
}

void fg_changes_fill(const fg_model *model, const fg_level_change *to_working,
                     const fg_level_change *to_raw) {
  const size_t pitch = fg_shape_pitch(to_working->to);
  const size_t raw_pitch = fg_shape_pitch(to_raw->to);
  for (int n = 0; n < model->n_pieces; n++) {
    const fg_piece *piece = &model->pieces[n];
    for (size_t j = 0; j < (size_t)piece->count; j++) {
      for (size_t i = 0; i < (size_t)piece->raw_count; i++) {
        const double value = piece->matrix[i + j * piece->raw_count];
        to_working->whole[(piece->raw_first + i) * pitch + piece->first + j] = value;
        to_raw->whole[(piece->first + j) * raw_pitch + piece->raw_first + i] = value;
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
  const int pitch = fg_shape_pitch(by->to);
  fg_gemm("NN", n, m, m, 1, by->whole, pitch, from, from_ld, 0, scratch, n);
  fg_gemm("NT", n, n, m, 1, scratch, n, by->whole, pitch, 0, to, to_ld);
}

void fg_change_strip(const fg_level_change *by, const fg_strip *strip, double *rows,
                     double *spare) {
  const int pitch = fg_shape_pitch(by->from);
  const fg_level_blocks map = {by->level, by->to.width, by->from.width, strip->count, 0};
  strip->kernels->combine(&map, rows, pitch, spare);
  strip->kernels->times(spare, strip->count * by->to.width, pitch, fg_shape_rows(by->from),
                        by->whole, fg_shape_pitch(by->to), rows);
}
