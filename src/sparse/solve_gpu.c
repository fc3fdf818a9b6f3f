/* The factors stay on the device. A batch of right-hand sides costs one upload, one launch of
   inst/kernels/sparse.cu and one download. */
#include "cuda/modules.h"
#include "cuda/scratch.h"
#include "solve.h"

enum { ALIGNMENT = 256, BATCH_BYTES = 1 << 30, ENOUGH_BLOCKS = 128, SECTOR_BYTES = 32 };

static size_t aligned(size_t bytes) { return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT; }

static fg_status load_solver(int single, const fg_cuda_options *options, fg_context *context,
                             void **kernel) {
  return fg_load_kernel(options, context, "sparse.cu",
                        single ? "#define REAL float" : "#define REAL double", "fg_sparse_solve",
                        kernel);
}

/* Lays arrays end to end. Without `memory` it only measures them. */
typedef struct {
  char *memory;
  size_t used;
  int threads;
  fg_context *context;
  fg_status status;
} uploader;

static const void *place(uploader *up, const void *from, size_t count, size_t size) {
  char *to = up->memory ? up->memory + up->used : NULL;
  up->used += aligned(count * size);
  if (to && up->status == FG_OK)
    up->status = fg_gpu_upload(up->context, to, from, count * size, up->threads);
  return to;
}

static fg_schedule place_schedule(uploader *up, fg_schedule host, int n_values,
                                  size_t value_bytes) {
  const int tasks = fg_task_count(&host);
  fg_schedule device = host;
  device.level_start = place(up, host.level_start, host.n_levels + 1, sizeof(int));
  device.start = place(up, host.start, tasks + 1, sizeof(int));
  device.index = place(up, host.index, host.start[tasks], sizeof(int));
  device.values = place(up, host.values, n_values, value_bytes);
  return device;
}

static fg_sparse_qr place_factors(uploader *up, const fg_sparse_qr *qr) {
  const int panels = fg_task_count(&qr->panels);
  fg_sparse_qr device = *qr;
  device.slot = place(up, qr->slot, qr->m, sizeof(int));
  device.panels = place_schedule(up, qr->panels, qr->first_value[panels], fg_value_bytes(qr));
  device.width = place(up, qr->width, panels, sizeof(int));
  device.first_value = place(up, qr->first_value, panels + 1, sizeof(int));
  device.rows = place_schedule(up, qr->rows, qr->rows.start[qr->n], fg_value_bytes(qr));
  device.position = place(up, qr->position, qr->n, sizeof(int));
  device.norm = place(up, qr->norm, qr->n, sizeof(double));
  return device;
}

static fg_status upload(const fg_sparse_qr *qr, fg_resident_qr *resident, int threads,
                        const fg_cuda_options *options, fg_context *context) {
  void *kernel = NULL;
  void *memory = NULL;
  uploader measure = {0};
  place_factors(&measure, qr);
  FG_TRY(load_solver(qr->single, options, context, &kernel));
  FG_TRY(fg_gpu_allocate(context, measure.used, &memory));
  uploader up = {.memory = memory, .threads = threads, .context = context};
  resident->qr = place_factors(&up, qr);
  if (up.status == FG_OK) {
    resident->memory = memory;
  } else {
    fg_gpu_free(memory);
  }
  return up.status;
}

fg_status fg_sparse_upload(const fg_sparse_qr *qr, fg_resident_qr *resident, int threads,
                           const fg_cuda_options *options, fg_context *context) {
  if (resident->memory) return FG_OK;
  fg_scratch scratch;
  FG_TRY(fg_scratch_begin(&scratch, options->home, threads, context));
  return fg_scratch_end(&scratch, upload(qr, resident, threads, options, context));
}

void fg_sparse_release(fg_resident_qr *resident) {
  fg_gpu_discard(resident->memory);
  resident->memory = NULL;
}

/* Device memory for one batch. A block of threads solves `lanes` right-hand sides. */
typedef struct {
  int columns, lanes;
  size_t b, x, y, bytes; /* offsets; the flag for values that are not finite comes first */
} batch_layout;

static batch_layout lay_out(const fg_sparse_qr *qr, const fg_sparse_problem *problem) {
  const size_t y_bytes = fg_value_bytes(qr) * qr->m;
  const size_t fitting =
      BATCH_BYTES / (y_bytes + sizeof(double) * ((size_t)problem->rows + qr->n)) + 1;
  const size_t batches = (problem->columns + fitting - 1) / fitting;
  batch_layout batch = {.columns = (int)((problem->columns + batches - 1) / batches), .lanes = 1};
  /* More lanes share each read of the factors, but leave fewer blocks to fill the device. */
  while (batch.lanes * fg_value_bytes(qr) < SECTOR_BYTES &&
         batch.columns >= 2 * batch.lanes * ENOUGH_BLOCKS) {
    batch.lanes *= 2;
  }
  batch.b = ALIGNMENT;
  batch.x = batch.b + aligned(sizeof(double) * problem->rows * batch.columns);
  batch.y = batch.x + aligned(sizeof(double) * qr->n * batch.columns);
  batch.bytes = batch.y + y_bytes * (batch.columns + batch.lanes - 1);
  return batch;
}

static fg_status solve_batches(fg_sparse_qr qr, const fg_sparse_problem *problem,
                               const fg_cuda_options *options, fg_scratch *scratch) {
  fg_context *context = scratch->context;
  batch_layout batch = lay_out(&qr, problem);
  void *kernel = NULL;
  FG_TRY(load_solver(qr.single, options, context, &kernel));
  char *memory = fg_scratch_take(scratch, batch.bytes, 1);
  FG_TRY(scratch->status);
  void *b = memory + batch.b;
  void *x = memory + batch.x;
  void *y = memory + batch.y;
  int rows = problem->rows;
  FG_TRY(fg_gpu_clear(context, memory, sizeof(int)));
  for (size_t first = 0; first < (size_t)problem->columns; first += batch.columns) {
    const int left = problem->columns - (int)first;
    int columns = left < batch.columns ? left : batch.columns;
    int failed = 0;
    void *arguments[] = {&qr, &b, &rows, &columns, &batch.lanes, &y, &x, &memory};
    const fg_grid grid = {(columns + batch.lanes - 1) / batch.lanes, 1, 1};
    FG_TRY(fg_gpu_upload(context, b, problem->b + first * rows, sizeof(double) * rows * columns,
                         problem->threads));
    FG_TRY(fg_gpu_launch(context, kernel, grid, arguments));
    FG_TRY(fg_gpu_download(context, &failed, memory, sizeof failed, 1));
    if (failed) return FG_NUMERICAL;
    FG_TRY(fg_gpu_download(context, problem->x + first * qr.n, x, sizeof(double) * qr.n * columns,
                           problem->threads));
    FG_TRY(fg_poll(context));
  }
  return FG_OK;
}

fg_status fg_sparse_solve_gpu(const fg_resident_qr *resident, const fg_sparse_problem *problem,
                              const fg_cuda_options *options, fg_context *context) {
  fg_scratch scratch;
  FG_TRY(fg_scratch_begin(&scratch, options->home, problem->threads, context));
  return fg_scratch_end(&scratch, solve_batches(resident->qr, problem, options, &scratch));
}
