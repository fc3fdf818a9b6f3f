/* A pass's work for the levels of a factor, on the device: see levels/job.h. */
#ifndef FG_CUDA_LEVELS_H
#define FG_CUDA_LEVELS_H

#include "levels/job.h"
#include "resident.h"

/* The caller sets the first three. */
typedef struct {
  const fg_engine *engine;
  const fg_pass *pass;
  const fg_level_job *job;
  void *rows_kernel, *sums_kernel;
  fg_device_levels at;
  double *scores, *grams, *coef, *form;
} fg_cuda_levels;

/* The doubles that begin() needs in `space`, which is on the device. */
size_t fg_cuda_levels_size(const fg_cuda_levels *levels);
fg_status fg_cuda_levels_begin(fg_cuda_levels *levels, fg_context *context, double *space);

/* For each tile, before and after its row stage. */
fg_status fg_cuda_level_rows(fg_cuda_levels *levels, fg_context *context, fg_span span,
                             const double *tile, double *eta, double *leverage);
fg_status fg_cuda_level_sums(fg_cuda_levels *levels, fg_context *context, fg_span span,
                             const double *tile, fg_rows *rows);

/* Downloads the sums. */
fg_status fg_cuda_levels_end(const fg_cuda_levels *levels, fg_context *context);

#endif
