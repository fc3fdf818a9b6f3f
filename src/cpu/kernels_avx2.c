#include "kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#include "cpu/target.h"

FG_BEGIN_TARGET(FG_AVX2)

#define FG_LANES 4
#define FG_VECTOR_SQRT _mm256_sqrt_pd
#include "tile_pass.h"

const fg_kernels fg_kernels_avx2 = FG_KERNEL_TABLE("avx2");

FG_END_TARGET
#endif
