/* Least squares solutions from the factors of inst/kernels/sparse.h, on either device. */
#ifndef FG_SPARSE_SOLVE_H
#define FG_SPARSE_SOLVE_H

#include "cpu/kernels.h"
#include "cuda/compile.h"
#include "sparse.h"

/* Column-major and on the host. A solve returns FG_NUMERICAL if b or x is not finite. */
typedef struct {
  int rows; /* of b: at most m, and any further rows are zero */
  int columns;
  const double *b;
  double *x; /* n rows */
  int threads;
} fg_sparse_problem;

fg_status fg_sparse_solve_cpu(const fg_sparse_qr *qr, const fg_sparse_problem *problem,
                              const fg_kernels *simd, fg_context *context, fg_arena *arena);

/* The factors on the GPU. `memory` is NULL until they have been uploaded. */
typedef struct {
  void *memory;
  fg_sparse_qr qr;
} fg_resident_qr;

fg_status fg_sparse_upload(const fg_sparse_qr *qr, fg_resident_qr *resident, int threads,
                           const fg_cuda_options *options, fg_context *context);
fg_status fg_sparse_solve_gpu(const fg_resident_qr *resident, const fg_sparse_problem *problem,
                              const fg_cuda_options *options, fg_context *context);
void fg_sparse_release(fg_resident_qr *resident);

static inline int fg_task_count(const fg_schedule *schedule) {
  return schedule->level_start[schedule->n_levels];
}

static inline size_t fg_value_bytes(const fg_sparse_qr *qr) {
  return qr->single ? sizeof(float) : sizeof(double);
}

#endif
