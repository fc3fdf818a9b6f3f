#include "hessian.h"

#ifdef __x86_64__

#include "cpu/target.h"

FG_BEGIN_TARGET(FG_AVX2)

#define FG_LANES 4
#include "hessian_panels.h"

const fg_hessian_kernels fg_hessian_avx2 = {multiply, dot};

FG_END_TARGET
#endif
