/* The functions of products.h. The including file sets FG_LANES and the instruction set. */
#include "products.h"
#include "vector.h"

enum { TOGETHER = 4 };

static void add_band(const double *band, size_t length, const double *v, double *out) {
  for (size_t row = length - FG_WIDEST; row < length; row += TOGETHER, band += TOGETHER * length) {
    fg_real sums[TOGETHER] = {{0}};
    fg_real own[TOGETHER];
    FG_UNROLL
    for (size_t r = 0; r < TOGETHER; r++) own[r] = fg_splat(v[row + r]);
    for (size_t j = 0; j < length; j += FG_LANES) {
      const fg_real across = fg_load(v + j);
      fg_real total = fg_load(out + j);
      FG_UNROLL
      for (size_t r = 0; r < TOGETHER; r++) {
        const fg_real entry = fg_load(band + r * length + j);
        sums[r] += entry * across;
        total += entry * own[r];
      }
      fg_store(out + j, total);
    }
    FG_UNROLL
    for (size_t r = 0; r < TOGETHER; r++) out[row + r] += fg_lane_sum(sums[r]);
  }
}

/* A last, short group repeats its last column. */
static void project(const double *a, size_t rows, size_t ld, int columns, const double *x,
                    double *out) {
  for (int c = 0; c < columns; c += TOGETHER) {
    const double *own[TOGETHER];
    fg_real sums[TOGETHER] = {{0}};
    for (int r = 0; r < TOGETHER; r++) own[r] = a + (c + r < columns ? c + r : columns - 1) * ld;
    for (size_t i = 0; i < rows; i += FG_LANES) {
      FG_UNROLL
      for (size_t r = 0; r < TOGETHER; r++) sums[r] += fg_load(x + i) * fg_load(own[r] + i);
    }
    FG_UNROLL
    for (int r = 0; r < TOGETHER; r++) {
      if (c + r < columns) out[c + r] = fg_lane_sum(sums[r]);
    }
  }
}

static void subtract(const double *a, size_t rows, size_t ld, int columns, const double *x,
                     double *y) {
  int c = 0;
  for (; c + TOGETHER <= columns; c += TOGETHER, a += TOGETHER * ld) {
    const double own[TOGETHER] = {x[c], x[c + 1], x[c + 2], x[c + 3]};
    for (size_t i = 0; i < rows; i += FG_LANES) {
      fg_real rest = fg_load(y + i);
      FG_UNROLL
      for (size_t r = 0; r < TOGETHER; r++) rest -= own[r] * fg_load(a + r * ld + i);
      fg_store(y + i, rest);
    }
  }
  for (; c < columns; c++, a += ld) {
    for (size_t i = 0; i < rows; i += FG_LANES)
      fg_store(y + i, fg_load(y + i) - x[c] * fg_load(a + i));
  }
}

static void scale(const double *x, size_t length, double factor, double *out) {
  for (size_t i = 0; i < length; i += FG_LANES) fg_store(out + i, factor * fg_load(x + i));
}

#define FG_PRODUCT_TABLE                                                                           \
  { add_band, project, subtract, scale }
