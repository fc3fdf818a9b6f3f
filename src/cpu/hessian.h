/* Row Hessians on the CPU. inst/kernels/row_hessian.h gives the layout. Rows are summed in chunks
   that depend only on the shape, so results are the same at any number of threads. */
#ifndef FG_CPU_HESSIAN_H
#define FG_CPU_HESSIAN_H

#include "core/arena.h"
#include "kernels.h"
#include "row_hessian.h"

typedef enum { FG_SOUND, FG_DESIGN_NOT_FINITE, FG_BLOCK_NOT_FINITE, FG_BLOCK_ASYMMETRIC } fg_flaw;

typedef struct {
  const double *const *designs;       /* each n by its width */
  const double *blocks;               /* r by r by n */
  double *panels, *corner, *diagonal; /* to be filled */
  /* If there is a flaw, nothing else is valid, and this is the first row with one. */
  fg_flaw flaw;
  int64_t flawed_row;
} fg_packing;

/* Uses only the shape of `h`. */
fg_status fg_pack_hessian(const fg_row_hessian *h, int threads, fg_arena *arena,
                          fg_packing *packing);

/* The inner loops, for one instruction set. */
typedef struct {
  /* Sets out[0..p) to the product with the panels [first, last), without the corner. `scratch`
     holds FG_PANEL (p + 2 m) doubles. */
  void (*multiply)(const fg_row_hessian *h, int64_t first, int64_t last, const double *v,
                   double *scratch, double *out);
  double (*dot)(int n, const double *x, const double *y);
} fg_hessian_kernels;

extern const fg_hessian_kernels fg_hessian_baseline, fg_hessian_avx2, fg_hessian_avx512;

/* H plus a penalty, with the workspace for its products. */
typedef struct {
  fg_row_hessian h;
  fg_added_penalty penalty;
  const fg_hessian_kernels *kernels;
  int threads, chunks;
  double *scratch, *partial;
} fg_cpu_hessian;

/* Uses the instruction set of `like`. */
fg_status fg_cpu_hessian_prepare(fg_cpu_hessian *own, const fg_row_hessian *h,
                                 fg_added_penalty penalty, const fg_kernels *like, int threads,
                                 fg_arena *arena);

/* An fg_operator's `multiply`, whose data is an fg_cpu_hessian. */
fg_status fg_cpu_hessian_multiply(void *data, fg_context *context, const double *v, double *out);

#endif
