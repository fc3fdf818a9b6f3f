#include "kernels.h"

#ifdef __x86_64__
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define REGISTER_BYTES 32
#define REGISTERS 16
#include "tiles.h"

fg_tile_solvers fg_solvers_avx2 = FG_SOLVER_TABLE;

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
