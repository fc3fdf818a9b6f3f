#include "sphere.h"

#include "modules.h"
#include "resident.h"
#include "scratch.h"

enum { CENTRES_PER_POLL = 256 };

static fg_status upload_points(const fg_points *points, int64_t top, int64_t count, int threads,
                               fg_context *context, double *to) {
  for (int j = 0; j < 3; j++) {
    FG_TRY(fg_gpu_upload(context, to + j * count, points->x[j] + top, sizeof(double) * count,
                         threads));
  }
  return FG_OK;
}

static fg_status fill(const fg_sphere_matrix *matrix, const fg_cuda_options *options,
                      double tile_bytes, fg_scratch *scratch, double *out) {
  fg_context *context = scratch->context;
  const int64_t n = matrix->points.n;
  int k = matrix->k;
  int constrained = matrix->constrained;
  const int columns = k - constrained;
  void *kernel = NULL;
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  FG_TRY(fg_load_kernel(options, context, "sphere.cu", "", "fg_sphere_matrix", &kernel));
  FG_DRIVER(memory_info(&free_bytes, &total_bytes), "measuring free memory");
  const double affordable = fmin(tile_bytes, (double)free_bytes / 2) / (8.0 * (columns + 3));
  const int64_t most = (int64_t)fmin((double)n, fmax(affordable, FG_BLOCK_THREADS));

  fg_radial_function f = matrix->kernel;
  if (f.table)
    f.table =
        fg_scratch_copy(scratch, f.table, (size_t)f.cells * 2 * FG_CELL_TERMS, sizeof(double));
  double *centres = fg_scratch_copy(scratch, matrix->centres, 3 * (size_t)k, sizeof(double));
  double *points = fg_scratch_take(scratch, 3 * most, sizeof(double));
  double *tile = fg_scratch_take(scratch, most * columns, sizeof(double));
  FG_TRY(scratch->status);
  for (int64_t top = 0; top < n; top += most) {
    int64_t count = n - top < most ? n - top : most;
    FG_TRY(fg_poll(context));
    FG_TRY(upload_points(&matrix->points, top, count, matrix->threads, context, points));
    FG_TRY(fg_gpu_launch(context, kernel, fg_row_grid(count),
                         (void *[]){&count, &points, &k, &centres, &f, &constrained, &tile}));
    /* A tile of all the rows is one stretch of the result. */
    const int stretches = count == n ? 1 : columns;
    const size_t bytes = sizeof(double) * count * (columns / stretches);
    for (int j = 0; j < stretches; j++) {
      FG_TRY(fg_gpu_download(context, out + top + j * n, tile + j * count, bytes, matrix->threads));
    }
  }
  return FG_OK;
}

fg_status fg_cuda_sphere_fill(const fg_sphere_matrix *matrix, const fg_cuda_options *options,
                              double tile_bytes, fg_context *context, double *out) {
  fg_scratch scratch;
  FG_TRY(fg_scratch_begin(&scratch, options->home, matrix->threads, context));
  return fg_scratch_end(&scratch, fill(matrix, options, tile_bytes, &scratch, out));
}

static fg_status select_farthest(const fg_selection *selection, const fg_cuda_options *options,
                                 fg_scratch *scratch) {
  fg_context *context = scratch->context;
  int64_t n = selection->points.n;
  const fg_grid grid = fg_row_grid(n);
  void *add = NULL;
  void *choose = NULL;
  FG_TRY(fg_load_kernel(options, context, "sphere.cu", "", "fg_add_centre", &add));
  FG_TRY(fg_load_kernel(options, context, "sphere.cu", "", "fg_next_centre", &choose));
  double *points = fg_scratch_take(scratch, 3 * n, sizeof(double));
  double *distances = fg_scratch_take(scratch, n, sizeof(double));
  double *farthest = fg_scratch_take(scratch, grid.x, sizeof(double));
  int *rows = fg_scratch_copy(scratch, selection->rows, selection->k, sizeof(int));
  FG_TRY(scratch->status);
  FG_TRY(upload_points(&selection->points, 0, n, selection->threads, context, points));
  for (int next = 1; next < selection->k; next++) {
    if (next % CENTRES_PER_POLL == 0) FG_TRY(fg_poll(context));
    FG_TRY(fg_gpu_launch(context, add, grid,
                         (void *[]){&n, &points, &rows, &next, &distances, &farthest}));
    FG_TRY(fg_gpu_launch(context, choose, (fg_grid){1, 1, 1},
                         (void *[]){&n, &distances, &farthest, &next, &rows}));
  }
  return fg_gpu_download(context, selection->rows, rows, sizeof(int) * selection->k, 1);
}

fg_status fg_cuda_select_farthest(const fg_selection *selection, const fg_cuda_options *options,
                                  fg_context *context) {
  fg_scratch scratch;
  FG_TRY(fg_scratch_begin(&scratch, options->home, selection->threads, context));
  return fg_scratch_end(&scratch, select_farthest(selection, options, &scratch));
}
