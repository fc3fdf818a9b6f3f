#include "sphere.h"

#include <string.h>

#include "chord.h"
#include "cpu/kernels.h"
#include "cpu/threads.h"
#include "radial.h"

enum { BATCH = 32, STRIP = 512, ENTRIES_PER_POLL = 1 << 26 };

/* Taking out quarter turns before converting is exact. */
static void sincos_degrees(double angle, double *sine, double *cosine) {
  if (fabs(angle) > 360) angle = fmod(angle, 360);
  const int quarters = (int)(angle / 90 + 4.5);
  const double rest = (angle - 90 * (quarters - 4)) * 0.017453292519943295;
  const double s = sin(rest);
  const double c = cos(rest);
  const double turns[] = {s, c, -s, -c};
  *sine = turns[quarters % 4];
  *cosine = turns[(quarters + 1) % 4];
}

void fg_unit_vectors(const double *latitude, const double *longitude, int64_t n, int radians,
                     int threads, double *const *out) {
  FG_PARALLEL_FOR(fg_threads_for(threads, n / 8192), schedule(static))
  for (int64_t i = 0; i < n; i++) {
    const double angles[2] = {latitude[i], longitude[i]};
    double sine[2];
    double cosine[2];
    for (int j = 0; j < 2; j++) {
      if (radians) {
        sine[j] = sin(angles[j]);
        cosine[j] = cos(angles[j]);
      } else {
        sincos_degrees(angles[j], &sine[j], &cosine[j]);
      }
    }
    out[0][i] = cosine[0] * cosine[1];
    out[1][i] = cosine[0] * sine[1];
    out[2][i] = sine[0];
  }
}

/* The recurrence runs on the steps P_l - P_(l-1). Forming 1 - w would round away a small w, with
   an error that grows as the square of the degree. */
void fg_legendre_series(const double *coef, int lmax, const double *w, int64_t n, int threads,
                        double *even, double *odd) {
  FG_PARALLEL_FOR(fg_threads_for(threads, n * lmax / 500000), schedule(static))
  for (int64_t top = 0; top < n; top += BATCH) {
    const size_t bytes = sizeof(double) * (n - top < BATCH ? n - top : BATCH);
    double at[BATCH] = {0};
    double value[BATCH];
    double step[BATCH] = {0};
    double sums[2][BATCH] = {{0}};
    memcpy(at, w + top, bytes);
    for (int i = 0; i < BATCH; i++) value[i] = 1;
    for (int l = 1; l <= lmax; l++) {
      const double carried = (l - 1.0) / l;
      const double pulled = (2.0 * l - 1) / l;
      FG_OMP(simd)
      for (int i = 0; i < BATCH; i++) {
        step[i] = carried * step[i] - pulled * at[i] * value[i];
        value[i] += step[i];
        sums[l % 2][i] += coef[l - 1] * value[i];
      }
    }
    memcpy(even + top, sums[0], bytes);
    memcpy(odd + top, sums[1], bytes);
  }
}

/* The engine's kernel runs along its knots. Columns are wanted here, so a strip of the points
   stands as the knots, and each centre as a point. */
static void fill_strip(const fg_sphere_matrix *matrix, const fg_kernels *simd, int64_t top,
                       double *out) {
  const int64_t n = matrix->points.n;
  const size_t k = matrix->k;
  const int count = n - top < STRIP ? (int)(n - top) : STRIP;
  const size_t bytes = sizeof(double) * count;
  double points[3 * STRIP + FG_WIDEST] = {0};
  double first[STRIP] = {0};
  double spare[STRIP];
  double sums[STRIP] = {0};
  for (size_t j = 0; j < 3; j++) memcpy(points + j * count, matrix->points.x[j] + top, bytes);
  const fg_margin strip = {
      .n_inputs = 3, .n_knots = count, .knots = points, .radial = matrix->kernel};

  for (size_t j = 0; j < k; j++) {
    const double centre[3] = {matrix->centres[j], matrix->centres[j + k],
                              matrix->centres[j + 2 * k]};
    if (matrix->constrained && j == 0) {
      simd->radial(&strip, centre, first);
      memcpy(sums, first, bytes);
      continue;
    }
    double *column = out + top + (j - matrix->constrained) * n;
    /* The kernel writes whole vectors. */
    simd->radial(&strip, centre, count == STRIP ? column : spare);
    if (count < STRIP) memcpy(column, spare, bytes);
    if (!matrix->constrained) continue;
    FG_OMP(simd)
    for (int i = 0; i < count; i++) sums[i] += column[i];
  }
  if (!matrix->constrained) return;
  for (int i = 0; i < count; i++) sums[i] = fg_reflection(first[i], sums[i], sqrt((double)k));
  for (size_t j = 0; j + 1 < k; j++) {
    double *column = out + top + j * n;
    FG_OMP(simd)
    for (int i = 0; i < count; i++) column[i] -= sums[i];
  }
}

/* Every strip crosses every column, so threads would otherwise queue for the same fresh pages. */
static fg_status touch_pages(double *out, int64_t count, int threads, const fg_context *context) {
  for (int64_t start = 0; start < count; start += ENTRIES_PER_POLL) {
    const int64_t end = start + ENTRIES_PER_POLL < count ? start + ENTRIES_PER_POLL : count;
    FG_TRY(fg_poll(context));
    FG_PARALLEL_FOR(threads, schedule(static))
    for (int64_t i = start; i < end; i += 512) out[i] = 0;
  }
  return FG_OK;
}

fg_status fg_sphere_fill(const fg_sphere_matrix *matrix, int simd, fg_context *context,
                         fg_arena *arena, double *out) {
  const fg_kernels *kernels = fg_supported_kernels(simd);
  const int64_t n = matrix->points.n;
  const int threads = fg_threads_for(matrix->threads, n * matrix->k / 100000);
  const int64_t wave = ((int64_t)ENTRIES_PER_POLL / matrix->k / STRIP + 1) * STRIP * threads;
  fg_sphere_matrix aligned = *matrix;
  aligned.kernel.table = fg_aligned_table(&matrix->kernel, arena);
  FG_TRY(fg_arena_status(arena));
  if (threads > 1)
    FG_TRY(touch_pages(out, n * (matrix->k - matrix->constrained), threads, context));
  for (int64_t start = 0; start < n; start += wave) {
    const int64_t end = start + wave < n ? start + wave : n;
    FG_TRY(fg_poll(context));
    FG_PARALLEL_FOR(threads, schedule(dynamic, 4))
    for (int64_t top = start; top < end; top += STRIP) fill_strip(&aligned, kernels, top, out);
  }
  return FG_OK;
}
