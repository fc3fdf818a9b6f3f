/* Host memory that is freed all at once, so that no error path has its own clean-up. */
#ifndef FG_ARENA_H
#define FG_ARENA_H

#include <stddef.h>

#include "status.h"

/* Starts as {0}. After a failed request `failed` stays set: check once after a group. */
typedef struct {
  struct fg_allocation *last;
  int failed;
  size_t middling; /* the bytes asked for in requests that slabs can serve */
  char *slab;      /* the unused part of the last one */
  size_t slab_left;
} fg_arena;

/* For tests: how many requests have not been freed, and if positive, which one from now will fail.
   Only the main thread uses arenas. */
typedef struct {
  int live, countdown;
} fg_arena_account;

extern fg_arena_account fg_arenas;

/* Counts a request for memory, and says whether it is the one to fail. */
static inline int fg_sabotaged(void) {
  return fg_arenas.countdown > 0 && --fg_arenas.countdown == 0;
}

/* Zeroed and aligned to 64 bytes, or NULL. */
void *fg_take(fg_arena *arena, size_t count, size_t size);

/* The same but not zeroed, for large arrays that threads are about to fill. */
void *fg_take_dirty(fg_arena *arena, size_t count, size_t size);

static inline double *fg_doubles(fg_arena *arena, size_t count) {
  return fg_take(arena, count, sizeof(double));
}

static inline fg_status fg_arena_status(const fg_arena *arena) {
  return arena->failed ? FG_NO_MEMORY : FG_OK;
}

void fg_arena_free(fg_arena *arena);

/* Asks for huge pages under memory not yet touched: first writes then cost several times less. */
void fg_advise_huge_pages(void *memory, size_t bytes);

#endif
