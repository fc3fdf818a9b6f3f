#define FG_LANES 2
#include "hessian_panels.h"

const fg_hessian_kernels fg_hessian_baseline = {multiply, dot};
