/* Writes a tile's rows out in the design's own order, which is that of a level's sums. */
#ifndef FG_TILE_FLAT_H
#define FG_TILE_FLAT_H

#include "tile_algebra.h"

#define FG_FOUR_AT_A_TIME _Pragma("GCC unroll 4")

/* In groups of four vectors. On a few kilobytes that are about to be used, memset() is slower. */
FG_ROW void clear_doubles(double *x, size_t count) {
  for (size_t i = 0; i < count; i += 4 * (size_t)FG_LANES) {
    FG_UNROLL
    for (size_t v = 0; v < 4; v++) fg_store(x + i + v * FG_LANES, fg_splat(0));
  }
}

/* Some of a tile's rows, zeros and all, from its column `left`. */
typedef struct {
  int top, count, left;
  size_t pitch;
  double *values;
} flat_rows;

FG_ROW void flatten_dense(const fg_layout *layout, const fg_slot *slot, const fg_tile *tile,
                          flat_rows out) {
  const size_t ld = layout->ld;
  const size_t width = slot->width;
  const double *from = tile->dense + out.top * ld + slot->position;
  double *to = out.values + (slot->block->first - out.left);
  for (size_t j = 0; j < width; j += width < 4 ? 1 : 4) {
    if (width < 4) {
      for (size_t r = 0; r < (size_t)out.count; r++) to[r * out.pitch + j] = from[r * ld + j];
      continue;
    }
    const size_t at = j + 4 < width ? j : width - 4;
    for (size_t r = 0; r < (size_t)out.count; r++)
      FG_QUAD(to + r * out.pitch + at) = FG_QUAD(from + r * ld + at);
  }
}

FG_ROW int overhangs(const fg_layout *layout, const fg_slot *slot) {
  const fg_block *block = slot->block;
  return slot->lanes == 4 && layout->margins[block->margins[block->n_margins - 1]].basis.width % 4;
}

FG_ROW void flatten_runs(const fg_layout *layout, const fg_slot *slot, const fg_tile *tile,
                         flat_rows out) {
  const fg_block *block = slot->block;
  const size_t count = out.count;
  double *to = out.values + (block->first - out.left);
  for (int run = slot->position; run < slot->position + slot->n_runs; run++) {
    const double *values = run_values(tile, run) + 4 * (size_t)out.top;
    const int *first = run_columns(tile, run) + out.top;
    if (slot->lanes == 1) {
      for (size_t r = 0; r < count; r++) to[r * out.pitch + first[r]] = values[4 * r];
    } else if (!overhangs(layout, slot)) {
      FG_FOUR_AT_A_TIME
      for (size_t r = 0; r < count; r++)
        FG_QUAD(to + r * out.pitch + first[r]) = FG_QUAD(values + 4 * r);
    } else {
      for (size_t r = 0; r < count; r++)
        FG_QUAD(to + r * out.pitch + first[r]) += FG_QUAD(values + 4 * r);
    }
  }
}

/* From a row of a dense column to the next. The column of ones needs only its first. */
FG_ROW size_t step_down(const fg_layout *layout, fg_dense_column column) {
  return column.position == layout->ones ? 0 : layout->ld;
}

/* The rows start as zeros, and only runs can leave a column holding an earlier row's value. */
FG_ROW void flatten(const fg_layout *layout, const fg_tile *tile, flat_rows out) {
  const fg_slot *slots = layout->slots;
  int has_runs = 0;
  for (int s = layout->first_sparse; s < layout->n_slots; s++)
    has_runs |= slots[s].block->first >= out.left;
  if (has_runs) clear_doubles(out.values, out.pitch * out.count);
  for (int j = layout->n_adjacent; j < layout->n_dense; j++) {
    const fg_dense_column own = layout->dense_columns[j];
    if (own.column < out.left) continue;
    const size_t ld = step_down(layout, own);
    const double *from = tile->dense + out.top * ld + own.position;
    double *to = out.values + (own.column - out.left);
    FG_FOUR_AT_A_TIME
    for (size_t r = 0; r < (size_t)out.count; r++) to[r * out.pitch] = own.scale * from[r * ld];
  }
  for (int s = 0; s < layout->n_slots; s++) {
    if (slots[s].block->first < out.left) continue;
    if (s < layout->first_sparse) flatten_dense(layout, &slots[s], tile, out);
    if (s >= layout->first_sparse) flatten_runs(layout, &slots[s], tile, out);
  }
}

/* Whole rows are needed FG_FLAT_ROWS at a time, so that they stay in the first-level cache. */
FG_ROW flat_rows flatten_from(const fg_layout *layout, const fg_tile *tile, int top) {
  const int count = tile->count - top < FG_FLAT_ROWS ? tile->count - top : FG_FLAT_ROWS;
  const flat_rows flat = {top, count, 0, fg_flat_pitch(layout), tile->flat};
  flatten(layout, tile, flat);
  return flat;
}

#endif
