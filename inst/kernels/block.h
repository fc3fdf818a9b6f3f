/* What the threads of a block do together. Reductions use a fixed tree, so they repeat bit for
   bit, and every thread of the block must reach them. */
#ifndef FG_BLOCK_H
#define FG_BLOCK_H

#include "device.h"

enum { WARP = 32, WARPS = FG_BLOCK_THREADS / WARP };
enum reduction { SUM, MAXIMUM };

FG_SHARED int64_t thread_number() { return (int64_t)blockIdx.x * blockDim.x + threadIdx.x; }

FG_SHARED double reduce(reduction kind, double a, double b) {
  return kind == MAXIMUM ? fmax(a, b) : a + b;
}

FG_SHARED double reduce_warp(reduction kind, double value) {
  for (int half = WARP / 2; half > 0; half /= 2)
    value = reduce(kind, value, __shfl_xor_sync(~0U, value, half));
  return value;
}

/* Only thread 0 gets the result, and the block must synchronise before it calls this again. */
FG_SHARED double reduce_to_first(reduction kind, double value) {
  __shared__ double parts[WARPS];
  value = reduce_warp(kind, value);
  if (threadIdx.x % WARP == 0) parts[threadIdx.x / WARP] = value;
  __syncthreads();
  for (int w = 1; threadIdx.x == 0 && w < WARPS; w++) value = reduce(kind, value, parts[w]);
  return value;
}

FG_SHARED double reduce_to_all(reduction kind, double value) {
  __shared__ double result;
  value = reduce_to_first(kind, value);
  if (threadIdx.x == 0) result = value;
  __syncthreads();
  return result;
}

#endif
