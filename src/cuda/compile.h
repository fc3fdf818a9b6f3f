/* Turns the sources in inst/kernels into device code with NVRTC, through a cache on disk. */
#ifndef FG_CUDA_COMPILE_H
#define FG_CUDA_COMPILE_H

#include "core/arena.h"

enum { FG_MAX_SOURCES = 64, FG_MAX_KEYS = 8 };

typedef struct {
  const char *home;  /* a CUDA toolkit to prefer, or "" */
  const char *cache; /* a folder, or "" to keep nothing on disk */
  double memory;     /* the most bytes that an engine plans for, however many are free */
  int n_sources;
  const char *names[FG_MAX_SOURCES];
  const char *texts[FG_MAX_SOURCES];
} fg_cuda_options;

typedef struct {
  const char *source;      /* one of the options' names */
  const char *definitions; /* source text that goes before it, and so specialises it */
  int architecture;
} fg_module_key;

/* The CUBIN of the first key, which lives in `arena`. If it has to be compiled, the others are
   compiled into the cache beside it, a thread for each. NVRTC must be open; no GPU is needed. */
fg_status fg_cuda_compile(const fg_cuda_options *options, const fg_module_key *keys, int count,
                          fg_context *context, fg_arena *arena, const void **image);

/* How many modules this process has compiled rather than read from the cache. */
int fg_cuda_compilations(void);

#endif
