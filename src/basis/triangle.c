#define USE_FC_LEN_T
#include "triangle.h"

#include <R_ext/Lapack.h>
#include <math.h>
#include <string.h>

#include "cpu/threads.h"

enum { TILE_DOUBLES = 1 << 17, LEAST_ROWS = 512, WIDEST_PANEL = 32 };

/* `a` has the triangle in its first q rows and `count` more beneath. dgeqrf() would leave the last
   128 columns to unblocked code, and most designs have few more than that. */
static void absorb(int q, int count, double *a, int ld, double *work) {
  const int panel = q > 400 ? WIDEST_PANEL : (q > 50 ? 16 : 8);
  double tau[WIDEST_PANEL];
  double t[WIDEST_PANEL * WIDEST_PANEL];
  int info = 0;
  for (int left = 0; left < q; left += panel) {
    const int width = q - left < panel ? q - left : panel;
    const int rest = q - left - width;
    const int m = q + count - left;
    double *v = a + left + (size_t)left * ld;
    F77_CALL(dgeqr2)(&m, &width, v, &ld, tau, work, &info);
    if (rest == 0) break;
    F77_CALL(dlarft)("F", "C", &m, &width, v, &ld, tau, t, &width FCONE FCONE);
    F77_CALL(dlarfb)
    ("L", "T", "F", "C", &m, &rest, &width, v, &ld, t, &width, v + (size_t)width * ld, &ld, work,
     &rest FCONE FCONE FCONE FCONE);
  }
}

/* A reflection is zero wherever its column was, so the triangle keeps its zeros. */
fg_status fg_triangle(const fg_tall *tall, fg_context *context, fg_arena *arena, double *r) {
  const int q = tall->columns;
  const int most =
      (int)fmin((double)tall->n, fmax(fmax((double)TILE_DOUBLES / q, 4.0 * q), LEAST_ROWS));
  const int ld = (q + most) / 16 * 16 + 24;
  double *a = fg_doubles(arena, (size_t)ld * q);
  double *roots = fg_doubles(arena, most);
  double *work = fg_doubles(arena, (size_t)WIDEST_PANEL * q);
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
    absorb(q, count, a, ld, work);
  }
  for (size_t j = 0; j < (size_t)q; j++) memcpy(r + j * q, a + j * ld, sizeof(double) * q);
  return FG_OK;
}
