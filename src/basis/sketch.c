#include "sketch.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  uint64_t hash;
  int64_t row;
} entry;

/* One to one in a single coordinate. Points of several collide too seldom to matter. */
static uint64_t hash_point(const double *const *x, int dimension, int64_t row) {
  uint64_t hash = 0;
  for (int j = 0; j < dimension; j++) {
    const double value = x[j][row] + 0.0; /* which makes -0 into 0 */
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    hash = (hash ^ bits) + 0x9e3779b97f4a7c15ULL;
    hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9ULL;
    hash = (hash ^ (hash >> 27)) * 0x94d049bb133111ebULL;
    hash ^= hash >> 31;
  }
  return hash;
}

static int compare(const void *left, const void *right) {
  const uint64_t a = ((const entry *)left)->hash;
  const uint64_t b = ((const entry *)right)->hash;
  return (a > b) - (a < b);
}

/* Sorts the entries, and keeps the first `most` that differ. */
static int64_t prune(entry *entries, int64_t count, int64_t most) {
  qsort(entries, count, sizeof *entries, compare);
  int64_t kept = 0;
  for (int64_t i = 0; i < count && kept < most; i++) {
    if (kept == 0 || entries[i].hash != entries[kept - 1].hash) entries[kept++] = entries[i];
  }
  return kept;
}

fg_status fg_sketch(const double *const *x, int dimension, int64_t n, int64_t most, fg_arena *arena,
                    int64_t *rows, int64_t *count) {
  enum { RECENT = 1 << 16 };
  entry *entries = fg_take_dirty(arena, 2 * most, sizeof(entry));
  /* Remembering some of the hashes spares the sort most of a tied column's repeats. */
  uint64_t *recent = fg_take(arena, RECENT, sizeof(uint64_t));
  FG_TRY(fg_arena_status(arena));
  uint64_t bound = UINT64_MAX;
  int64_t held = 0;
  for (int64_t i = 0; i < n; i++) {
    const uint64_t hash = hash_point(x, dimension, i);
    if (hash > bound || (hash != 0 && recent[hash % RECENT] == hash)) continue;
    recent[hash % RECENT] = hash;
    entries[held++] = (entry){hash, i};
    if (held < 2 * most) continue;
    held = prune(entries, held, most);
    if (held == most) bound = entries[most - 1].hash;
  }
  *count = prune(entries, held, most);
  for (int64_t i = 0; i < *count; i++) rows[i] = entries[i].row;
  return FG_OK;
}
