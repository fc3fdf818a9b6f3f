/* Runs a function over the tiles of a design on several threads, with repeatable sums. */
#ifndef FG_SWEEP_H
#define FG_SWEEP_H

#include "kernels.h"

typedef struct {
  const fg_layout *layout;
  const fg_pass *pass; /* gives the rows and the tiles' shape */
  int threads;
  double row_cost; /* in cycles, roughly */
  /* Handles the tile that starts at position `first`, adding to `totals`. */
  void (*work)(const void *task, fg_tile *tile, int64_t first, double *totals);
  const void *task;
  size_t n_totals;
  const fg_level_job *levels; /* if it has `starts`, no level is split between chunks */
  int take_largest;           /* combine the totals by their maximum and not their sum */
} fg_sweep;

/* Rows are cut into chunks whose size does not depend on the number of threads, and the chunks'
   totals are combined into `totals` in order. */
fg_status fg_sweep_rows(const fg_sweep *sweep, fg_context *context, fg_arena *arena,
                        double *totals);

#endif
