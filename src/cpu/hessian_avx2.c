#include "hessian.h"

#ifdef __x86_64__

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define FG_LANES 4
#include "hessian_panels.h"

const fg_hessian_kernels fg_hessian_avx2 = {multiply, dot};

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
