#include "hessian.h"

#ifdef __x86_64__

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,avx512vl,fma"))),             \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,avx512vl,fma")
#endif

#define FG_LANES 8
#include "hessian_panels.h"

const fg_hessian_kernels fg_hessian_avx512 = {multiply, dot};

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
