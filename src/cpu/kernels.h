/* The CPU's inner loops. They are written once (tile_*.h) and compiled for each instruction set
   (kernels_*.c). None allocates, and all may run in parallel on separate tiles. */
#ifndef FG_KERNELS_H
#define FG_KERNELS_H

#include "layout.h"
#include "levels/job.h"
#include "patches.h"

/* One thread's rows. Arrays hold FG_TILE rows, of which the first `count` are in use; the rest
   are stale but finite. */
typedef struct {
  int count;
  int64_t row[FG_TILE];
  double *dense;   /* [row][ld] */
  double *strip;   /* [row][3 * FG_WIDEST]: some of those columns, weighted */
  int *columns;    /* [run][row] */
  double *values;  /* [run][row][4] */
  double *partial; /* [row][FG_WIDEST]: lanes that are to add up to a number for the row */
  double *margins; /* a block's margins, each [row][padded] */
  int *firsts;     /* [margin][row] */
  double *radial;  /* [FG_WIDEST][centre] */
  double *inputs;  /* y, prior, trials, offset, leverage, the linear predictors, then any table */
  /* For levels: see tile_level_rows.h and tile_level_sums.h. */
  double *flat; /* [FG_FLAT_ROWS][fg_flat_pitch()], then room for a run or a group to overhang */
  double *own;  /* [row][own column], and room for a run likewise */
  double *spare, *weights; /* one flat row; [own column][FG_FLAT_ROWS] */
  fg_rows rows;
} fg_tile;

/* A level's sums are taken from this many rows, and this many vectors, at a time. */
enum { FG_FLAT_ROWS = 32, FG_FLAT_GROUP = 5 };

/* The zeros that end a run may overhang into the next row. */
static inline size_t fg_flat_pitch(const fg_layout *layout) {
  return fg_round_up(layout->design->columns, FG_WIDEST);
}

/* A pass with its coefficients and form laid out. */
typedef struct {
  const fg_data *data;
  const fg_pass *pass;
  const fg_layout *layout;
  const double *coef;
  const double *form;
  const fg_level_job *levels; /* or NULL */
} fg_job;

typedef struct {
  const char *name;
  /* Adds a tile to `totals` (matrices, vectors, then plain sums) and writes its outputs from
     position `first` of the pass's range. */
  void (*run)(const fg_job *job, fg_tile *tile, int64_t first, double *totals);
  /* Fills the tile's rows of what is to be margin->values. They lie in `patch`, unless it is NULL.
   */
  void (*keep)(const fg_cpu_margin *margin, const fg_patch *patch, fg_tile *tile, double *values);
  /* Completes a patch that has a new disc. */
  void (*enter_patch)(const fg_cpu_margin *margin, fg_patch *patch);
  /* fg_backend's extent, over a tile. The maps' rows are padded to FG_WIDEST. */
  double (*extent)(const fg_layout *layout, fg_tile *tile, const double *const *maps,
                   const int *sizes);
  /* The kernel of a radial basis between one point and every centre, in whole vectors. */
  void (*radial)(const fg_margin *basis, const double *point, double *out);
  double (*dot)(size_t n, const double *x, const double *y);
} fg_kernels;

/* The variants that this processor can run, fastest first; NULL past the last. */
const fg_kernels *fg_supported_kernels(int index);

extern const fg_kernels fg_kernels_baseline, fg_kernels_avx2, fg_kernels_avx512;

#endif
