#include "products.h"

#ifdef __x86_64__

#include "cpu/target.h"

FG_BEGIN_TARGET(FG_AVX512)

#define FG_LANES 8
#include "product_loops.h"

const fg_products fg_products_avx512 = FG_PRODUCT_TABLE;

FG_END_TARGET
#endif
