#define FG_LANES 2
#include "gemm_loops.h"

const fg_gemm_kernel fg_gemm_baseline = {product_tile};
