/* Large matrices are cut into tiles, and each tile is the work of one thread. The
   cuts depend on the sizes alone, so the number of threads never changes a result. */
#ifndef FG_ALGEBRA_TILES_H
#define FG_ALGEBRA_TILES_H

#define USE_FC_LEN_T
#include <R_ext/BLAS.h>
#include <R_ext/Lapack.h>

#include "core/dense.h"
#include "cpu/threads.h"
#include "gemm.h"

/* `count` spans of `step`, the last perhaps shorter, cover `size`. */
typedef struct {
  int size, step, count;
} fg_cuts;

static inline fg_cuts fg_cut(int size, int longest) {
  const int pieces = size > longest ? (size + longest - 1) / longest : 1;
  const int step = ((size + pieces - 1) / pieces + 7) / 8 * 8;
  return (fg_cuts){size, step, step > 0 ? (size + step - 1) / step : 0};
}

static inline int fg_span_of(fg_cuts cuts, int index) {
  const int left = cuts.size - index * cuts.step;
  return left < cuts.step ? left : cuts.step;
}

/* The BLAS copies its operands for each tile, so tiles grow once there are enough of them. */
static inline int fg_tile_side(int size) { return size > 1000 ? 256 : 128; }

/* The threads for work of one step on each entry of a square matrix. */
static inline int fg_sweep_threads(size_t size) { return fg_algebra_threads((int64_t)size / 256); }

/* Among `count` lines that lie `step` apart, of `length` entries that lie `deeper` apart: how many
   entries are zero at the start of every line, and where the last that is not zero ends. */
int fg_lead(const double *x, int count, size_t step, size_t deeper, int length);
int fg_reach(const double *x, int count, size_t step, size_t deeper, int length);

/* A part of the product, on the calling thread. */
void fg_product_tile(const fg_product *product, size_t top, int rows, size_t left, int columns);

/* The tiles that reach the lower triangle, when c is n by n. */
void fg_product_lower(const fg_product *product, int n);

#endif
