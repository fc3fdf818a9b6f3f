#define FG_LANES 2
#include "product_loops.h"

const fg_products fg_products_baseline = FG_PRODUCT_TABLE;
