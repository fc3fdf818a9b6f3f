/* The functions of kernels.h. The including file sets FG_LANES and the instruction set. */
#include <string.h>

#include "cpu/tile_multiply.h"
#include "kernels.h"

/* Matrices with levels come from memory, so their rows are asked for this many early. */
enum { AHEAD = 64 };

static void add_cross(const double *a, const double *b, int rows, int pitch, int upper,
                      double *sum) {
  for (int i = 0; i < pitch; i += PANEL) {
    const panel product = {a + i, 1, pitch, b, pitch, sum + (size_t)i * pitch, pitch, rows};
    multiply_panel(&product, upper ? i : 0, pitch);
  }
}

static void times(const double *a, int rows, int a_pitch, int depth, const double *b, int pitch,
                  double *out) {
  memset(out, 0, sizeof(double) * fg_round_up(rows, PANEL) * pitch);
  for (size_t r = 0; r < (size_t)rows; r += PANEL) {
    const panel product = {a + r * a_pitch, a_pitch, 1, b, pitch, out + r * pitch, pitch, depth};
    multiply_panel(&product, 0, pitch);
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

static void times_vector(const double *a, int rows, size_t ld, const double *v, int pitch,
                         double *out) {
  for (size_t r = 0; r < (size_t)rows; r++) {
    for (size_t j = 0; j < ld; j += 8) __builtin_prefetch(a + (r + AHEAD) * ld + j, 0, 2);
    out[r] = short_dot(a + r * ld, v, pitch);
  }
}

static void add_rows(const double *a, int rows, size_t ld, const double *u, int pitch,
                     double *sum) {
  size_t r = 0;
  for (; r + 4 <= (size_t)rows; r += 4) {
    const double *top = a + r * ld;
    for (size_t j = 0; j < 4 * ld; j += 8) __builtin_prefetch(top + AHEAD * ld + j, 0, 2);
    for (int j = 0; j < pitch; j += FG_LANES) {
      const fg_real first = u[r] * fg_load(top + j) + u[r + 1] * fg_load(top + ld + j);
      const fg_real last =
          u[r + 2] * fg_load(top + 2 * ld + j) + u[r + 3] * fg_load(top + 3 * ld + j);
      fg_store(sum + j, fg_load(sum + j) + (first + last));
    }
  }
  for (; r < (size_t)rows; r++) {
    for (int j = 0; j < pitch; j += FG_LANES)
      fg_store(sum + j, fg_load(sum + j) + u[r] * fg_load(a + r * ld + j));
  }
}

static void load(const double *a, int rows, size_t ld, int length, int pitch, double *out) {
  for (int r = 0; r < rows; r++, a += ld, out += pitch) {
    for (int j = 0; j < length; j += 8) __builtin_prefetch(a + AHEAD * ld + j, 0, 2);
    for (int j = length / FG_LANES * FG_LANES; j < pitch; j += FG_LANES)
      fg_store(out + j, fg_splat(0));
    if (length < FG_LANES) {
      for (int j = 0; j < length; j++) out[j] = a[j];
      continue;
    }
    for (int j = 0; j + FG_LANES < length; j += FG_LANES) fg_store(out + j, fg_load(a + j));
    fg_store(out + length - FG_LANES, fg_load(a + length - FG_LANES));
  }
}

#define FG_LEVEL_TABLE                                                                             \
  { add_cross, times, combine, block_dots, times_vector, add_rows, load, dot }
