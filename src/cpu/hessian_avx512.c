#include "hessian.h"

#ifdef __x86_64__

#include "cpu/target.h"

FG_BEGIN_TARGET(FG_AVX512)

#define FG_LANES 8
#include "hessian_panels.h"

const fg_hessian_kernels fg_hessian_avx512 = {multiply, dot};

FG_END_TARGET
#endif
