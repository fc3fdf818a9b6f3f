#include "kernels.h"

#ifdef __x86_64__
#include <string.h>

#include "cpu/target.h"

FG_BEGIN_TARGET(FG_AVX512)

#define REGISTER_BYTES 64
#define REGISTERS 32
#include "tiles.h"

fg_tile_solvers fg_solvers_avx512 = FG_SOLVER_TABLE;

FG_END_TARGET
#endif
