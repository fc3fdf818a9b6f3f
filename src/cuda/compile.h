/* Turns the sources in inst/kernels into device code with NVRTC, through a cache on disk. */
#ifndef FG_CUDA_COMPILE_H
#define FG_CUDA_COMPILE_H

#include "core/arena.h"

enum { FG_MAX_SOURCES = 64 };

typedef struct {
  const char *home;  /* a CUDA toolkit to prefer, or "" */
  const char *cache; /* a folder, or "" to keep nothing on disk */
  int n_sources;
  const char *names[FG_MAX_SOURCES];
  const char *texts[FG_MAX_SOURCES];
} fg_cuda_options;

typedef struct {
  const char *source;      /* one of the options' names */
  const char *definitions; /* source text that goes before it, and so specialises it */
  int architecture;
} fg_module_key;

/* The CUBIN, which lives in `arena`. NVRTC must be open; no GPU is needed. */
fg_status fg_cuda_compile(const fg_cuda_options *options, fg_module_key key, fg_context *context,
                          fg_arena *arena, const void **image);

/* How many modules this process has compiled rather than read from the cache. */
int fg_cuda_compilations(void);

#endif
