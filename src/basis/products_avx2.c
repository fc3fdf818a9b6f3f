#include "products.h"

#ifdef __x86_64__

#include "cpu/target.h"

FG_BEGIN_TARGET(FG_AVX2)

#define FG_LANES 4
#include "product_loops.h"

const fg_products fg_products_avx2 = FG_PRODUCT_TABLE;

FG_END_TARGET
#endif
