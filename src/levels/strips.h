/* Runs a function over the levels of a matrix (see fg_design), a strip of them at a time, on
   several threads and with repeatable sums. */
#ifndef FG_LEVELS_STRIPS_H
#define FG_LEVELS_STRIPS_H

#include "kernels.h"

typedef struct {
  int shared; /* the columns before the levels' */
  int width;  /* each level's columns */
  int n_levels;
} fg_level_shape;

static inline int fg_shape_rows(fg_level_shape shape) { return shape.shared + shape.width; }

static inline int fg_shape_pitch(fg_level_shape shape) {
  return fg_round_up(fg_shape_rows(shape), FG_WIDEST);
}

/* A shape with room for either. */
static inline fg_level_shape fg_shape_union(fg_level_shape a, fg_level_shape b) {
  return (fg_level_shape){a.shared > b.shared ? a.shared : b.shared,
                          a.width > b.width ? a.width : b.width, a.n_levels};
}

static inline size_t fg_shape_column(fg_level_shape shape, size_t level) {
  return shape.shared + level * shape.width;
}

/* Where a level's columns start in a matrix. With n_levels, the size of the matrix. */
static inline size_t fg_shape_offset(fg_level_shape shape, size_t level) {
  return fg_shape_column(shape, level) * fg_shape_rows(shape);
}

typedef struct {
  const fg_level_kernels *kernels;
  int threads, parts;
  int first_level, n_levels; /* those to run over */
  int levels_each;
  int n_buffers;
  size_t buffer_size;
  double *buffers, *shares;
} fg_strips;

typedef struct {
  const fg_level_kernels *kernels;
  size_t first; /* level */
  int count;
  double *buffers;
  size_t buffer_size;
} fg_strip;

/* Each buffer can hold a strip of `shape`. Check the arena's status. */
fg_strips fg_strips_new(fg_level_shape shape, const fg_kernels *simd, int threads, int n_buffers,
                        size_t most_totals, fg_arena *arena);

static inline double *fg_strip_buffer(const fg_strip *strip, size_t index) {
  return strip->buffers + index * strip->buffer_size;
}

/* The strip's part of an array with a square block for each level. */
static inline size_t fg_strip_blocks(const fg_strip *strip, fg_level_shape shape) {
  return strip->first * shape.width * shape.width;
}

/* The strip's columns of a matrix, as rows. */
static inline fg_packed_rows fg_strip_rows(const fg_strip *strip, fg_level_shape shape,
                                           const double *matrix) {
  return (fg_packed_rows){matrix + fg_shape_offset(shape, strip->first), strip->count * shape.width,
                          fg_shape_rows(shape)};
}

/* Copies those rows into `out`. Unless `blocks` is NULL, it has a square matrix for each of the
   strip's levels, which multiplies them. */
void fg_strip_load(const fg_strip *strip, fg_level_shape shape, const double *blocks,
                   const double *matrix, double *out);
/* The reverse. */
void fg_strip_store(const fg_strip *strip, fg_level_shape shape, const double *rows,
                    double *matrix);

/* Between the levels' own columns of rows in a buffer, and symmetric blocks. */
void fg_strip_get_blocks(const fg_strip *strip, fg_level_shape shape, const double *rows,
                         double *blocks);
void fg_strip_put_blocks(const fg_strip *strip, fg_level_shape shape, const double *blocks,
                         double *rows);

/* Multiplies by `blocks` as fg_strip_load() does. */
void fg_strip_combine(const fg_strip *strip, fg_level_shape shape, const double *blocks,
                      const double *a, double *out);

/* A map of zeros, and the same from the transpose of a column-major matrix. Check the arena. */
fg_strip_map fg_strip_map_new(int depth, fg_level_shape to, fg_arena *arena);
void fg_strip_map_set(const fg_strip_map *map, const double *transpose, size_t columns, size_t ld);

/* out = G v, for the strip's rows. It adds B'v to `totals`, whose end means nothing. `shared` has
   the shared part of v and then a level's worth of zeros. */
void fg_strip_multiply(const fg_strip *strip, fg_level_shape shape, const double *matrix,
                       const double *blocks, const double *shared, const double *v, double *out,
                       double *totals);

/* `work` adds to totals, which start at zero. */
typedef void fg_strip_work(const void *task, const fg_strip *strip, double *totals);
void fg_strips_run(const fg_strips *strips, fg_strip_work *work, const void *task, size_t n_totals,
                   double *totals);

#endif
