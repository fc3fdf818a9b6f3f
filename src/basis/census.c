#include "census.h"

#include <math.h>
#include <string.h>

#include "cpu/threads.h"

enum { WORD = 64, BLOCK_WORDS = FG_BLOCK_CELLS / WORD, PARTS = 64, FEW = 32 };

/* Where ascending values fall. Halving keeps a segment's width finite. */
typedef struct {
  const fg_grid *grid;
  int segment;
  double end, half_start, scale, last;
  int64_t first;
} cursor;

static cursor enter_segment(const fg_grid *grid, int segment) {
  const double *ends = grid->breaks + segment;
  const int64_t cells = (int64_t)grid->blocks * FG_BLOCK_CELLS;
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

void fg_encode_cells(const fg_grid *grid, const double *sorted, int n, fg_occupancy code) {
  cursor at = enter_segment(grid, 0);
  int started = 0;
  for (int i = 0; i < n; i++) {
    const int64_t cell = advance_to(&at, sorted[i]);
    while (started <= cell / FG_BLOCK_CELLS) code.before[started++] = i;
    code.cells[i] = (uint16_t)cell;
  }
  while (started <= code.blocks) code.before[started++] = n;
}

void fg_pick_blocks(fg_occupancy whole, const int *picked, fg_occupancy part) {
  part.before[0] = 0;
  for (int b = 0; b < part.blocks; b++) {
    const int *ends = whole.before + picked[b];
    memcpy(part.cells + part.before[b], whole.cells + ends[0],
           sizeof *part.cells * (ends[1] - ends[0]));
    part.before[b + 1] = part.before[b] + ends[1] - ends[0];
  }
}

int64_t fg_values_in_cells(fg_occupancy code, const double *sorted, const double *cells,
                           int64_t count, double *out) {
  int64_t found = 0;
  int i = 0;
  for (int64_t c = 0; c < count; c++) {
    const int *ends = code.before + (int64_t)cells[c] / FG_BLOCK_CELLS;
    const uint16_t cell = (uint16_t)(int64_t)cells[c];
    for (i = i > ends[0] ? i : ends[0]; i < ends[1] && code.cells[i] <= cell; i++) {
      if (code.cells[i] < cell) continue;
      if (out) out[found] = sorted[i];
      found++;
    }
  }
  return found;
}

/* The cells of one block that have a value, and those that have another. */
typedef struct {
  uint64_t once[BLOCK_WORDS], twice[BLOCK_WORDS];
} marks;

/* Returns how many cells are occupied, and lists the `count` that are `crowded`. `twice` starts
 * clear. */
static int mark_block(const fg_census *census, int block, marks *seen, uint16_t *crowded,
                      int *count) {
  int occupied = 0;
  int listed = 0;
  memset(seen->once, 0, sizeof seen->once);
  for (int h = 0; h < census->holders; h++) {
    const uint16_t *cells = census->codes[h].cells;
    const int *ends = census->codes[h].before + block;
    const int end = ends[1];
    occupied += end - ends[0];
    for (int i = ends[0]; i < end; i++) {
      const unsigned cell = cells[i];
      const uint64_t bit = (uint64_t)1 << cell % WORD;
      const uint64_t old = seen->once[cell / WORD];
      seen->once[cell / WORD] = old | bit;
      if (__builtin_expect(!(old & bit), 1)) continue;
      occupied--;
      if (!(seen->twice[cell / WORD] & bit)) crowded[listed++] = (uint16_t)cell;
      seen->twice[cell / WORD] |= bit;
    }
  }
  *count = listed;
  return occupied;
}

/* Sorts the list of crowded cells, and clears their marks. */
static void order_crowded(marks *seen, uint16_t *crowded, int count) {
  for (int w = 0, i = 0; count > FEW && i < count; w++) {
    for (uint64_t word = seen->twice[w]; word; word &= word - 1)
      crowded[i++] = (uint16_t)(w * WORD + __builtin_ctzll(word));
  }
  for (int i = 0; i < count; i++) {
    const uint16_t cell = crowded[i];
    int j = i;
    for (; j > 0 && crowded[j - 1] > cell; j--) crowded[j] = crowded[j - 1];
    crowded[j] = cell;
    seen->twice[cell / WORD] = 0;
  }
}

static int first_block(const fg_census *census, int part) {
  return (int)((int64_t)census->blocks * part / PARTS);
}

static int64_t values_before(const fg_census *census, int block) {
  int64_t count = 0;
  for (int h = 0; h < census->holders; h++) count += census->codes[h].before[block];
  return count;
}

fg_status fg_take_census(const fg_census *census, fg_arena *arena, int *alone, double **crowded,
                         int64_t *count) {
  /* Each part lists its cells where its own values would start, and so touches little of this. */
  uint16_t *lists = fg_take_dirty(arena, values_before(census, census->blocks), sizeof *lists);
  int *sizes = fg_take_dirty(arena, census->blocks, sizeof *sizes);
  FG_TRY(fg_arena_status(arena));
  FG_PARALLEL_FOR(fg_threads_for(census->threads, census->blocks / 256), schedule(dynamic))
  for (int part = 0; part < PARTS; part++) {
    marks seen = {0};
    uint16_t *list = lists + values_before(census, first_block(census, part));
    for (int b = first_block(census, part); b < first_block(census, part + 1); list += sizes[b++]) {
      alone[b] = mark_block(census, b, &seen, list, &sizes[b]);
      alone[b] -= sizes[b];
      order_crowded(&seen, list, sizes[b]);
    }
  }
  *count = 0;
  for (int b = 0; b < census->blocks; b++) *count += sizes[b];
  double *next = *crowded = fg_take_dirty(arena, *count, sizeof(double));
  FG_TRY(fg_arena_status(arena));
  for (int part = 0; part < PARTS; part++) {
    const uint16_t *list = lists + values_before(census, first_block(census, part));
    for (int b = first_block(census, part); b < first_block(census, part + 1); b++) {
      for (int i = 0; i < sizes[b]; i++) *next++ = (double)b * FG_BLOCK_CELLS + *list++;
    }
  }
  return FG_OK;
}

fg_place fg_find_rank(const fg_census *census, fg_occupancy crowded, int block, int rank) {
  uint64_t once[BLOCK_WORDS] = {0};
  uint64_t used[BLOCK_WORDS / WORD] = {0};
  for (int h = 0; h < census->holders; h++) {
    const fg_occupancy code = census->codes[h];
    for (int i = code.before[block]; i < code.before[block + 1]; i++) {
      const unsigned w = code.cells[i] / WORD;
      once[w] |= (uint64_t)1 << code.cells[i] % WORD;
      used[w / WORD] |= (uint64_t)1 << w % WORD;
    }
  }
  int next = crowded.before[block];
  for (int u = 0; u < BLOCK_WORDS / WORD; u++) {
    for (; used[u]; used[u] &= used[u] - 1) {
      const int w = u * WORD + __builtin_ctzll(used[u]);
      for (uint64_t word = once[w]; word; word &= word - 1) {
        const int cell = w * WORD + __builtin_ctzll(word);
        const int first = next;
        while (next < crowded.before[block + 1] && crowded.cells[next] == cell) next++;
        const int size = next > first ? next - first : 1;
        if (rank < size) return (fg_place){(double)block * FG_BLOCK_CELLS + cell, size, rank};
        rank -= size;
      }
    }
  }
  return (fg_place){0};
}
