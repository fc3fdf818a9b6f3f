#include "arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

struct fg_allocation {
  struct fg_allocation *previous;
};

fg_arena_account fg_arenas;

static char *align_up(void *memory, size_t alignment) {
  return (char *)memory + (alignment - (uintptr_t)memory % alignment) % alignment;
}

void fg_advise_huge_pages(void *memory, size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < 2 * (size_t)HUGE_PAGE) return;
  char *first = align_up(memory, HUGE_PAGE);
  const size_t rest = bytes - (size_t)(first - (char *)memory);
  (void)madvise(first, rest - rest % HUGE_PAGE, MADV_HUGEPAGE);
#else
  (void)memory;
  (void)bytes;
#endif
}

static void *take(fg_arena *arena, size_t count, size_t size, int zeroed) {
  const size_t overhead = sizeof(struct fg_allocation) + ALIGNMENT;
  const int sabotaged = fg_sabotaged();
  const int fits = count <= (SIZE_MAX - overhead) / size && !sabotaged;
  const size_t bytes = count * size + overhead;
  struct fg_allocation *allocation = NULL;
  if (fits) allocation = zeroed ? calloc(1, bytes) : malloc(bytes);
  if (!allocation) {
    arena->failed = 1;
    return NULL;
  }
  allocation->previous = arena->last;
  arena->last = allocation;
  fg_advise_huge_pages(allocation, count * size);
  fg_arenas.live++;
  char *memory = align_up(allocation + 1, ALIGNMENT);
#ifdef __SANITIZE_ADDRESS__
  /* Otherwise the room left by alignment would hide short overruns. */
  ASAN_POISON_MEMORY_REGION(memory + count * size,
                            (char *)allocation + bytes - (memory + count * size));
#endif
  return memory;
}

void *fg_take(fg_arena *arena, size_t count, size_t size) { return take(arena, count, size, 1); }

void *fg_take_dirty(fg_arena *arena, size_t count, size_t size) {
  return take(arena, count, size, 0);
}

void fg_arena_free(fg_arena *arena) {
  while (arena->last) {
    struct fg_allocation *previous = arena->last->previous;
    free(arena->last);
    fg_arenas.live--;
    arena->last = previous;
  }
  arena->failed = 0;
}
