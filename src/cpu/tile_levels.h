/* The part of a tile that belongs to its rows' levels: see levels/job.h. */
#ifndef FG_TILE_LEVELS_H
#define FG_TILE_LEVELS_H

#include "tile_algebra.h"

#define FG_FOUR_AT_A_TIME _Pragma("GCC unroll 4")

/* Some of a tile's rows in the design's own order, zeros and all, from its column `left`. */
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

/* The rows start as zeros, and only runs can leave a column holding an earlier row's value. */
FG_ROW void flatten(const fg_layout *layout, const fg_tile *tile, flat_rows out) {
  const fg_slot *slots = layout->slots;
  int has_runs = 0;
  for (int s = layout->first_sparse; s < layout->n_slots; s++)
    has_runs |= slots[s].block->first >= out.left;
  if (has_runs) memset(out.values, 0, sizeof(double) * out.pitch * out.count);
  for (int j = layout->n_adjacent; j < layout->n_dense; j++) {
    const fg_dense_column own = layout->dense_columns[j];
    if (own.column < out.left) continue;
    const size_t ld = layout->ld;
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

/* Sets `out` to the sum of a level's columns of the form, each times its entry of z. */
FG_ROW void mix_columns(const double *form, size_t rows, size_t width, const double *z,
                        double *restrict out) {
  for (size_t j = 0; rows < FG_LANES && j < rows; j++) {
    out[j] = 0;
    for (size_t a = 0; a < width; a++) out[j] += z[a] * form[a * rows + j];
  }
  for (size_t j = 0; rows >= FG_LANES && j < rows; j += FG_LANES) {
    const size_t at = j + FG_LANES < rows ? j : rows - FG_LANES;
    fg_real sum = fg_splat(0);
    for (size_t a = 0; a < width; a++) sum += z[a] * fg_load(form + a * rows + at);
    fg_store(out + at, sum);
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
  memset(p->lanes, 0, sizeof p->lanes);
  memset(p->sums, 0, sizeof p->sums);
  for (int s = 0; s < layout->n_slots; s++) {
    if (layout->slots[s].block->first < shared) meet_slot(layout, &layout->slots[s], tile, p);
  }
  for (int j = layout->n_adjacent; j < layout->n_dense; j++) {
    const fg_dense_column x = layout->dense_columns[j];
    if (x.column < shared)
      meet_column(p, tile->dense + p->top * layout->ld + x.position, layout->ld, x.scale, x.column);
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
      if (!in_place) mix_columns(form, rows, width, z + r * width, tile->flat + r * pitch);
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

/* Whether the tile's first level began in an earlier tile, whose sums it then carries on. */
FG_ROW int resumes_level(const fg_job *job, const fg_tile *tile) {
  const int level = job->data->margins[job->levels->margin].level[tile->row[0]] - 1;
  return job->levels->starts[level] < tile->row[0];
}

FG_ROW void weigh_own(const own_rows *own, size_t a, const double *w, double *restrict out) {
  const double *z = own->z + a;
  if (own->pitch == 1) {
    for (size_t r = 0; r < FG_TILE; r += FG_LANES)
      fg_store(out + r, fg_load(w + r) * fg_load(z + r));
  } else {
    for (size_t r = 0; r < FG_TILE; r++) out[r] = w[r] * z[r * own->pitch];
  }
}

/* A running sum that restarts by arithmetic, as no processor can foresee where a level ends. */
static void add_level_scores(const fg_job *job, const fg_tile *tile, const own_rows *own) {
  const fg_level_job at = *job->levels;
  const size_t count = tile->count;
  const int resumes = resumes_level(job, tile);
  double carried[FG_TILE];
  carried[0] = 1;
  for (size_t r = 1; r < FG_TILE; r++) carried[r] = own->columns[r] == own->columns[r - 1];
  for (size_t k = 0; k < (size_t)job->pass->n_scores; k++) {
    for (int a = 0; a < at.width; a++) {
      double terms[FG_TILE];
      weigh_own(own, a, tile->rows.score + k * FG_TILE, terms);
      double *score = at.scores + k * at.columns + a;
      double sum = resumes ? score[own->columns[0]] : 0;
      __builtin_prefetch(score + own->columns[count - 1] + 16, 1);
      for (size_t r = 0; r < count; r++) score[own->columns[r]] = sum = terms[r] + carried[r] * sum;
    }
  }
}

/* Sets `out` to the sum of `count` rows times their weights, or adds that to it. Both run on to a
   whole vector, with zeros. */
FG_ROW void sum_rows(const double *x, size_t pitch, size_t count, const double *weights, int adding,
                     double *out) {
  for (size_t j = 0; j < pitch; j += FG_FLAT_GROUP * (size_t)FG_LANES) {
    fg_real group[FG_FLAT_GROUP] = {{0}};
    for (size_t r = 0; r < count; r++) {
      FG_UNROLL
      for (size_t v = 0; v < FG_FLAT_GROUP; v++)
        group[v] += weights[r] * fg_load(x + r * pitch + j + v * FG_LANES);
    }
    FG_UNROLL
    for (size_t v = 0; v < FG_FLAT_GROUP; v++) {
      double *to = out + j + v * FG_LANES;
      if (j + v * FG_LANES < pitch) fg_store(to, adding ? fg_load(to) + group[v] : group[v]);
    }
  }
}

/* Column a of each level that has some of the `flat` rows, which level i's end before ends[i].
   Zeros overhang into the next columns, which are written later, but never past `last`: another
   thread may have those. */
FG_ROW void sum_flat_levels(const fg_level_job *at, const fg_tile *tile, const own_rows *own,
                            flat_rows flat, const int *ends, const double *w, int resumes,
                            double *gram) {
  const size_t rows = at->rows;
  const size_t width = at->width;
  const int *columns = own->columns + flat.top;
  const size_t skipped = at->skipped * width;
  const double *last = gram + (columns[flat.count - 1] - skipped + width) * rows;
  double *spare = tile->spare;
  double *weights = tile->weights;
  for (size_t a = 0; a < width; a++) {
    const double *z = own->z + flat.top * own->pitch + a;
    for (size_t r = 0; r < (size_t)flat.count; r++)
      weights[a * FG_FLAT_ROWS + r] = w[r] * z[r * own->pitch];
  }
  for (int from = 0; from < flat.count; from = *ends++, resumes = 0) {
    double *column = gram + (columns[from] - skipped) * rows;
    for (size_t a = 0; a < width; a++, column += rows) {
      double *out = column + flat.pitch <= last ? column : spare;
      for (size_t j = 0; j < rows; j += 8) __builtin_prefetch(column + LEVELS_AHEAD * rows + j, 1);
      if (out == spare && resumes) memcpy(spare, column, sizeof(double) * rows);
      sum_rows(flat.values + from * flat.pitch, flat.pitch, *ends - from,
               weights + a * FG_FLAT_ROWS + from, resumes, out);
      if (out == spare) memcpy(column, spare, sizeof(double) * rows);
    }
  }
}

static void add_level_grams(const fg_job *job, const fg_tile *tile, const own_rows *own) {
  const fg_level_job *at = job->levels;
  for (int top = 0; top < tile->count; top += FG_FLAT_ROWS) {
    const flat_rows flat = flatten_from(job->layout, tile, top);
    const int *columns = own->columns + top;
    const int resumes = top > 0 ? columns[0] == columns[-1] : resumes_level(job, tile);
    int ends[FG_FLAT_ROWS];
    for (int r = 1, n = 0; r <= flat.count; r++) {
      ends[n] = r;
      n += columns[r] != columns[r - 1];
    }
    for (size_t k = 0; k < (size_t)job->pass->n_grams; k++) {
      sum_flat_levels(at, tile, own, flat, ends, tile->rows.weight + k * FG_TILE + top, resumes,
                      at->grams + k * at->columns * at->rows);
    }
  }
}

/* Before the mode: the levels' share of each row's predictors and leverage. */
static void add_level_rows(const fg_job *job, const fg_tile *tile, own_rows *own, double *eta,
                           double *h) {
  find_own_rows(job, tile, own);
  add_level_predictors(job, own, tile->count, eta);
  if (job->form) add_level_leverages(job, tile, own, h);
}

/* And after it. */
static void add_level_sums(const fg_job *job, const fg_tile *tile, const own_rows *own) {
  if (job->pass->n_scores > 0) add_level_scores(job, tile, own);
  if (job->pass->n_grams > 0) add_level_grams(job, tile, own);
}

#endif
