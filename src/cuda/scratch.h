/* One call's stay on the GPU, with device memory that is freed when it ends. */
#ifndef FG_CUDA_SCRATCH_H
#define FG_CUDA_SCRATCH_H

#include "gpu.h"

enum { FG_MAX_SCRATCH = 16 };

/* Requests stop at the first failure, which stays in `status`: check once after a group. */
typedef struct {
  fg_context *context;
  int threads;
  fg_status status;
  int count;
  void *addresses[FG_MAX_SCRATCH];
} fg_scratch;

/* Finds the GPU and enters its context. After a success, end frees the memory, leaves the context
   and returns `status`. */
fg_status fg_scratch_begin(fg_scratch *scratch, const char *home, int threads, fg_context *context);
fg_status fg_scratch_end(fg_scratch *scratch, fg_status status);

void *fg_scratch_take(fg_scratch *scratch, size_t count, size_t size);
void *fg_scratch_copy(fg_scratch *scratch, const void *from, size_t count, size_t size);

#endif
