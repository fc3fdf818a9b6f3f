/* Several threads on one tile. */
#ifndef FG_SPARSE_LEVELS_H
#define FG_SPARSE_LEVELS_H

#include "kernels.h"

/* Applies every panel and solves the triangle. `sums` has room for the segments of any panel. */
void fg_solve_by_levels(const fg_sparse_qr *qr, const fg_tile_solver *solver, int threads,
                        fg_panel_sums *sums, void *y);

#endif
