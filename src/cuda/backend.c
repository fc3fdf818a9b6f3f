/* Each entry runs inside the GPU's context and leaves it, whatever the outcome. */
#include "backend.h"

#include <stdlib.h>

#include "cpu/threads.h"
#include "hessian.h"
#include "passes.h"

static fg_status leave(fg_status status) {
  fg_gpu_leave();
  return status;
}

static fg_status attach(fg_engine *engine, fg_context *context) {
  const fg_cuda_options *options = engine->options;
  FG_TRY(fg_gpu_find(options->home, context));
  FG_TRY(fg_gpu_enter(context));
  fg_resident *resident = engine->state = calloc(1, sizeof *resident);
  return leave(resident ? fg_resident_upload(resident, engine, context) : FG_NO_MEMORY);
}

static fg_status run_pooled(fg_engine *engine, fg_context *context, const fg_pass *pass,
                            const fg_level_job *levels) {
  fg_arena arena = {0};
  FG_TRY(fg_gpu_enter(context));
  const fg_status status = fg_cuda_run(engine, context, pass, levels, &arena);
  fg_arena_free(&arena);
  return leave(status);
}

static fg_status run(fg_engine *engine, fg_context *context, const fg_pass *pass) {
  fg_resident *resident = engine->state;
  return fg_run_with_levels(engine, context, pass, &resident->sorted, run_pooled);
}

static fg_status extent(fg_engine *engine, fg_context *context, const fg_block *block,
                        const double *const *maps, const int *sizes, double *norm) {
  FG_TRY(fg_gpu_enter(context));
  return leave(fg_cuda_extent(engine, context, block, maps, sizes, norm));
}

static void release(fg_engine *engine) {
  fg_resident *resident = engine->state;
  fg_context ignored = {0};
  if (!resident) return;
  fg_level_cache_release(&resident->sorted);
  /* In a forked child the device memory is the parent's. */
  if (!fg_in_forked_child() && fg_gpu_enter(&ignored) == FG_OK) {
    fg_resident_free(resident);
    fg_gpu_leave();
  }
  fg_arena_free(&resident->arena);
  free(resident);
  engine->state = NULL;
}

/* A dense matrix is a row Hessian with no rows, which is all corner. */
static fg_status iterate(const fg_engine *engine, fg_context *context, int p, const double *matrix,
                         const double *diagonal, const double *b, fg_pcg_state *state, double *x) {
  const fg_row_hessian h = {.r = p, .p = p, .starts = (const int[]){0}, .corner = matrix};
  fg_cuda_hessian own = {0};
  fg_status status = fg_cuda_hessian_upload(&own, &h, engine->options, engine->threads, context);
  if (status == FG_OK) {
    status = fg_cuda_hessian_solve(&own, (fg_added_penalty){0}, diagonal, b, engine->threads,
                                   context, state, x);
  }
  fg_cuda_hessian_release(&own);
  return status;
}

const fg_backend fg_cuda_backend = {attach, run, extent, release, iterate};
