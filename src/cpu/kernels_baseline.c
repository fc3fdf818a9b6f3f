#define FG_LANES 2
#include "tile_pass.h"

const fg_kernels fg_kernels_baseline = FG_KERNEL_TABLE("baseline");
