#define REGISTER_BYTES 16
#define REGISTERS 16
#include "tiles.h"

fg_tile_solvers fg_solvers_baseline = FG_SOLVER_TABLE;

#define REAL double
#define TILE_BYTES 0
#include "tile.h"
#undef REAL

#define REAL float
#define TILE_BYTES 0
#include "tile.h"

const fg_tile_solver *const fg_one_lane_solvers[2] = {&solver_double_0, &solver_float_0};
