/* src/core/nodes.h on the GPU, where all the nodes are factorised by one batched call. The caller
   keeps count * p * p small enough for the device. */
#ifndef FG_CUDA_NODES_H
#define FG_CUDA_NODES_H

#include "compile.h"
#include "core/nodes.h"

fg_status fg_cuda_solve_nodes(const fg_nodes *nodes, const fg_cuda_options *options, int threads,
                              fg_context *context, double *vectors, double *log_dets);

fg_status fg_cuda_mix_nodes(const fg_mixture *mixture, const fg_cuda_options *options, int threads,
                            fg_context *context, fg_arena *arena, double *total);

#endif
