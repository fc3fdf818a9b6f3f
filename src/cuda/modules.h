/* The kernels, loaded on first use and kept for the life of the process. */
#ifndef FG_CUDA_MODULES_H
#define FG_CUDA_MODULES_H

#include "compile.h"
#include "core/engine.h"

/* The kernel `name` of a file in inst/kernels, compiled after the text of `definitions`. */
fg_status fg_load_kernel(const fg_cuda_options *options, fg_context *context, const char *source,
                         const char *definitions, const char *name, void **kernel);

/* The kernels of inst/kernels/tiles.cu. */
typedef struct {
  void *build, *radial, *extent, *column_sums, *scale_rows, *row_dots;
} fg_tile_kernels;

fg_status fg_load_tile_kernels(const fg_cuda_options *options, fg_context *context,
                               const fg_tile_kernels **kernels);

fg_status fg_load_row_kernel(const fg_engine *engine, fg_mode mode, fg_context *context,
                             fg_arena *arena, void **kernel);

#endif
