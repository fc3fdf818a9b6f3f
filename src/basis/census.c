#include "census.h"

#include <math.h>
#include <string.h>

#include "cpu/threads.h"

enum { LOW_BITS = 8, WORD = 64 };

static int64_t segment_cells(const fg_grid *grid) { return (int64_t)grid->blocks * FG_BLOCK_CELLS; }

int64_t fg_occupancy_words(const fg_grid *grid, int64_t n) {
  return (n + (grid->segments * segment_cells(grid) >> LOW_BITS)) / WORD + 1;
}

/* Where ascending values fall. Halving keeps a segment's width finite. */
typedef struct {
  const fg_grid *grid;
  int segment;
  double end, half_start, scale, last;
  int64_t first;
} cursor;

static cursor enter_segment(const fg_grid *grid, int segment) {
  const double *ends = grid->breaks + segment;
  const int64_t cells = segment_cells(grid);
  const double scale = (double)cells / (ends[1] / 2 - ends[0] / 2);
  return (cursor){.grid = grid,
                  .segment = segment,
                  .end = segment + 1 < grid->segments ? ends[1] : NAN,
                  .half_start = ends[0] / 2,
                  .scale = isfinite(scale) ? scale : 0,
                  .last = (double)(cells - 1),
                  .first = segment * cells};
}

static inline int64_t advance_to(cursor *at, double x) {
  while (x >= at->end) *at = enter_segment(at->grid, at->segment + 1);
  const double place = (x / 2 - at->half_start) * at->scale;
  return at->first + (int64_t)(place > 0 ? (place < at->last ? place : at->last) : 0);
}

void fg_encode_cells(const fg_grid *grid, const double *sorted, fg_occupancy *code) {
  const int64_t n = code->n;
  uint8_t *restrict low = code->low;
  uint64_t *restrict high = code->high;
  memset(high, 0, sizeof *high * fg_occupancy_words(grid, n));
  cursor at = enter_segment(grid, 0);
  int started = 0;
  for (int64_t i = 0; i < n; i++) {
    const uint64_t cell = advance_to(&at, sorted[i]);
    while (started <= at.segment) code->before[started++] = (int)i;
    const uint64_t bit = i + (cell >> LOW_BITS);
    low[i] = (uint8_t)cell;
    high[bit / WORD] |= (uint64_t)1 << bit % WORD;
  }
  while (started <= grid->segments) code->before[started++] = (int)n;
}

void fg_block_starts(const fg_grid *grid, const double *sorted, int64_t n, const int *blocks,
                     int64_t count, int *starts) {
  cursor at = enter_segment(grid, 0);
  int64_t i = 0;
  for (int64_t b = 0; b < count; b++) {
    /* Strides that land before the block pass over most of the values. */
    for (int64_t stride = 64; stride > 0; stride /= 8) {
      for (cursor ahead = at; i + stride <= n; i += stride, at = ahead) {
        if (advance_to(&ahead, sorted[i + stride - 1]) / FG_BLOCK_CELLS >= blocks[b]) break;
      }
    }
    starts[b] = (int)i;
  }
}

void fg_count_blocks(const fg_grid *grid, const double *sorted, int64_t n, int *counts) {
  cursor at = enter_segment(grid, 0);
  for (int64_t i = 0; i < n; i++) counts[advance_to(&at, sorted[i]) / FG_BLOCK_CELLS]++;
}

/* Writes the cells of a holder's values in one segment, counted from the segment's first. */
static void decode(const fg_grid *grid, const fg_occupancy *code, int segment, uint32_t *cells) {
  const int64_t skipped = segment * segment_cells(grid) >> LOW_BITS;
  const int64_t end = code->before[segment + 1];
  int64_t i = code->before[segment];
  int64_t w = (skipped + i) / WORD;
  for (uint64_t keep = ~(uint64_t)0 << (skipped + i) % WORD; i < end; w++, keep = ~(uint64_t)0) {
    for (uint64_t word = code->high[w] & keep; word && i < end; word &= word - 1, i++) {
      const int64_t high = w * WORD + __builtin_ctzll(word) - i - skipped;
      *cells++ = (uint32_t)(high << LOW_BITS | code->low[i]);
    }
  }
}

static int64_t segment_size(const fg_occupancy *code, int segment) {
  return code->before[segment + 1] - code->before[segment];
}

/* `marks` has two bits for each cell: whether it has a value, and whether it has another. */
static void count_segment(const fg_grid *grid, const fg_occupancy *codes, int holders, int segment,
                          uint32_t *cells, uint8_t *marks, int *alone, uint64_t *const *crowded) {
  int64_t count = 0;
  for (int h = 0; h < holders; h++) {
    decode(grid, &codes[h], segment, cells + count);
    count += segment_size(&codes[h], segment);
  }
  memset(marks, 0, segment_cells(grid) / 4);
  for (int64_t i = 0; i < count; i++) {
    const unsigned bit = 1U << cells[i] % 4;
    const unsigned old = marks[cells[i] / 4];
    marks[cells[i] / 4] = (uint8_t)(old | bit | (old & bit) << 4);
  }
  memset(alone, 0, sizeof *alone * grid->blocks);
  for (int h = 0; h < holders; h++) {
    const int64_t end = codes[h].before[segment + 1];
    for (int64_t i = codes[h].before[segment]; i < end; i++, cells++) {
      if (marks[*cells / 4] & 16U << *cells % 4) {
        /* Neighbouring segments can share a word. */
        FG_OMP(atomic)
        crowded[h][i / WORD] |= (uint64_t)1 << i % WORD;
      } else {
        alone[*cells / FG_BLOCK_CELLS]++;
      }
    }
  }
}

fg_status fg_take_census(const fg_grid *grid, const fg_occupancy *codes, int holders, int threads,
                         fg_arena *arena, int *alone, uint64_t *const *crowded) {
  int64_t fullest = 0;
  for (int s = 0; s < grid->segments; s++) {
    int64_t size = 0;
    for (int h = 0; h < holders; h++) size += segment_size(&codes[h], s);
    fullest = size > fullest ? size : fullest;
  }
  threads = fg_threads_for(threads, grid->segments / 16);
  const int64_t bytes = segment_cells(grid) / 4;
  uint32_t *cells = fg_take_dirty(arena, threads * fullest, sizeof *cells);
  uint8_t *marks = fg_take_dirty(arena, threads * bytes, 1);
  FG_TRY(fg_arena_status(arena));
  FG_PARALLEL_FOR(threads, schedule(dynamic, 8))
  for (int s = 0; s < grid->segments; s++) {
    const int t = fg_thread_index();
    count_segment(grid, codes, holders, s, cells + t * fullest, marks + t * bytes,
                  alone + (int64_t)s * grid->blocks, crowded);
  }
  return FG_OK;
}
