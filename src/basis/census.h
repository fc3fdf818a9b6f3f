/* Counts and ranks the distinct values of a column that several processes hold, from about eleven
   bits of each value.

   All of them lay one fine grid over the values, and each says which cells its own occupy. A value
   alone in its cell is known to be distinct, and its rank is known too. Only the few that share a
   cell have to be sent whole and compared. */
#ifndef FG_CENSUS_H
#define FG_CENSUS_H

#include <stdint.h>

#include "core/arena.h"

/* Cells are counted in blocks of this many. */
enum { FG_BLOCK_CELLS = 4096 };

/* The segments between increasing `breaks` each have `blocks` blocks of equal cells. */
typedef struct {
  const double *breaks;
  int segments, blocks;
} fg_grid;

/* The cells of `n` ascending values, in the code of Elias and Fano: value i, in cell c, has the
   byte c % 256 in `low` and sets bit i + c / 256 of `high`. `before` has the number of values
   before each segment, and then n. */
typedef struct {
  int64_t n;
  int *before;
  uint8_t *low;
  uint64_t *high;
} fg_occupancy;

/* The length of `high`. */
int64_t fg_occupancy_words(const fg_grid *grid, int64_t n);

void fg_encode_cells(const fg_grid *grid, const double *sorted, fg_occupancy *code);

/* Writes how many of the ascending values come before each of `count` ascending blocks. */
void fg_block_starts(const fg_grid *grid, const double *sorted, int64_t n, const int *blocks,
                     int64_t count, int *starts);

/* Adds each of the ascending values to its block's count. */
void fg_count_blocks(const fg_grid *grid, const double *sorted, int64_t n, int *counts);

/* Writes how many values of each block are `alone` in their cells. Each other value sets its bit in
   `crowded`, which has zeroed words for each of the `holders`. */
fg_status fg_take_census(const fg_grid *grid, const fg_occupancy *codes, int holders, int threads,
                         fg_arena *arena, int *alone, uint64_t *const *crowded);

#endif
