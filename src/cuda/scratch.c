#include "scratch.h"

fg_status fg_scratch_begin(fg_scratch *scratch, const char *home, int threads,
                           fg_context *context) {
  *scratch = (fg_scratch){.context = context, .threads = threads};
  FG_TRY(fg_gpu_find(home, context));
  return fg_gpu_enter(context);
}

fg_status fg_scratch_end(fg_scratch *scratch, fg_status status) {
  while (scratch->count > 0) fg_gpu_free(scratch->addresses[--scratch->count]);
  fg_gpu_leave();
  return status;
}

void *fg_scratch_take(fg_scratch *scratch, size_t count, size_t size) {
  if (scratch->status != FG_OK) return NULL;
  scratch->status =
      scratch->count < FG_MAX_SCRATCH
          ? fg_gpu_allocate(scratch->context, count * size, &scratch->addresses[scratch->count])
          : fg_fail(scratch->context, FG_INTERNAL, "A call has too many device arrays.");
  return scratch->status == FG_OK ? scratch->addresses[scratch->count++] : NULL;
}

void *fg_scratch_copy(fg_scratch *scratch, const void *from, size_t count, size_t size) {
  void *to = fg_scratch_take(scratch, count, size);
  if (to)
    scratch->status = fg_gpu_upload(scratch->context, to, from, count * size, scratch->threads);
  return to;
}
