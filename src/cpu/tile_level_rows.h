/* The levels' share of each row's predictors and leverage: see levels/job.h. */
#ifndef FG_TILE_LEVEL_ROWS_H
#define FG_TILE_LEVEL_ROWS_H

#include "tile_flat.h"
#include "tile_multiply.h"

/* A matrix with levels is far larger than the caches, so it is asked for this far ahead. */
enum { LEVELS_AHEAD = 32 };

/* Each row's own columns, and where the first of them is in the whole design. */
typedef struct {
  const double *z;
  size_t pitch;
  int columns[FG_TILE + LEVELS_AHEAD];
} own_rows;

static void find_own_rows(const fg_job *job, const fg_tile *tile, own_rows *own) {
  const fg_level_job at = *job->levels;
  const int *level = job->data->margins[at.margin].level;
  const int count = tile->count;
  own->z = tile->own;
  own->pitch = at.width;
  flatten(job->layout, tile, (flat_rows){0, count, at.rows - at.width, own->pitch, tile->own});
  prefetch_next_tile(tile, level, sizeof(int));
  if (tile->row[count - 1] - tile->row[0] == count - 1) {
    memcpy(own->columns, level + tile->row[0], sizeof(int) * count);
  } else {
    for (int r = 0; r < count; r++) own->columns[r] = level[tile->row[r]];
  }
  for (int r = count; r < FG_TILE + LEVELS_AHEAD; r++) own->columns[r] = own->columns[count - 1];
  for (int r = 0; r < FG_TILE + LEVELS_AHEAD; r++)
    own->columns[r] = at.rows + (own->columns[r] - 2) * at.width;
}

static void add_level_predictors(const fg_job *job, const own_rows *own, size_t count,
                                 double *restrict eta) {
  const fg_level_job at = *job->levels;
  const size_t pitch = own->pitch;
  for (int k = 0; k < job->pass->n_coef; k++, eta += FG_TILE) {
    for (int a = 0; a < at.width; a++) {
      const double *z = own->z + a;
      const double *coef = at.coef + k * at.columns + a;
      for (size_t r = 0; r < count; r++) eta[r] += z[r * pitch] * coef[own->columns[r]];
    }
  }
}

/* Some rows of a tile, each with a vector of its own, and two parts of their products. */
typedef struct {
  size_t top, count;
  const double *vectors[FG_FLAT_ROWS];
  fg_quad lanes[FG_FLAT_ROWS];
  double sums[FG_FLAT_ROWS];
} row_products;

FG_ROW void meet_column(row_products *p, const double *x, size_t ld, double scale, size_t column) {
  FG_FOUR_AT_A_TIME
  for (size_t r = 0; r < p->count; r++) p->sums[r] += scale * x[r * ld] * p->vectors[r][column];
}

FG_ROW void meet_slot(const fg_layout *layout, const fg_slot *slot, const fg_tile *tile,
                      row_products *p) {
  const size_t left = slot->block->first;
  const size_t ld = layout->ld;
  const size_t count = p->count;
  size_t j = 0;
  for (; j + 4 <= (size_t)slot->width; j += 4) {
    const double *x = tile->dense + p->top * ld + slot->position + j;
    for (size_t r = 0; r < count; r++)
      p->lanes[r] += FG_QUAD(x + r * ld) * FG_QUAD(p->vectors[r] + left + j);
  }
  for (; j < (size_t)slot->width; j++)
    meet_column(p, tile->dense + p->top * ld + slot->position + j, ld, 1, left + j);
  for (int run = slot->position; run < slot->position + slot->n_runs; run++) {
    const double *values = run_values(tile, run) + 4 * p->top;
    const int *first = run_columns(tile, run) + p->top;
    if (slot->lanes == 1) {
      for (size_t r = 0; r < count; r++)
        p->sums[r] += values[4 * r] * p->vectors[r][left + first[r]];
    } else {
      FG_FOUR_AT_A_TIME
      for (size_t r = 0; r < count; r++)
        p->lanes[r] += FG_QUAD(values + 4 * r) * FG_QUAD(p->vectors[r] + left + first[r]);
    }
  }
}

