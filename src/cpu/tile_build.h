/* Builds a tile of the model matrix from its blocks' margins. Dense blocks are written from left
   to right, so the zeros that overhang one are replaced by the next. */
#ifndef FG_TILE_BUILD_H
#define FG_TILE_BUILD_H

#include "tile_margins.h"

FG_ROW double *run_values(const fg_tile *tile, int run) {
  return tile->values + (size_t)run * 4 * FG_TILE;
}

FG_ROW int *run_columns(const fg_tile *tile, int run) {
  return tile->columns + (size_t)run * FG_TILE;
}

/* One choice of a nonzero from each margin but the last: its value, and the column of the last
   margin's first nonzero beside it. */
static void leading_factor(const fg_layout *layout, const fg_block *block, const fg_tile *tile,
                           double *const *values, int choice, double *factor, int *column) {
  const int last = block->n_margins - 1;
  int stride = layout->margins[block->margins[last]].basis.columns;
  memcpy(column, tile->firsts + (size_t)last * FG_TILE, sizeof(int) * FG_TILE);
  for (int r = 0; r < FG_TILE; r++) factor[r] = 1;
  for (int m = last - 1; m >= 0; m--) {
    const fg_cpu_margin *margin = &layout->margins[block->margins[m]];
    const int j = choice % margin->basis.width;
    const int *first = tile->firsts + (size_t)m * FG_TILE;
    for (int r = 0; r < FG_TILE; r++) column[r] += (first[r] + j) * stride;
    for (int r = 0; r < tile->count; r++) factor[r] *= values[m][r * margin->padded + j];
    choice /= margin->basis.width;
    stride *= margin->basis.columns;
  }
}

static void build_product(const fg_layout *layout, const fg_slot *slot, fg_tile *tile) {
  const fg_block *block = slot->block;
  const fg_cpu_margin *margin = NULL;
  double *values[FG_MAX_MARGINS];
  double *next = tile->margins;
  int choices = 1;
  int m = 0;
  do {
    choices *= margin ? margin->basis.width : 1;
    margin = &layout->margins[block->margins[m]];
    margin_rows(margin, tile, next, margin->padded, tile->firsts + (size_t)m * FG_TILE);
    values[m] = next;
    next += (size_t)margin->padded * FG_TILE;
  } while (++m < block->n_margins);

  const double *last = values[m - 1];
  const size_t padded = margin->padded;
  const size_t ld = slot->lanes ? 4 : layout->ld;
  const int count = tile->count;
  int run = slot->position;
  for (int choice = 0; choice < choices; choice++) {
    double factor[FG_TILE];
    int column[FG_TILE];
    leading_factor(layout, block, tile, values, choice, factor, column);
    for (int j = 0; j < margin->padded; j += 4, run++) {
      double *out =
          slot->lanes ? run_values(tile, run) : tile->dense + slot->position + column[0] + j;
      for (int r = 0; r < count; r++)
        FG_QUAD(out + r * ld) = factor[r] * FG_QUAD(last + r * padded + j);
      for (int r = 0; slot->lanes && r < count; r++) run_columns(tile, run)[r] = column[r] + j;
    }
  }
}

static void build_tile(const fg_layout *layout, fg_tile *tile) {
  for (int s = 0; s < layout->n_slots; s++) {
    const fg_slot *slot = &layout->slots[s];
    const fg_cpu_margin *margin = &layout->margins[slot->block->margins[0]];
    if (slot->terms) {
      locate_rows(margin, tile, run_columns(tile, slot->position),
                  run_values(tile, slot->position));
    } else if (slot->block->n_margins > 1 || slot->n_runs > 1) {
      build_product(layout, slot, tile);
    } else if (slot->lanes) {
      margin_rows(margin, tile, run_values(tile, slot->position), 4,
                  run_columns(tile, slot->position));
    } else if (slot->line) {
      curved_rows(margin, tile, tile->dense + slot->position, layout->ld, tile->firsts);
    } else if (slot->width > 0) {
      margin_rows(margin, tile, tile->dense + slot->position, layout->ld, tile->firsts);
    }
  }
  for (int s = 0; s < layout->first_sparse; s++) {
    const fg_slot *slot = &layout->slots[s];
    const fg_margin *basis = &layout->margins[slot->block->margins[0]].basis;
    if (slot->line) input_rows(basis, tile, 1, tile->dense + slot->line, layout->ld);
  }
  if (layout->ones < 0) return;
  for (size_t r = 0; r < (size_t)tile->count; r++) tile->dense[r * layout->ld + layout->ones] = 1;
}

#endif
