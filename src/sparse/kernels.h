/* The CPU's solve kernels. A tile is y for `lanes` right-hand sides, with the lanes of an entry
   adjacent. Vectors run across the lanes, so every pattern vectorises fully. */
#ifndef FG_SPARSE_KERNELS_H
#define FG_SPARSE_KERNELS_H

#include <stddef.h>

#include "sparse.h"

enum {
  FG_WIDEST_TILE = 128, /* bytes in an entry */
  FG_TILE_SHAPES = 3,
  /* A panel's sums are taken over segments of this many rows and then added in order, which lets
     threads share a panel without changing the result. */
  FG_SEGMENT = 2048
};

/* u'y for each reflector of a panel and each lane. */
typedef struct {
  _Alignas(64) char bytes[FG_PANEL_WIDTH * FG_WIDEST_TILE];
} fg_panel_sums;

typedef struct {
  int lanes;
  /* Fills the tile from `columns` columns of b, each divided by its entry of `units`, which this
     sets. Returns 0 if b is not finite. */
  int (*load)(const fg_sparse_qr *qr, const double *b, int rows, int columns, double *units,
              void *y);
  /* Applies the panels from `first` to before `end`. */
  void (*reflect)(const fg_sparse_qr *qr, int first, int end, void *y);
  /* One panel in three steps: each segment's sums; their total and its coupling, left in sums[0];
     and each segment's update. */
  void (*project)(const fg_sparse_qr *qr, int panel, int segment, const void *y,
                  fg_panel_sums *sums);
  void (*couple)(const fg_sparse_qr *qr, int panel, fg_panel_sums *sums, int segments);
  void (*update)(const fg_sparse_qr *qr, int panel, int segment, const fg_panel_sums *sums,
                 void *y);
  /* Solves the triangle's rows from `first` to before `end`. */
  void (*substitute)(const fg_sparse_qr *qr, int first, int end, void *y);
  /* Returns 0 if x is not finite. */
  int (*store)(const fg_sparse_qr *qr, const void *y, int columns, const double *units, double *x);
} fg_tile_solver;

/* For double and then single precision, from the narrowest tile to the widest. */
typedef const fg_tile_solver *const fg_tile_solvers[2][FG_TILE_SHAPES];

extern fg_tile_solvers fg_solvers_baseline, fg_solvers_avx2, fg_solvers_avx512;

/* One lane gains nothing from wider registers. */
extern const fg_tile_solver *const fg_one_lane_solvers[2];

static inline int fg_segments(const fg_sparse_qr *qr, int panel) {
  return (qr->panels.start[panel + 1] - qr->panels.start[panel] + FG_SEGMENT - 1) / FG_SEGMENT;
}

#endif
