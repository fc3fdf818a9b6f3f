#include "layout.h"

static int larger(int a, int b) { return a > b ? a : b; }

static fg_slot describe(fg_layout *layout, const fg_block *block) {
  int leading = 1;
  int width = 1;
  int scratch = 0;
  for (int m = 0; m < block->n_margins; m++) {
    const fg_cpu_margin *margin = &layout->margins[block->margins[m]];
    leading *= width;
    width = margin->basis.width;
    scratch += margin->padded;
    if (margin->basis.kind == FG_ZONAL || (margin->basis.kind == FG_RADIAL && !margin->values)) {
      layout->radial_width =
          larger(layout->radial_width, margin->basis.n_knots + margin->basis.n_monomials);
    }
  }
  layout->margin_width = larger(layout->margin_width, scratch);
  if (leading * width == block->columns) return (fg_slot){.block = block};
  return (fg_slot){.block = block,
                   .lanes = width == 1 ? 1 : 4,
                   .n_runs = leading * fg_round_up(width, 4) / 4,
                   .span = (size_t)block->columns + 3};
}

static void place_dense(fg_layout *layout) {
  for (int s = 0; s < layout->first_sparse; s++) {
    fg_slot *slot = &layout->slots[s];
    slot->position = layout->dense_width;
    for (int j = 0; j < slot->block->columns; j++) {
      layout->dense_columns[layout->dense_width++] = slot->block->first + j;
    }
  }
  layout->dense_padded = fg_round_up(layout->dense_width, FG_WIDEST);
  layout->ld = layout->dense_padded + FG_WIDEST;
  layout->vector_size = layout->dense_padded;
  layout->matrix_size = (size_t)layout->dense_padded * layout->dense_padded;
}

static size_t reserve(size_t *size, size_t count) {
  const size_t start = *size;
  *size += (count + FG_WIDEST - 1) / FG_WIDEST * FG_WIDEST;
  return start;
}

fg_status fg_layout_init(fg_layout *layout, const fg_design *design, const fg_cpu_margin *margins,
                         fg_arena *arena) {
  const size_t n_blocks = design->n_blocks;
  *layout = (fg_layout){.design = design,
                        .margins = margins,
                        .slots = fg_take(arena, n_blocks, sizeof(fg_slot)),
                        .dense_columns = fg_take(arena, design->columns, sizeof(int))};
  size_t *pair_starts = fg_take(arena, n_blocks * n_blocks, sizeof(size_t));
  FG_TRY(fg_arena_status(arena));

  static const int lane_order[] = {0, 1, 4};
  for (int k = 0; k < 3; k++) {
    for (int b = 0; b < design->n_blocks; b++) {
      const fg_slot slot = describe(layout, &design->blocks[b]);
      if (slot.lanes == lane_order[k]) layout->slots[layout->n_slots++] = slot;
    }
    if (k == 0) layout->first_sparse = layout->n_slots;
  }
  place_dense(layout);

  for (int b = layout->first_sparse; b < layout->n_slots; b++) {
    fg_slot *slot = &layout->slots[b];
    slot->position = layout->n_runs;
    layout->n_runs += slot->n_runs;
    slot->in_vector = reserve(&layout->vector_size, 4 * slot->span);
    slot->with_dense = reserve(&layout->matrix_size, slot->span * layout->dense_padded);
    slot->with_slots = pair_starts + b * n_blocks;
    for (int a = layout->first_sparse; a <= b; a++) {
      slot->with_slots[a] =
          reserve(&layout->matrix_size, slot->span * layout->slots[a].span * slot->lanes);
    }
  }
  return FG_OK;
}

/* Folding and spreading are one walk over the layout, in opposite directions. */
typedef struct {
  const double *from;
  double *to;
  int folding;
  size_t columns;
} walk;

static inline void visit(const walk *w, size_t laid_out, size_t i) {
  if (w->folding) {
    w->to[i] += w->from[laid_out];
  } else {
    w->to[laid_out] += w->from[i];
  }
}

/* An entry that stands for both (i, j) and (j, i). */
static inline void visit_pair(const walk *w, size_t laid_out, size_t i, size_t j) {
  if (!w->folding) {
    w->to[laid_out] += 2 * w->from[i + j * w->columns];
  } else if (w->from[laid_out] != 0) {
    w->to[i + j * w->columns] += w->from[laid_out];
    w->to[j + i * w->columns] += w->from[laid_out];
  }
}

static void walk_vector(const fg_layout *layout, const walk *w) {
  for (int j = 0; j < layout->dense_width; j++) visit(w, j, layout->dense_columns[j]);
  for (int s = layout->first_sparse; s < layout->n_slots; s++) {
    const fg_slot *slot = &layout->slots[s];
    for (size_t j = 0; j < (size_t)slot->block->columns; j++) {
      for (size_t lane = 0; lane < 4 && lane <= j; lane++) {
        visit(w, slot->in_vector + 4 * (j - lane) + lane, slot->block->first + j);
      }
    }
  }
}

static void walk_pair(const fg_slot *a, const fg_slot *b, size_t start, const walk *w) {
  for (size_t j = 0; j < (size_t)b->block->columns; j++) {
    for (size_t lane = 0; lane < (size_t)b->lanes && lane <= j; lane++) {
      const size_t row = start + (j - lane) * a->span * b->lanes + lane;
      for (size_t i = 0; i < (size_t)a->block->columns; i++) {
        visit_pair(w, row + i * b->lanes, a->block->first + i, b->block->first + j);
      }
    }
  }
}

static void walk_matrix(const fg_layout *layout, const walk *w) {
  const size_t pitch = layout->dense_padded;
  const int *dense = layout->dense_columns;
  for (int i = 0; i < layout->dense_width; i++) {
    visit(w, i * pitch + i, dense[i] * (w->columns + 1));
    for (int j = i + 1; j < layout->dense_width; j++)
      visit_pair(w, i * pitch + j, dense[j], dense[i]);
  }
  for (int b = layout->first_sparse; b < layout->n_slots; b++) {
    const fg_slot *slot = &layout->slots[b];
    for (int i = 0; i < slot->block->columns; i++) {
      for (int j = 0; j < layout->dense_width; j++) {
        visit_pair(w, slot->with_dense + i * pitch + j, dense[j], slot->block->first + i);
      }
    }
    for (int a = layout->first_sparse; a <= b; a++) {
      walk_pair(&layout->slots[a], slot, slot->with_slots[a], w);
    }
  }
}

void fg_spread_vector(const fg_layout *layout, const double *plain, double *laid_out) {
  walk_vector(layout, &(walk){plain, laid_out, 0, layout->design->columns});
}

void fg_fold_vector(const fg_layout *layout, const double *laid_out, double *plain) {
  walk_vector(layout, &(walk){laid_out, plain, 1, layout->design->columns});
}

void fg_spread_matrix(const fg_layout *layout, const double *plain, double *laid_out) {
  walk_matrix(layout, &(walk){plain, laid_out, 0, layout->design->columns});
}

void fg_fold_matrix(const fg_layout *layout, const double *laid_out, double *plain) {
  walk_matrix(layout, &(walk){laid_out, plain, 1, layout->design->columns});
}
