/* Row Hessians on the GPU. All pointers in the arguments are to host memory. Each function enters
   the GPU's context and leaves it. */
#ifndef FG_CUDA_HESSIAN_H
#define FG_CUDA_HESSIAN_H

#include "compile.h"
#include "pcg.h"
#include "row_hessian.h"

/* Starts as {0}. Everything on the device lies in one allocation. */
typedef struct {
  void *memory;
  fg_row_hessian h;
  int parts; /* of the rows, in the sum for a coefficient */
  double *u, *t, *partial, *b, *diagonal;
  fg_pcg_vectors vectors;
  fg_pcg_state *state;
  void *rows_kernel, *columns_kernel, *finish_kernel, *advance_kernel;
} fg_cuda_hessian;

fg_status fg_cuda_hessian_upload(fg_cuda_hessian *own, const fg_row_hessian *h,
                                 const fg_cuda_options *options, int threads, fg_context *context);

/* Safe after a failed upload, and when repeated. */
void fg_cuda_hessian_release(fg_cuda_hessian *own);

/* An fg_operator's `multiply`, whose data is an fg_cuda_hessian. */
fg_status fg_cuda_hessian_multiply(void *data, fg_context *context, const double *v, double *out);

/* As fg_pcg_solve(), for H plus the penalty, whose diagonal is `diagonal`. */
fg_status fg_cuda_hessian_solve(const fg_cuda_hessian *own, fg_added_penalty penalty,
                                const double *diagonal, const double *b, int threads,
                                fg_context *context, fg_pcg_state *state, double *x);

#endif
