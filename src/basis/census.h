/* Counts and ranks the distinct values of a column that several processes hold, from two bytes of
   each value.

   All of them lay one fine grid over the values, and each says which cells its own occupy. A value
   alone in its cell is known to be distinct, and its rank is known too. Only the few in crowded
   cells have to be sent whole and compared. Cells are numbered from 0, in doubles where R is to
   hold them. */
#ifndef FG_CENSUS_H
#define FG_CENSUS_H

#include <stdint.h>

#include "core/arena.h"

enum { FG_BLOCK_CELLS = 1 << 16 };

/* The segments between increasing `breaks` each have `blocks` blocks of equal cells. */
typedef struct {
  const double *breaks;
  int segments, blocks;
} fg_grid;

/* The cells of ascending values. Those from before[b] up to before[b + 1] are in block b. */
typedef struct {
  int blocks;
  int *before;
  uint16_t *cells;
} fg_occupancy;

void fg_encode_cells(const fg_grid *grid, const double *sorted, int n, fg_occupancy code);

/* Fills `part` from those blocks of the `whole` that are `picked`. */
void fg_pick_blocks(fg_occupancy whole, const int *picked, fg_occupancy part);

/* Returns how many of the values lie in the ascending `cells`, and writes them unless `out` is
 * NULL. */
int64_t fg_values_in_cells(fg_occupancy code, const double *sorted, const double *cells,
                           int64_t count, double *out);

typedef struct {
  const fg_occupancy *codes;
  int holders, blocks, threads;
} fg_census;

/* Writes how many values of each block are `alone` in their cells, and points to the `count` cells
   that are `crowded`, in ascending order. */
fg_status fg_take_census(const fg_census *census, fg_arena *arena, int *alone, double **crowded,
                         int64_t *count);

/* Where a distinct value lies: in a `cell` that has `size` of them, after `offset`. */
typedef struct {
  double cell, size, offset;
} fg_place;

/* That of the distinct value that has `rank` before it in its `block`. `crowded` has the distinct
   values of the crowded cells. The size is 0 if there is no such value. */
fg_place fg_find_rank(const fg_census *census, fg_occupancy crowded, int block, int rank);

#endif
