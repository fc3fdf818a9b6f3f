#define FG_LANES 2
#include "loops.h"

const fg_level_kernels fg_level_baseline = FG_LEVEL_TABLE;
