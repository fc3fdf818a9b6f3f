/* Other kernels than the tiles' are compiled for each instruction set too, into tables named
   stem_baseline, stem_avx2 and stem_avx512. */
#ifndef FG_CPU_VARIANT_H
#define FG_CPU_VARIANT_H

#include "kernels.h"

/* The address of the table for the same instruction set as the fg_kernels at `simd`. */
#ifdef __x86_64__
#define FG_TABLE_LIKE(simd, stem)                                                                  \
  ((simd) == &fg_kernels_avx512 ? &stem##_avx512                                                   \
   : (simd) == &fg_kernels_avx2 ? &stem##_avx2                                                     \
                                : &stem##_baseline)
#else
#define FG_TABLE_LIKE(simd, stem) ((void)(simd), &stem##_baseline)
#endif

#endif
