/* core/system.h for a design with levels, which it eliminates by their Schur complement. All levels
   have one penalty, which covers every column and couples none. */
#ifndef FG_LEVELS_SYSTEM_H
#define FG_LEVELS_SYSTEM_H

#include "core/system.h"
#include "cpu/kernels.h"

/* The model's `system_options`. */
typedef struct {
  const fg_kernels *simd;
  int threads;
  double *gram; /* where the model's only system may keep G, or NULL */
} fg_level_options;

fg_system *fg_level_system_new(const fg_model *model, fg_arena *arena);

#endif
