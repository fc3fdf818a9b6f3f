#include "kernels.h"

#ifdef __x86_64__

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define FG_LANES 4
#include "loops.h"

const fg_level_kernels fg_level_avx2 = FG_LEVEL_TABLE;

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