/* Over the columns before `shared`. */
FG_ROW void meet_shared(const fg_layout *layout, const fg_tile *tile, int shared, row_products *p) {
  clear_doubles((double *)p->lanes, 4 * (size_t)FG_FLAT_ROWS);
  clear_doubles(p->sums, FG_FLAT_ROWS);
  for (int s = 0; s < layout->n_slots; s++) {
    if (layout->slots[s].block->first < shared) meet_slot(layout, &layout->slots[s], tile, p);
  }
  for (int j = layout->n_adjacent; j < layout->n_dense; j++) {
    const fg_dense_column x = layout->dense_columns[j];
    const size_t ld = step_down(layout, x);
    if (x.column < shared)
      meet_column(p, tile->dense + p->top * ld + x.position, ld, x.scale, x.column);
  }
}

/* With f a level's columns of the form times z, a row gains 2 x'f over the shared columns and z'f
   over its own. A level's only column can be read in place, and scaled afterwards. */
FG_ROW void add_leverages_from(const fg_job *job, const fg_tile *tile, const own_rows *own,
                               size_t width, int in_place, double *restrict h) {
  const fg_level_job at = *job->levels;
  const size_t rows = at.rows;
  const size_t pitch = fg_flat_pitch(job->layout);
  row_products p;
  for (p.top = 0; p.top < (size_t)tile->count; p.top += FG_FLAT_ROWS, h += FG_FLAT_ROWS) {
    const int *columns = own->columns + p.top;
    const double *z = own->z + p.top * width;
    p.count = tile->count - p.top < FG_FLAT_ROWS ? tile->count - p.top : FG_FLAT_ROWS;
    for (size_t r = 0; r < p.count; r++) {
      const double *form = at.form + columns[r] * rows;
      /* In order of level, the rows of one share the asking. */
      if (at.starts) __builtin_prefetch(form + (LEVELS_AHEAD * rows + r % 8 * 8) * width);
      for (size_t j = 0; !at.starts && j < rows * width; j += 8)
        __builtin_prefetch(at.form + columns[r + LEVELS_AHEAD] * rows + j);
      if (!in_place) mix_rows(form, rows, z + r * width, width, 1, tile->flat + r * pitch);
      p.vectors[r] = in_place ? form : tile->flat + r * pitch;
    }
    meet_shared(job->layout, tile, (int)(rows - width), &p);
    for (size_t r = 0; r < p.count; r++) {
      double sum =
          2 * (p.sums[r] + ((p.lanes[r][0] + p.lanes[r][2]) + (p.lanes[r][1] + p.lanes[r][3])));
      for (size_t a = 0; a < width; a++) sum += z[r * width + a] * p.vectors[r][rows - width + a];
      h[r] += in_place ? z[r] * sum : sum;
    }
  }
}

static void add_level_leverages(const fg_job *job, const fg_tile *tile, const own_rows *own,
                                double *h) {
  const fg_layout *layout = job->layout;
  /* The zeros that end a run could reach past the form's last column. */
  int in_place = job->levels->width == 1;
  for (int s = layout->first_sparse; s < layout->n_slots; s++)
    in_place &= !overhangs(layout, &layout->slots[s]);
  if (in_place) add_leverages_from(job, tile, own, 1, 1, h);
  if (!in_place) add_leverages_from(job, tile, own, job->levels->width, 0, h);
}

static void add_level_rows(const fg_job *job, const fg_tile *tile, own_rows *own, double *eta,
                           double *h) {
  find_own_rows(job, tile, own);
  add_level_predictors(job, own, tile->count, eta);
  if (job->form) add_level_leverages(job, tile, own, h);
}

#endif
