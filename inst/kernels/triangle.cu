/* The steps between cuSOLVER's factorisations of a stack: a triangle of q rows above a tile. One
   thread has one row, and blockIdx.y is the column. */
#include "types.h"

extern "C" __global__ void fg_weigh_rows(int q, int count, int ld, const double *weights,
                                         double *stack) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) stack[q + i + (int64_t)blockIdx.y * ld] *= sqrt(weights[i]);
}

/* Clears the reflections from beneath the triangle, and copies it to `r`. */
extern "C" __global__ void fg_keep_triangle(int q, int ld, double *stack, double *r) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int64_t j = blockIdx.y;
  if (i >= q) return;
  if (i > j) stack[i + j * ld] = 0;
  r[i + j * q] = stack[i + j * ld];
}
