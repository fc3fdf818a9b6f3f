#include "triangle.h"

#include <math.h>
#include <string.h>

#include "core/dense.h"
#include "cpu/threads.h"

enum { TILE_DOUBLES = 1 << 17, LEAST_ROWS = 512 };

/* Each tile of rows goes beneath the triangle so far. A reflection is zero wherever its column was,
   so the triangle keeps its zeros. */
fg_status fg_triangle(const fg_tall *tall, fg_context *context, fg_arena *arena, double *r) {
  const int q = tall->columns;
  const int most =
      (int)fmin((double)tall->n, fmax(fmax((double)TILE_DOUBLES / q, 4.0 * q), LEAST_ROWS));
  const int ld = (q + most) / 16 * 16 + 24;
  double *a = fg_doubles(arena, (size_t)ld * q);
  double *roots = fg_doubles(arena, most);
  double *work = fg_doubles(arena, (size_t)FG_QR_WORK * q);
  FG_TRY(fg_arena_status(arena));
  for (int64_t top = 0; top < tall->n; top += most) {
    const int count = tall->n - top < most ? (int)(tall->n - top) : most;
    FG_TRY(fg_poll(context));
    for (int i = 0; i < count; i++) roots[i] = tall->weights ? sqrt(tall->weights[top + i]) : 1;
    for (size_t j = 0; j < (size_t)q; j++) {
      const double *from = tall->x[j] + top;
      double *to = a + q + j * ld;
      FG_OMP(simd)
      for (int i = 0; i < count; i++) to[i] = roots[i] * from[i];
    }
    fg_qr(q + count, q, a, ld, work);
  }
  for (size_t j = 0; j < (size_t)q; j++) memcpy(r + j * q, a + j * ld, sizeof(double) * q);
  return FG_OK;
}
