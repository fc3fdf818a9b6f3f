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

/* The least hashes so far, in order and without repeats, and the candidates to join them. */
typedef struct {
  entry *least, *candidates, *spare;
  int64_t most, n_least, n_candidates;
} sketch;

static void merge_candidates(sketch *s) {
  qsort(s->candidates, s->n_candidates, sizeof(entry), compare);
  entry *merged = s->spare;
  int64_t count = 0;
  for (int64_t i = 0, j = 0; count < s->most && (i < s->n_least || j < s->n_candidates);) {
    const int old =
        j == s->n_candidates || (i < s->n_least && s->least[i].hash <= s->candidates[j].hash);
    const entry next = old ? s->least[i++] : s->candidates[j++];
    if (count == 0 || next.hash != merged[count - 1].hash) merged[count++] = next;
  }
  s->spare = s->least;
  s->least = merged;
  s->n_least = count;
  s->n_candidates = 0;
}

static void offer(sketch *s, entry next) {
  if (s->n_least > 0 && next.hash <= s->least[s->n_least - 1].hash) {
    s->candidates[s->n_candidates++] = next;
    if (s->n_candidates == s->most) merge_candidates(s);
  } else if (s->n_least < s->most) {
    /* So rows that start with an earlier sketch need no sorting. */
    s->least[s->n_least++] = next;
  }
}

fg_status fg_sketch(const double *const *x, int dimension, int64_t n, int64_t most, fg_arena *arena,
                    int64_t *rows, int64_t *count) {
  enum { RECENT = 1 << 16 };
  sketch s = {.least = fg_take_dirty(arena, most, sizeof(entry)),
              .candidates = fg_take_dirty(arena, most, sizeof(entry)),
              .spare = fg_take_dirty(arena, most, sizeof(entry)),
              .most = most};
  /* Remembering some of the hashes spares the sort most of a tied column's repeats. */
  uint64_t *recent = fg_take(arena, RECENT, sizeof(uint64_t));
  FG_TRY(fg_arena_status(arena));
  for (int64_t i = 0; i < n; i++) {
    const uint64_t hash = hash_point(x, dimension, i);
    if (s.n_least == most && hash > s.least[most - 1].hash) continue;
    if (hash != 0 && recent[hash % RECENT] == hash) continue;
    recent[hash % RECENT] = hash;
    offer(&s, (entry){hash, i});
  }
  merge_candidates(&s);
  *count = s.n_least;
  for (int64_t i = 0; i < *count; i++) rows[i] = s.least[i].row;
  return FG_OK;
}
