#include "kernels.h"

#ifdef __x86_64__
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,avx512vl,fma"))),             \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,avx512vl,fma")
#endif

#define REGISTER_BYTES 64
#define REGISTERS 32
#include "tiles.h"

fg_tile_solvers fg_solvers_avx512 = FG_SOLVER_TABLE;

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
