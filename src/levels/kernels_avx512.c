#include "kernels.h"

#ifdef __x86_64__

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,avx512vl,fma"))),             \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,avx512vl,fma")
#endif

#define FG_LANES 8
#include "loops.h"

const fg_level_kernels fg_level_avx512 = FG_LEVEL_TABLE;

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
