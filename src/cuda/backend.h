#ifndef FG_CUDA_BACKEND_H
#define FG_CUDA_BACKEND_H

#include "core/engine.h"

/* Its engine's `options` is an fg_cuda_options. */
extern const fg_backend fg_cuda_backend;

#endif
