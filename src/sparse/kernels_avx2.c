#include "kernels.h"

#ifdef __x86_64__
#include <string.h>

#include "cpu/target.h"

FG_BEGIN_TARGET(FG_AVX2)

#define REGISTER_BYTES 32
#define REGISTERS 16
#include "tiles.h"

fg_tile_solvers fg_solvers_avx2 = FG_SOLVER_TABLE;

FG_END_TARGET
#endif
