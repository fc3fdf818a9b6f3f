#include "layout.h"

#include "spline.h"

static int larger(int a, int b) { return a > b ? a : b; }

static fg_slot describe(fg_layout *layout, const fg_block *block, int64_t most_cells) {
  const fg_margin *first = &layout->margins[block->margins[0]].basis;
  if (block->n_margins == 1 && first->kind == FG_SPLINE && first->degree <= 3 &&
      first->n_knots < most_cells) {
    return (fg_slot){.block = block,
                     .lanes = 4,
                     .terms = first->degree > 0 ? 4 : 1,
                     .n_runs = 1,
                     .span = (size_t)first->n_knots + 1};
  }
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

static void add_dense(fg_layout *layout, int column, int position, double scale) {
  layout->dense_columns[layout->n_dense++] = (fg_dense_column){column, position, scale};
}

static const fg_cpu_margin *first_margin(const fg_layout *layout, const fg_slot *slot) {
  return &layout->margins[slot->block->margins[0]];
}

/* Of the last columns of a dense block, how many are a constant, and then a line. */
static int straight_columns(const fg_layout *layout, const fg_slot *slot) {
  const fg_cpu_margin *margin = first_margin(layout, slot);
  if (slot->block->n_margins > 1) return 0;
  return margin->basis.kind == FG_STORED && margin->basis.n_inputs == 0 ? 1 : margin->straight;
}

static void place_dense(fg_layout *layout) {
  int lines = 0;
  for (int s = 0; s < layout->first_sparse; s++) {
    fg_slot *slot = &layout->slots[s];
    slot->position = layout->dense_width;
    slot->width = slot->block->columns - straight_columns(layout, slot);
    for (int j = 0; j < slot->width; j++)
      add_dense(layout, slot->block->first + j, layout->dense_width++, 1);
    lines += straight_columns(layout, slot) == 2;
  }
  layout->n_adjacent = layout->n_dense;
  layout->ones = -1;
  const int ones = layout->dense_width + lines;
  for (int s = 0; s < layout->first_sparse; s++) {
    fg_slot *slot = &layout->slots[s];
    const fg_cpu_margin *margin = first_margin(layout, slot);
    const int straight = straight_columns(layout, slot);
    if (straight == 0) continue;
    layout->ones = ones;
    add_dense(layout, slot->block->first + slot->width, ones, straight == 2 ? margin->constant : 1);
    if (straight == 1) continue;
    slot->line = layout->dense_width++;
    add_dense(layout, slot->block->first + slot->width + 1, slot->line, margin->slope);
  }
  layout->dense_width += layout->ones >= 0;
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
                         int64_t most_cells, fg_arena *arena) {
  const size_t n_blocks = design->n_blocks;
  *layout = (fg_layout){.design = design,
                        .margins = margins,
                        .slots = fg_take(arena, n_blocks, sizeof(fg_slot)),
                        .dense_columns = fg_take(arena, design->columns, sizeof(fg_dense_column))};
  size_t *pair_starts = fg_take(arena, n_blocks * n_blocks, sizeof(size_t));
  FG_TRY(fg_arena_status(arena));

  static const int lane_order[] = {0, 1, 4};
  for (int k = 0; k < 3; k++) {
    for (int b = 0; b < design->n_blocks; b++) {
      const fg_slot slot = describe(layout, &design->blocks[b], most_cells);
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
    if (most_cells > 0) continue;
    slot->with_dense = reserve(&layout->matrix_size,
                               slot->span * (fg_has_only_ones(layout) ? 4 : layout->dense_padded));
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

static inline void visit(const walk *w, size_t laid_out, size_t i, double scale) {
  if (w->folding) {
    w->to[i] += scale * w->from[laid_out];
  } else {
    w->to[laid_out] += scale * w->from[i];
  }
}

/* An entry that stands for both (i, j) and (j, i). */
static inline void visit_pair(const walk *w, size_t laid_out, size_t i, size_t j, double scale) {
  if (!w->folding) {
    w->to[laid_out] += 2 * scale * w->from[i + j * w->columns];
  } else if (w->from[laid_out] != 0) {
    w->to[i + j * w->columns] += scale * w->from[laid_out];
    w->to[j + i * w->columns] += scale * w->from[laid_out];
  }
}

/* How many lanes of a slot's vector stand for its column j, and where they are. */
static size_t lanes_of(const fg_slot *slot, size_t j) {
  return slot->lanes == 4 && j < 3 ? j + 1 : 4;
}

static size_t lane_place(const fg_slot *slot, size_t j, size_t lane) {
  return 4 * (slot->lanes == 4 ? j - lane : j) + lane;
}

static void walk_vector(const fg_layout *layout, const walk *w) {
  const fg_dense_column *dense = layout->dense_columns;
  for (int j = 0; j < layout->n_dense; j++)
    visit(w, dense[j].position, dense[j].column, dense[j].scale);
  for (int s = layout->first_sparse; s < layout->n_slots; s++) {
    const fg_slot *slot = &layout->slots[s];
    if (slot->terms) {
      const fg_cpu_margin *margin = first_margin(layout, slot);
      const size_t first = slot->block->first;
      if (w->folding) fg_spline_fold(margin, w->from + slot->in_vector, w->to + first);
      if (!w->folding) fg_spline_spread(margin, w->from + first, w->to + slot->in_vector);
      continue;
    }
    for (size_t j = 0; j < (size_t)slot->block->columns; j++) {
      for (size_t lane = 0; lane < lanes_of(slot, j); lane++)
        visit(w, slot->in_vector + lane_place(slot, j, lane), slot->block->first + j, 1);
    }
  }
}

static void walk_pair(const fg_slot *a, const fg_slot *b, size_t start, const walk *w) {
  for (size_t j = 0; j < (size_t)b->block->columns; j++) {
    for (size_t lane = 0; lane < (size_t)b->lanes && lane <= j; lane++) {
      const size_t row = start + (j - lane) * a->span * b->lanes + lane;
      for (size_t i = 0; i < (size_t)a->block->columns; i++) {
        visit_pair(w, row + i * b->lanes, a->block->first + i, b->block->first + j, 1);
      }
    }
  }
}

static void walk_matrix(const fg_layout *layout, const walk *w) {
  const size_t pitch = layout->dense_padded;
  const fg_dense_column *dense = layout->dense_columns;
  /* The dense part is a lower triangle, by rows. */
  for (int i = 0; i < layout->n_dense; i++) {
    const fg_dense_column a = dense[i];
    visit(w, a.position * (pitch + 1), a.column * (w->columns + 1), a.scale * a.scale);
    for (int j = 0; j < i; j++) {
      const fg_dense_column b = dense[j];
      const size_t entry = a.position > b.position ? a.position * pitch + b.position
                                                   : b.position * pitch + a.position;
      visit_pair(w, entry, b.column, a.column, a.scale * b.scale);
    }
  }
  for (int b = layout->first_sparse; b < layout->n_slots; b++) {
    const fg_slot *slot = &layout->slots[b];
    const int only_ones = fg_has_only_ones(layout);
    for (size_t i = 0; i < (size_t)slot->block->columns; i++) {
      for (size_t lane = 0; lane < (only_ones ? lanes_of(slot, i) : 1); lane++) {
        const size_t row = slot->with_dense + (only_ones ? lane_place(slot, i, lane) : i * pitch);
        for (int j = 0; j < layout->n_dense; j++)
          visit_pair(w, row + dense[j].position, dense[j].column, slot->block->first + i,
                     dense[j].scale);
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
