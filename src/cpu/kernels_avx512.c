#include "kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#include "cpu/target.h"

FG_BEGIN_TARGET(FG_AVX512)

#define FG_LANES 8
#define FG_VECTOR_SQRT _mm512_sqrt_pd
#include "tile_pass.h"

const fg_kernels fg_kernels_avx512 = FG_KERNEL_TABLE("avx512");

FG_END_TARGET
#endif
