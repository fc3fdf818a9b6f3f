#include "kernels.h"

const fg_kernels *fg_supported_kernels(int index) {
  const fg_kernels *supported[3];
  int count = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      supported[count++] = &fg_kernels_avx512;
    }
    supported[count++] = &fg_kernels_avx2;
  }
#endif
  supported[count++] = &fg_kernels_baseline;
  return index >= 0 && index < count ? supported[index] : NULL;
}
