#ifndef FG_CPU_BACKEND_H
#define FG_CPU_BACKEND_H

#include "core/engine.h"

/* Its engine's `options` is the fg_kernels to use. */
extern const fg_backend fg_cpu_backend;

#endif
