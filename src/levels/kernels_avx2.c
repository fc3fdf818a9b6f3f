#include "kernels.h"

#ifdef __x86_64__

#include "cpu/target.h"

FG_BEGIN_TARGET(FG_AVX2)

#define FG_LANES 4
#include "loops.h"

const fg_level_kernels fg_level_avx2 = FG_LEVEL_TABLE;

FG_END_TARGET
#endif
