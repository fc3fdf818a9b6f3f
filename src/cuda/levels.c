#include "levels.h"

size_t fg_cuda_levels_size(const fg_cuda_levels *levels) {
  const fg_level_job *job = levels->job;
  const fg_pass *pass = levels->pass;
  const size_t matrices = (size_t)pass->n_grams + (job->form != NULL);
  const size_t each = pass->n_scores + pass->n_coef + matrices * job->rows;
  return (size_t)job->n_levels * job->width * each + job->n_levels + 1;
}

fg_status fg_cuda_levels_begin(fg_cuda_levels *levels, fg_context *context, double *space) {
  const fg_level_job *job = levels->job;
  const fg_pass *pass = levels->pass;
  const fg_engine *engine = levels->engine;
  const fg_resident *resident = engine->state;
  const size_t own = (size_t)job->n_levels * job->width;
  const size_t shared = fg_level_column(job, 0);
  FG_TRY(fg_load_kernel(engine->options, context, "levels.cu", "", "fg_level_rows",
                        &levels->rows_kernel));
  FG_TRY(fg_load_kernel(engine->options, context, "levels.cu", "", "fg_level_sums",
                        &levels->sums_kernel));
  void *starts = space;
  levels->at = (fg_device_levels){resident->margins[job->margin].basis.level, starts, job->width,
                                  job->rows, (int64_t)own};
  levels->scores = space + job->n_levels + 1;
  levels->grams = levels->scores + own * pass->n_scores;
  levels->coef = levels->grams + own * job->rows * pass->n_grams;
  levels->form = job->form ? levels->coef + own * pass->n_coef : NULL;

  if (job->starts) {
    FG_TRY(fg_gpu_upload(context, starts, job->starts, sizeof(int64_t) * (job->n_levels + 1), 1));
    FG_TRY(fg_gpu_clear(context, levels->scores, sizeof(double) * (levels->coef - levels->scores)));
  }
  for (size_t k = 0; k < (size_t)pass->n_coef; k++) {
    FG_TRY(fg_gpu_upload(context, levels->coef + k * own, job->coef + k * job->columns + shared,
                         sizeof(double) * own, 1));
  }
  if (!job->form) return FG_OK;
  return fg_gpu_upload(context, levels->form, job->form + shared * job->rows,
                       sizeof(double) * own * job->rows, engine->threads);
}

fg_status fg_cuda_level_rows(fg_cuda_levels *levels, fg_context *context, fg_span span,
                             const double *tile, double *eta, double *leverage) {
  int n_coef = levels->pass->n_coef;
  return fg_gpu_launch(context, levels->rows_kernel, fg_row_grid(span.count),
                       (void *[]){&span, &levels->at, &tile, &n_coef, &levels->coef, &levels->form,
                                  &eta, &leverage});
}

fg_status fg_cuda_level_sums(fg_cuda_levels *levels, fg_context *context, fg_span span,
                             const double *tile, fg_rows *rows) {
  const fg_level_job *job = levels->job;
  if (!job->starts) return FG_OK;
  const int *level = levels->engine->data.margins[job->margin].level;
  int first = level[span.first] - 1;
  int count = level[span.first + span.count - 1] - first;
  for (int gram = 0; gram < 2; gram++) {
    fg_grid grid = fg_row_grid((int64_t)count * job->width * (gram ? job->rows : 1));
    grid.y = gram ? levels->pass->n_grams : levels->pass->n_scores;
    FG_TRY(fg_gpu_launch(context, levels->sums_kernel, grid,
                         (void *[]){&span, &levels->at, &first, &count, &gram, &tile,
                                    gram ? &rows->weight : &rows->score,
                                    gram ? &levels->grams : &levels->scores}));
  }
  return FG_OK;
}

fg_status fg_cuda_levels_end(const fg_cuda_levels *levels, fg_context *context) {
  const fg_level_job *job = levels->job;
  const size_t own = levels->at.columns;
  const size_t shared = fg_level_column(job, 0);
  for (size_t k = 0; k < (size_t)levels->pass->n_scores; k++) {
    FG_TRY(fg_gpu_download(context, job->scores + k * job->columns + shared,
                           levels->scores + k * own, sizeof(double) * own, 1));
  }
  for (size_t k = 0; k < (size_t)levels->pass->n_grams; k++) {
    FG_TRY(fg_gpu_download(context, job->grams + (k * job->columns + shared) * job->rows,
                           levels->grams + k * own * job->rows, sizeof(double) * own * job->rows,
                           levels->engine->threads));
  }
  return FG_OK;
}
