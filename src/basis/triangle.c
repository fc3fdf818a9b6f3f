#include "triangle.h"

#include <math.h>
#include <string.h>

#include "core/dense.h"
#include "cpu/threads.h"

enum { TILE_DOUBLES = 1 << 17, LEAST_ROWS = 512, MOST_STACKS = 16, ALL_DOUBLES = 1 << 25 };

/* A triangle of q by q, with room beneath for a tile of rows. */
typedef struct {
  int q, tile, ld;
  double *a, *roots, *work;
} stack;

/* A reflection is zero wherever its column was, so the triangle keeps its zeros. */
static void absorb(const stack *s, int count) { fg_qr(s->q + count, s->q, s->a, s->ld, s->work); }

static void absorb_rows(const stack *s, const fg_tall *tall, int64_t top) {
  const int count = tall->n - top < s->tile ? (int)(tall->n - top) : s->tile;
  for (int i = 0; i < count; i++) s->roots[i] = tall->weights ? sqrt(tall->weights[top + i]) : 1;
  for (size_t j = 0; j < (size_t)s->q; j++) {
    const double *from = tall->x[j] + top;
    double *to = s->a + s->q + j * s->ld;
    FG_OMP(simd)
    for (int i = 0; i < count; i++) to[i] = s->roots[i] * from[i];
  }
  absorb(s, count);
}

static void copy_triangle(const stack *s, double *to, size_t ld) {
  for (size_t j = 0; j < (size_t)s->q; j++)
    memcpy(to + j * ld, s->a + j * s->ld, sizeof(double) * s->q);
}

/* Stacks take the tiles in turn and are merged at the end. Their number depends on the sizes alone,
   so threads do not change the result. */
fg_status fg_triangle(const fg_tall *tall, fg_context *context, fg_arena *arena, double *r) {
  const int q = tall->columns;
  const int tile =
      (int)fmin((double)tall->n, fmax(fmax((double)TILE_DOUBLES / q, 4.0 * q), LEAST_ROWS));
  const int ld = (q + tile) / 16 * 16 + 24;
  const double worthwhile = fmin((double)tall->n / tile / 4, (double)ALL_DOUBLES / ld / q);
  const int count = (int)fmax(1, fmin(MOST_STACKS, worthwhile));
  stack stacks[MOST_STACKS] = {0};
  for (int k = 0; k < count; k++) {
    stacks[k] = (stack){q,
                        tile,
                        ld,
                        fg_doubles(arena, (size_t)ld * q),
                        fg_doubles(arena, tile),
                        fg_doubles(arena, (size_t)FG_QR_WORK * q)};
  }
  FG_TRY(fg_arena_status(arena));
  for (int64_t first = 0; first < tall->n; first += (int64_t)count * tile) {
    FG_TRY(fg_poll(context));
    /* Outside a parallel region, fg_qr() has the threads itself. */
    if (count == 1) {
      absorb_rows(stacks, tall, first);
      continue;
    }
    FG_PARALLEL_FOR(fg_algebra_threads(count), schedule(dynamic))
    for (int64_t k = 0; k < count; k++) {
      if (first + k * tile < tall->n) absorb_rows(stacks + k, tall, first + k * tile);
    }
  }
  for (int k = 1; k < count; k++) {
    copy_triangle(stacks + k, stacks->a + q, ld);
    absorb(stacks, q);
  }
  copy_triangle(stacks, r, q);
  return FG_OK;
}
