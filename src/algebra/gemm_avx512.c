#include "gemm.h"

#ifdef __x86_64__

#include "cpu/target.h"

FG_BEGIN_TARGET(FG_AVX512)

#define FG_LANES 8
#include "gemm_loops.h"

const fg_gemm_kernel fg_gemm_avx512 = {product_tile};

FG_END_TARGET
#endif
