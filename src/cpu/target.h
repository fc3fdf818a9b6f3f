/* Functions between FG_BEGIN_TARGET(set) and FG_END_TARGET may use that instruction set. Include
   system headers before them. src/cpu/kernels.c says which sets a processor has. */
#ifndef FG_TARGET_H
#define FG_TARGET_H

#define FG_AVX2 "avx2,fma"
#define FG_AVX512 "avx512f,avx512dq,avx512vl,fma"

#define FG_TARGET_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define FG_BEGIN_TARGET(set)                                                                       \
  FG_TARGET_PRAGMA(clang attribute push(__attribute__((target(set))), apply_to = function))
#define FG_END_TARGET _Pragma("clang attribute pop")
#else
#define FG_BEGIN_TARGET(set) FG_TARGET_PRAGMA(GCC target(set))
#define FG_END_TARGET
#endif

#endif
