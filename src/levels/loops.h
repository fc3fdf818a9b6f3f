/* The functions of kernels.h. The including file sets FG_LANES and the instruction set. */
#include <string.h>

#include "cpu/tile_multiply.h"
#include "kernels.h"
#include "transpose.h"

/* Matrices with levels come from memory, so their rows are asked for this many early. */
enum { AHEAD = 64 };

FG_ROW void prefetch_ahead(const double *row, size_t length, size_t count) {
  for (size_t j = 0; j < count * length; j += 8) __builtin_prefetch(row + AHEAD * length + j, 0, 2);
}

static void add_cross(const double *a, const double *b, int rows, int pitch, int upper,
                      double *sum) {
  for (int i = 0; i < pitch; i += PANEL) {
    const panel product = {a + i, 1, pitch, b, pitch, sum + (size_t)i * pitch, pitch, rows};
    multiply_panel(&product, upper ? i : 0, pitch);
  }
}

/* Some `vectors` of every row of the product, from `column`, with the terms of one `band`. */
FG_ROW void times_band(const double *a, int rows, size_t a_pitch, const fg_strip_map *b,
                       const int *band, int column, int vectors, double *out) {
  const size_t pitch = b->pitch;
  for (size_t r = 0; r < (size_t)rows; r += PANEL) {
    const panel product = {.a = a + r * a_pitch, a_pitch, 1, b->values, pitch};
    panel_sums sums;
    clear_sums(sums);
    add_products(&product, band[0], band[1], column, PANEL, vectors, sums);
    FG_UNROLL
    for (size_t i = 0; i < PANEL; i++) {
      FG_UNROLL
      for (size_t v = 0; v < (size_t)vectors; v++)
        fg_store(out + (r + i) * pitch + column + v * FG_LANES, sums[i][v]);
    }
  }
}

static void times(const double *a, int rows, int a_pitch, const fg_strip_map *b, double *out) {
  const int whole[2] = {0, b->depth};
  for (int j = 0; j < b->pitch;) {
    const int *band = b->bands ? b->bands[j / FG_WIDEST] : whole;
    const int vectors = (b->bands ? FG_WIDEST : b->pitch - j) >= 2 * FG_LANES ? 2 : 1;
    if (vectors == 2) times_band(a, rows, a_pitch, b, band, j, 2, out);
    if (vectors == 1) times_band(a, rows, a_pitch, b, band, j, 1, out);
    j += vectors * FG_LANES;
  }
}

FG_ROW void combine_sized(const fg_level_blocks *blocks, size_t rows, size_t columns,
                          const double *a, size_t pitch, double *out) {
  const fg_level_blocks own = *blocks;
  for (size_t l = 0; l < (size_t)own.count; l++, a += columns * pitch) {
    for (size_t i = 0; i < rows; i++, out += pitch) {
      const double *weights = own.values + l * own.step + i;
      for (size_t j = 0; j < pitch; j += FG_LANES) {
        fg_real sum = weights[0] * fg_load(a + j);
        for (size_t k = 1; k < columns; k++) sum += weights[k * rows] * fg_load(a + k * pitch + j);
        fg_store(out + j, sum);
      }
    }
  }
}

static void combine(const fg_level_blocks *blocks, const double *a, int pitch, double *out) {
  if (blocks->rows == 1 && blocks->columns == 1) {
    combine_sized(blocks, 1, 1, a, pitch, out);
  } else {
    combine_sized(blocks, blocks->rows, blocks->columns, a, pitch, out);
  }
}

FG_ROW double short_dot(const double *a, const double *b, int pitch) {
  fg_real sum = fg_splat(0);
  for (int j = 0; j < pitch; j += FG_LANES) sum += fg_load(a + j) * fg_load(b + j);
  return fg_lane_sum(sum);
}

static void block_dots(int count, int width, const double *a, const double *b, int pitch,
                       double *out) {
  const size_t k = width;
  for (size_t top = 0; top < count * k; top += k) {
    for (size_t j = top; j < top + k; j++) {
      for (size_t i = top; i < top + k; i++)
        *out++ = short_dot(a + i * pitch, b + j * pitch, pitch);
    }
  }
}

