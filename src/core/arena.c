#include "arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

/* Arrays too small for huge pages of their own share slabs, once an arena has many of them. */
enum { LEAST_IN_SLAB = 256 << 10, MOST_IN_SLAB = 2 * HUGE_PAGE, SLAB = 12 * HUGE_PAGE };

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

static void *allocate(fg_arena *arena, size_t size, int zeroed) {
  const size_t overhead = sizeof(struct fg_allocation) + ALIGNMENT;
  const size_t bytes = size + overhead;
  struct fg_allocation *allocation = zeroed ? calloc(1, bytes) : malloc(bytes);
  if (!allocation) return NULL;
  allocation->previous = arena->last;
  arena->last = allocation;
  fg_advise_huge_pages(allocation, size);
  fg_arenas.live++;
  char *memory = align_up(allocation + 1, ALIGNMENT);
#ifdef __SANITIZE_ADDRESS__
  /* Otherwise the room left by alignment would hide short overruns. */
  ASAN_POISON_MEMORY_REGION(memory + size, (char *)allocation + bytes - (memory + size));
#endif
  return memory;
}

static int suits_a_slab(fg_arena *arena, size_t size) {
#ifdef __SANITIZE_ADDRESS__
  /* A slab would hide overruns. */
  size = 0;
#endif
  if (size < LEAST_IN_SLAB || size >= MOST_IN_SLAB) return 0;
  arena->middling += size;
  return arena->middling > MOST_IN_SLAB;
}

static void *cut_from_slab(fg_arena *arena, size_t size, int zeroed) {
  const size_t span = (size / ALIGNMENT + 1) * ALIGNMENT;
  if (arena->slab_left < span) {
    char *slab = allocate(arena, SLAB, 0);
    if (!slab) return NULL;
    arena->slab = slab;
    arena->slab_left = SLAB;
  }
  char *memory = arena->slab;
  arena->slab += span;
  arena->slab_left -= span;
  return zeroed ? memset(memory, 0, size) : memory;
}

static void *take(fg_arena *arena, size_t count, size_t size, int zeroed) {
  void *memory = NULL;
  if (!fg_sabotaged() && count <= SIZE_MAX / 2 / size)
    memory =
        (suits_a_slab(arena, count * size) ? cut_from_slab : allocate)(arena, count * size, zeroed);
  arena->failed |= !memory;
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
  *arena = (fg_arena){0};
}
