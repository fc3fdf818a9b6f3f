#include "kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define FG_LANES 4
#define FG_VECTOR_SQRT _mm256_sqrt_pd
#include "tile_pass.h"

const fg_kernels fg_kernels_avx2 = FG_KERNEL_TABLE("avx2");

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
