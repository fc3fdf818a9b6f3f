/* The series of patches.h. With a knot at t and a row at z, both complex and from the centre, and
   with w = z / t and L = log |t|^2, the kernel |t - z|^2 log |t - z|^2 is the real part of

     |t|^2 (L - 2 (L + 1) w + 2 sum_{p >= 2} w^p / (p (p - 1)))
       + |z|^2 (L + 2 - 2 sum_{p >= 1} w^p / (p (p + 1))).

   The rows' side is in units of the patch's radius. */
#ifndef FG_TILE_PATCHES_H
#define FG_TILE_PATCHES_H

#include <string.h>

#include "patches.h"
#include "tile_multiply.h"

/* Writes the parts of v^p times `plain` and then times `squared`, for each p, `ld` apart. With
   `log_t2` they have the series' factors too. */
FG_ROW void put_powers(fg_real v_re, fg_real v_im, fg_real plain, fg_real squared,
                       const fg_real *log_t2, double *out, size_t ld) {
  fg_real re = fg_splat(1);
  fg_real im = fg_splat(0);
  FG_UNROLL
  for (int p = 0; p < FG_POWERS; p++, out += 4 * ld) {
    fg_real a = plain;
    fg_real b = squared;
    if (log_t2) {
      a *= p == 0 ? *log_t2 : (p == 1 ? -2 * (*log_t2 + 1) : fg_splat(2.0 / (p * (p - 1))));
      b *= p == 0 ? *log_t2 + 2 : fg_splat(-2.0 / (p * (p + 1)));
    }
    fg_store(out, a * re);
    fg_store(out + ld, a * im);
    fg_store(out + 2 * ld, b * re);
    fg_store(out + 3 * ld, b * im);
    const fg_real next = re * v_re - im * v_im;
    im = re * v_im + im * v_re;
    re = next;
  }
}

/* Adds the far ones among `count` knots from `first` to the series, and notes which they are. */
static void add_far_knots(const fg_cpu_margin *margin, fg_patch *patch, int first, int count,
                          double *is_far) {
  const fg_disc disc = patch->disc;
  const double r2 = disc.radius * disc.radius;
  const double *knots = margin->basis.knots + first;
  const fg_real zero = fg_splat(0);
  for (int k = 0; k < count; k += FG_LANES) {
    const fg_real re = fg_load(knots + k) - disc.centre[0];
    const fg_real im = fg_load(knots + margin->basis.n_knots + k) - disc.centre[1];
    const fg_real t2 = re * re + im * im;
    const fg_mask far = t2 > FG_FAR_RADII * FG_FAR_RADII * r2 + 1e-300;
    const fg_real log_t2 = fg_log_normal(fg_select(far, t2, fg_splat(1)));
    /* The conjugate of radius / t, so that a real part is a plain sum of products. */
    put_powers(fg_select(far, disc.radius * re / t2, zero),
               fg_select(far, disc.radius * im / t2, zero), fg_select(far, t2, zero),
               fg_select(far, fg_splat(r2), zero), &log_t2, patch->block + k, FG_KNOT_BLOCK);
    fg_store(is_far + k, fg_select(far, fg_splat(1), zero));
  }
  const size_t pitch = margin->pitch;
  for (size_t i = 0; i < FG_SERIES_TERMS; i += PANEL) {
    const panel product = {patch->block + i * FG_KNOT_BLOCK,
                           FG_KNOT_BLOCK,
                           1,
                           margin->basis.coef + first * pitch,
                           pitch,
                           patch->series + i * pitch,
                           pitch,
                           count};
    multiply_panel(&product, 0, margin->pitch);
  }
}

static void enter_patch(const fg_cpu_margin *margin, fg_patch *patch) {
  const fg_margin *basis = &margin->basis;
  const size_t pitch = margin->pitch;
  const int n = basis->n_knots;
  size_t near = 0;
  memset(patch->series, 0, sizeof(double) * FG_SERIES_TERMS * pitch);
  for (int first = 0; first < n; first += FG_KNOT_BLOCK) {
    const int count = n - first < FG_KNOT_BLOCK ? n - first : FG_KNOT_BLOCK;
    double is_far[FG_KNOT_BLOCK] = {0};
    add_far_knots(margin, patch, first, count, is_far);
    for (int k = first; k < first + count; k++) {
      if (is_far[k - first] > 0) continue;
      patch->knots[near] = basis->knots[k];
      patch->knots[n + near] = basis->knots[n + k];
      memcpy(patch->coef + near++ * pitch, basis->coef + k * pitch, sizeof(double) * pitch);
    }
  }
  memmove(patch->knots + near, patch->knots + n, sizeof(double) * near);
  memcpy(patch->coef + near * pitch, basis->coef + n * pitch,
         sizeof(double) * basis->n_monomials * pitch);
  patch->near.basis.n_knots = (int)near;
  patch->near.basis.knots = patch->knots;
  patch->near.basis.coef = patch->coef;
}

/* Adds the series to `sums`, for PANEL points whose shifted inputs are x and y. */
static void add_series(const fg_patch *patch, const double *x, const double *y, double *sums) {
  const fg_disc disc = patch->disc;
  const size_t pitch = patch->near.pitch;
  const double rate = disc.radius > 1e-300 ? 1 / disc.radius : 0;
  double terms[FG_SERIES_TERMS * PANEL];
  for (int r = 0; r < PANEL; r += FG_LANES) {
    const fg_real re = (fg_load(x + r) - disc.centre[0]) * rate;
    const fg_real im = (fg_load(y + r) - disc.centre[1]) * rate;
    put_powers(re, im, fg_splat(1), re * re + im * im, NULL, terms + r, PANEL);
  }
  const panel product = {terms, 1, PANEL, patch->series, pitch, sums, pitch, FG_SERIES_TERMS};
  multiply_panel(&product, 0, (int)pitch);
}

#endif
