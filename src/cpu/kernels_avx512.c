#include "kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,avx512vl,fma"))),             \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,avx512vl,fma")
#endif

#define FG_LANES 8
#define FG_VECTOR_SQRT _mm512_sqrt_pd
#include "tile_pass.h"

const fg_kernels fg_kernels_avx512 = FG_KERNEL_TABLE("avx512");

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
