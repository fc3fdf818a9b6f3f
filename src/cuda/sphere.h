/* The GPU's versions of basis/sphere.h. */
#ifndef FG_CUDA_SPHERE_H
#define FG_CUDA_SPHERE_H

#include "basis/sphere.h"
#include "compile.h"

/* Works in tiles of rows that take at most `tile_bytes`, and at most half of the free memory. */
fg_status fg_cuda_sphere_fill(const fg_sphere_matrix *matrix, const fg_cuda_options *options,
                              double tile_bytes, fg_context *context, double *out);

fg_status fg_cuda_select_farthest(const fg_selection *selection, const fg_cuda_options *options,
                                  fg_context *context);

#endif
