/* The back end's `run` and `extent`, inside the GPU's context. */
#ifndef FG_CUDA_PASSES_H
#define FG_CUDA_PASSES_H

#include "levels/job.h"
#include "resident.h"

fg_status fg_cuda_run(const fg_engine *engine, fg_context *context, const fg_pass *pass,
                      const fg_level_job *levels, fg_arena *arena);

fg_status fg_cuda_extent(const fg_engine *engine, fg_context *context, const fg_block *block,
                         const double *const *maps, const int *sizes, double *norm);

#endif
