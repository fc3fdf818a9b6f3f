/* The process's GPU: its context, memory, transfers and launches. Work is queued on the default
   stream, so each download waits for everything before it. */
#ifndef FG_CUDA_GPU_H
#define FG_CUDA_GPU_H

#include "api.h"

typedef struct {
  char name[256];
  int architecture; /* 90 for sm_90 */
  int driver_version;
  size_t memory;
  int started;     /* the context exists */
  int allocations; /* live on the device */
} fg_gpu_info;

extern fg_gpu_info fg_gpu;

/* Processes on one host take its GPUs in turn, by `rank`. One that has found a GPU keeps it. */
void fg_gpu_choose(int rank);
/* Finds the device and the libraries, and fills fg_gpu, without creating a context. */
fg_status fg_gpu_find(const char *home, fg_context *context);

/* Frees an allocation, or ignores NULL, from outside the context. */
void fg_gpu_discard(void *address);

/* Everything below runs between a successful enter and its leave. The context is the device's
   primary one, which other libraries in the process may share. */
fg_status fg_gpu_enter(fg_context *context);
void fg_gpu_leave(void);

fg_status fg_gpu_allocate(fg_context *context, size_t bytes, void **address);
void fg_gpu_free(void *address);
fg_status fg_gpu_upload(fg_context *context, void *to, const void *from, size_t bytes, int threads);
fg_status fg_gpu_download(fg_context *context, void *to, const void *from, size_t bytes,
                          int threads);
fg_status fg_gpu_clear(fg_context *context, void *address, size_t bytes);

typedef struct {
  unsigned x, y, z;
} fg_grid;

fg_status fg_gpu_launch(fg_context *context, void *kernel, fg_grid grid, void **arguments);

/* c = op(a) b + beta c, which is m by n. */
fg_status fg_gpu_gemm(fg_context *context, int transpose_a, int m, int n, int k, const double *a,
                      int lda, const double *b, int ldb, double beta, double *c, int ldc);

/* b[i] = op(l[i])^-1 b[i] for `count` lower triangles of m by m, each b[i] being m by n. The two
   arrays of pointers are on the device too. */
fg_status fg_gpu_divide(fg_context *context, int transpose, int m, int n, double *const *l,
                        double *const *b, int ldb, int count);

#endif
