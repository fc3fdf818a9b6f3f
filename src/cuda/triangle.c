#include "triangle.h"

#include "modules.h"
#include "resident.h"
#include "scratch.h"
#include "solver.h"

/* A triangle of q rows above a tile of at most `most`, with what factorising it takes. */
typedef struct {
  int q, most, ld, work_size;
  double *values, *weights, *tau, *work, *r;
  int *info;
  void *weigh, *keep;
} stack;

static fg_status allocate(const fg_tall *tall, double tile_bytes, fg_scratch *scratch, stack *s) {
  fg_context *context = scratch->context;
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  FG_DRIVER(memory_info(&free_bytes, &total_bytes), "measuring free memory");
  const size_t q = s->q = tall->columns;
  const double affordable = fmin(tile_bytes, (double)free_bytes / 4) / (8.0 * s->q);
  s->most = (int)fmin((double)tall->n, fmax(affordable, s->q));
  s->ld = (s->q + s->most + 31) / 32 * 32;
  s->values = fg_scratch_take(scratch, s->ld * q, sizeof(double));
  FG_TRY(scratch->status);

  const int counts[] = {s->most, (int)((tall->n - 1) % s->most) + 1};
  for (int i = 0; i < 2; i++) {
    int size = 0;
    FG_SOLVER(dgeqrf_size(fg_solver, s->q + counts[i], s->q, s->values, s->ld, &size),
              "sizing its workspace");
    if (size > s->work_size) s->work_size = size;
  }
  s->work = fg_scratch_take(scratch, s->work_size, sizeof(double));
  s->weights = fg_scratch_take(scratch, s->most, sizeof(double));
  s->tau = fg_scratch_take(scratch, q, sizeof(double));
  s->r = fg_scratch_take(scratch, q * q, sizeof(double));
  s->info = fg_scratch_take(scratch, 1, sizeof(int));
  FG_TRY(scratch->status);
  return fg_gpu_clear(context, s->values, sizeof(double) * s->ld * q);
}

static fg_status absorb(const fg_tall *tall, int64_t top, int count, stack *s,
                        fg_context *context) {
  const size_t bytes = sizeof(double) * count;
  int info = 0;
  for (size_t j = 0; j < (size_t)s->q; j++) {
    FG_TRY(fg_gpu_upload(context, s->values + s->q + j * s->ld, tall->x[j] + top, bytes,
                         tall->threads));
  }
  if (tall->weights) {
    FG_TRY(fg_gpu_upload(context, s->weights, tall->weights + top, bytes, tall->threads));
    FG_TRY(fg_gpu_launch(context, s->weigh, (fg_grid){fg_row_grid(count).x, s->q, 1},
                         (void *[]){&s->q, &count, &s->ld, &s->weights, &s->values}));
  }
  FG_SOLVER(dgeqrf(fg_solver, s->q + count, s->q, s->values, s->ld, s->tau, s->work, s->work_size,
                   s->info),
            "factorising");
  FG_TRY(fg_gpu_download(context, &info, s->info, sizeof info, 1));
  FG_TRY(fg_solver_status(context, info, "factorising"));
  return fg_gpu_launch(context, s->keep, (fg_grid){fg_row_grid(s->q).x, s->q, 1},
                       (void *[]){&s->q, &s->ld, &s->values, &s->r});
}

static fg_status factorise(const fg_tall *tall, const fg_cuda_options *options, double tile_bytes,
                           fg_scratch *scratch, double *r) {
  fg_context *context = scratch->context;
  stack s = {0};
  FG_TRY(fg_solver_start(options->home, context));
  FG_TRY(fg_load_kernel(options, context, "triangle.cu", "", "fg_weigh_rows", &s.weigh));
  FG_TRY(fg_load_kernel(options, context, "triangle.cu", "", "fg_keep_triangle", &s.keep));
  FG_TRY(allocate(tall, tile_bytes, scratch, &s));
  for (int64_t top = 0; top < tall->n; top += s.most) {
    FG_TRY(fg_poll(context));
    FG_TRY(absorb(tall, top, tall->n - top < s.most ? (int)(tall->n - top) : s.most, &s, context));
  }
  return fg_gpu_download(context, r, s.r, sizeof(double) * s.q * s.q, tall->threads);
}

fg_status fg_cuda_triangle(const fg_tall *tall, const fg_cuda_options *options, double tile_bytes,
                           fg_context *context, double *r) {
  fg_scratch scratch;
  FG_TRY(fg_scratch_begin(&scratch, options->home, tall->threads, context));
  return fg_scratch_end(&scratch, factorise(tall, options, tile_bytes, &scratch, r));
}