static void times_vector(const fg_packed_rows *a, const double *v, double *out) {
  const size_t n = a->length;
  const size_t rows = a->count;
  size_t r = 0;
  if (fills_a_vector(n)) {
    fg_real last = fg_load(v + n - FG_LANES);
    for (size_t j = 0; j < FG_LANES - 1 - (n - 1) % FG_LANES; j++) last[j] = 0;
    for (; r + FG_LANES <= rows; r += FG_LANES) {
      const double *top = a->values + r * n;
      fg_real sums[FG_LANES];
      prefetch_ahead(top, n, FG_LANES);
      FG_UNROLL
      for (size_t i = 0; i < FG_LANES; i++) sums[i] = last * fg_load(top + (i + 1) * n - FG_LANES);
      for (size_t j = 0; j + FG_LANES < n; j += FG_LANES) {
        FG_UNROLL
        for (size_t i = 0; i < FG_LANES; i++) sums[i] += fg_load(v + j) * fg_load(top + i * n + j);
      }
      fg_store(out + r, fg_lane_sums(sums));
    }
  }
  for (; r < rows; r++) {
    double sum = 0;
    for (size_t j = 0; j < n; j++) sum += a->values[r * n + j] * v[j];
    out[r] = sum;
  }
}

FG_ROW fg_real eight_rows(const double *top, size_t n, const double *u) {
  fg_real halves[2] = {{0}};
  FG_UNROLL
  for (size_t i = 0; i < 8; i++) halves[i % 2] += u[i] * fg_load(top + i * n);
  return halves[0] + halves[1];
}

static void add_rows(const fg_packed_rows *a, const double *u, double *restrict sum) {
  const size_t n = a->length;
  const size_t rows = a->count;
  size_t r = 0;
  if (fills_a_vector(n)) {
    fg_real last = fg_splat(0);
    for (; r + 8 <= rows; r += 8) {
      const double *top = a->values + r * n;
      prefetch_ahead(top, n, 8);
      for (size_t j = 0; j + FG_LANES < n; j += FG_LANES)
        fg_store(sum + j, fg_load(sum + j) + eight_rows(top + j, n, u + r));
      last += eight_rows(top + n - FG_LANES, n, u + r);
    }
    for (size_t j = (n - 1) / FG_LANES * FG_LANES; j < n; j++) sum[j] += last[j + FG_LANES - n];
  }
  for (; r < rows; r++) {
    for (size_t j = 0; j < n; j++) sum[j] += u[r] * a->values[r * n + j];
  }
}

FG_ROW void load_sized(const fg_packed_rows *a, fg_level_blocks blocks, size_t pitch, double *out) {
  const size_t n = a->length;
  const double *from = a->values;
  for (size_t l = 0; l < (size_t)blocks.count; l++, from += blocks.columns * n) {
    prefetch_ahead(from, n, blocks.columns);
    for (int i = 0; i < blocks.rows; i++, out += pitch) {
      for (size_t j = n / FG_LANES * FG_LANES; j < pitch; j += FG_LANES)
        fg_store(out + j, fg_splat(0));
      mix_rows(from, n, blocks.values + l * blocks.step + i, blocks.columns, blocks.rows, out);
    }
  }
}

static void load(const fg_packed_rows *a, const fg_level_blocks *blocks, int pitch, double *out) {
  static const double one = 1;
  if (blocks && blocks->rows * blocks->columns > 1) {
    load_sized(a, *blocks, pitch, out);
  } else {
    load_sized(a,
               (fg_level_blocks){blocks ? blocks->values : &one, 1, 1, a->count,
                                 blocks ? blocks->step : 0},
               pitch, out);
  }
}

static void store(const double *a, int rows, int pitch, int length, double *out) {
  const size_t n = length;
  for (int r = 0; r < rows; r++, a += pitch, out += n) {
    prefetch_ahead(out, n, 1);
    for (size_t j = 0; !fills_a_vector(n) && j < n; j++) out[j] = a[j];
    for (size_t j = 0; fills_a_vector(n) && j < n; j += FG_LANES) {
      const size_t at = j + FG_LANES < n ? j : n - FG_LANES;
      fg_store(out + at, fg_load(a + at));
    }
  }
}

static void subtract_twice(size_t n, double *y, double *b) {
  for (size_t i = 0; i < n; i += FG_LANES) {
    const fg_real once = fg_load(y + i) - fg_load(b + i);
    fg_store(y + i, once);
    fg_store(b + i, once - fg_load(b + i));
  }
}

#define FG_LEVEL_TABLE                                                                             \
  {                                                                                                \
    add_cross, times, combine, block_dots, times_vector, add_rows, load, store, subtract_twice,    \
        dot                                                                                        \
  }
