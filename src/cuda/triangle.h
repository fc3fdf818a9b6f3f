/* basis/triangle.h on cuSOLVER. */
#ifndef FG_CUDA_TRIANGLE_H
#define FG_CUDA_TRIANGLE_H

#include "basis/triangle.h"
#include "compile.h"

/* A tile takes at most `tile_bytes` and a quarter of the free memory, if that holds a square. */
fg_status fg_cuda_triangle(const fg_tall *tall, const fg_cuda_options *options, double tile_bytes,
                           fg_context *context, double *r);

#endif
