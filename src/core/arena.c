#include "arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

struct fg_allocation {
  struct fg_allocation *previous;
};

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

void *fg_take(fg_arena *arena, size_t count, size_t size) {
  const size_t overhead = sizeof(struct fg_allocation) + ALIGNMENT;
  const int fits = count <= (SIZE_MAX - overhead) / size;
  struct fg_allocation *allocation = fits ? calloc(1, count * size + overhead) : NULL;
  if (!allocation) {
    arena->failed = 1;
    return NULL;
  }
  allocation->previous = arena->last;
  arena->last = allocation;
  fg_advise_huge_pages(allocation, count * size);
  return align_up(allocation + 1, ALIGNMENT);
}

void fg_arena_free(fg_arena *arena) {
  while (arena->last) {
    struct fg_allocation *previous = arena->last->previous;
    free(arena->last);
    arena->last = previous;
  }
  arena->failed = 0;
}
