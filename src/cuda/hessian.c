#include "hessian.h"

#include "device.h"
#include "gpu.h"
#include "modules.h"

enum { ALIGNMENT = 256, PART_ROWS = 4096, MOST_PARTS = 256, WARP = 32, STEPS_PER_LOOK = 8 };

static fg_status leave(fg_status status) {
  fg_gpu_leave();
  return status;
}

typedef struct {
  char *base;
  size_t used;
} carver;

static void *carve(carver *space, size_t count, size_t size) {
  char *start = space->base ? space->base + space->used : NULL;
  space->used += (count * size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  return start;
}

static size_t panel_values(const fg_row_hessian *h) { return fg_panel_count(h) * fg_panel_size(h); }
static size_t corner_values(const fg_row_hessian *h) {
  return (size_t)(h->r - h->m) * (h->r - h->m);
}

/* Returns the bytes needed; before there is `memory` it only counts. */
static size_t lay_out(fg_cuda_hessian *own) {
  fg_row_hessian *h = &own->h;
  fg_pcg_vectors *v = &own->vectors;
  carver space = {own->memory, 0};
  h->panels = carve(&space, panel_values(h), sizeof(double));
  h->corner = carve(&space, corner_values(h), sizeof(double));
  h->starts = carve(&space, h->m + 1, sizeof(int));
  own->u = carve(&space, h->n * h->m, sizeof(double));
  own->t = carve(&space, h->n * h->m, sizeof(double));
  own->partial = carve(&space, (size_t)own->parts * h->p, sizeof(double));
  own->state = carve(&space, 1, sizeof *own->state);
  double **vectors[] = {&own->b,     &own->diagonal, &v->x,       &v->r,
                        &v->inverse, &v->direction,  &v->product, NULL};
  for (int i = 0; vectors[i]; i++) *vectors[i] = carve(&space, h->p, sizeof(double));
  v->p = h->p;
  v->b = own->b;
  v->diagonal = own->diagonal;
  return space.used;
}

static unsigned groups_of(int64_t size, int64_t count) { return (count + size - 1) / size; }

static fg_status upload(fg_cuda_hessian *own, const fg_row_hessian *h,
                        const fg_cuda_options *options, int threads, fg_context *context) {
  const char *file = "row_hessian.cu";
  FG_TRY(fg_load_kernel(options, context, file, "", "fg_hessian_rows", &own->rows_kernel));
  FG_TRY(fg_load_kernel(options, context, file, "", "fg_hessian_columns", &own->columns_kernel));
  FG_TRY(fg_load_kernel(options, context, file, "", "fg_hessian_finish", &own->finish_kernel));
  FG_TRY(fg_load_kernel(options, context, file, "", "fg_pcg_advance", &own->advance_kernel));
  own->h = *h;
  own->parts = (int)fmin(MOST_PARTS, groups_of(PART_ROWS, h->n));
  FG_TRY(fg_gpu_allocate(context, lay_out(own), &own->memory));
  lay_out(own);
  FG_TRY(fg_gpu_upload(context, (void *)own->h.starts, h->starts, sizeof(int) * (h->m + 1), 1));
  FG_TRY(fg_gpu_upload(context, (void *)own->h.corner, h->corner, sizeof(double) * corner_values(h),
                       threads));
  return fg_gpu_upload(context, (void *)own->h.panels, h->panels, sizeof(double) * panel_values(h),
                       threads);
}

fg_status fg_cuda_hessian_upload(fg_cuda_hessian *own, const fg_row_hessian *h,
                                 const fg_cuda_options *options, int threads, fg_context *context) {
  FG_TRY(fg_gpu_find(options->home, context));
  FG_TRY(fg_gpu_enter(context));
  return leave(upload(own, h, options, threads, context));
}

void fg_cuda_hessian_release(fg_cuda_hessian *own) {
  fg_gpu_discard(own->memory);
  own->memory = NULL;
}

/* Queues product = (H + penalty) direction. The penalty and the state are on the device. */
static fg_status queue_product(const fg_cuda_hessian *own, fg_added_penalty penalty,
                               const fg_pcg_state *state, fg_context *context) {
  fg_cuda_hessian a = *own; /* a launch takes its arguments by address */
  fg_pcg_vectors *v = &a.vectors;
  const fg_grid rows = {groups_of(FG_BLOCK_THREADS, a.h.n), 1, 1};
  const fg_grid warps = {groups_of(FG_BLOCK_THREADS / WARP, a.h.p), 1, 1};
  FG_TRY(fg_gpu_launch(context, a.rows_kernel, rows,
                       (void *[]){&a.h, &state, &v->direction, &a.u, &a.t}));
  FG_TRY(fg_gpu_launch(context, a.columns_kernel, (fg_grid){a.h.p, a.parts, 1},
                       (void *[]){&a.h, &state, &a.u, &a.t, &a.partial}));
  return fg_gpu_launch(
      context, a.finish_kernel, warps,
      (void *[]){&a.h, &state, &penalty, &a.parts, &a.partial, &v->direction, &v->product});
}

static fg_status multiply(const fg_cuda_hessian *own, fg_context *context, const double *v,
                          double *out) {
  const size_t bytes = sizeof(double) * own->h.p;
  FG_TRY(fg_gpu_upload(context, own->vectors.direction, v, bytes, 1));
  FG_TRY(queue_product(own, (fg_added_penalty){0}, NULL, context));
  return fg_gpu_download(context, out, own->vectors.product, bytes, 1);
}

fg_status fg_cuda_hessian_multiply(void *data, fg_context *context, const double *v, double *out) {
  FG_TRY(fg_gpu_enter(context));
  return leave(multiply(data, context, v, out));
}

static fg_status queue_advance(const fg_cuda_hessian *own, int starting, fg_context *context) {
  fg_cuda_hessian a = *own;
  return fg_gpu_launch(context, a.advance_kernel, (fg_grid){1, 1, 1},
                       (void *[]){&a.state, &a.vectors, &starting});
}

/* The penalty is on the device. */
static fg_status iterate(const fg_cuda_hessian *own, fg_added_penalty penalty, fg_context *context,
                         fg_pcg_state *state) {
  FG_TRY(fg_gpu_upload(context, own->state, state, sizeof *state, 1));
  FG_TRY(queue_advance(own, 1, context));
  do {
    FG_TRY(fg_poll(context));
    for (int step = 0; step < STEPS_PER_LOOK; step++) {
      FG_TRY(queue_product(own, penalty, own->state, context));
      FG_TRY(queue_advance(own, 0, context));
    }
    FG_TRY(fg_gpu_download(context, state, own->state, sizeof *state, 1));
  } while (state->phase != FG_PCG_FINISHED);
  return FG_OK;
}

/* The caller frees `copy`, which holds the penalty. */
static fg_status upload_penalty(fg_added_penalty *penalty, size_t p, int threads,
                                fg_context *context, void **copy) {
  const double **values = penalty->matrix ? &penalty->matrix : &penalty->diagonal;
  const size_t bytes = sizeof(double) * (penalty->matrix ? p * p : p);
  if (!*values) return FG_OK;
  FG_TRY(fg_gpu_allocate(context, bytes, copy));
  FG_TRY(fg_gpu_upload(context, *copy, *values, bytes, threads));
  *values = *copy;
  return FG_OK;
}

fg_status fg_cuda_hessian_solve(const fg_cuda_hessian *own, fg_added_penalty penalty,
                                const double *diagonal, const double *b, int threads,
                                fg_context *context, fg_pcg_state *state, double *x) {
  const size_t bytes = sizeof(double) * own->h.p;
  void *copy = NULL;
  FG_TRY(fg_gpu_enter(context));
  fg_status status = upload_penalty(&penalty, own->h.p, threads, context, &copy);
  if (status == FG_OK) status = fg_gpu_upload(context, own->b, b, bytes, 1);
  if (status == FG_OK) status = fg_gpu_upload(context, own->diagonal, diagonal, bytes, 1);
  if (status == FG_OK) status = iterate(own, penalty, context, state);
  if (status == FG_OK) status = fg_gpu_download(context, x, own->vectors.x, bytes, 1);
  fg_gpu_free(copy);
  return leave(status);
}
