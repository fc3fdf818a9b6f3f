/* What the CUDA back end passes to its kernels. All pointers are to device memory. */
#ifndef FG_DEVICE_H
#define FG_DEVICE_H

#include "pass.h"

enum { FG_BLOCK_THREADS = 256, FG_RADIAL_COLUMNS = 32, FG_FEW_PREDICTORS = 2 };

/* The rows of a tile: positions [first, first + count) of the subsample with this stride. A tile
   is column-major, with columns `ld` apart. */
typedef struct {
  int64_t first, count, stride, ld;
} fg_span;

/* A radial margin's values are column-major too: for every row if `kept`, or else for one tile. */
typedef struct {
  fg_margin basis;
  double *values;
  int64_t ld;
  int kept;
} fg_device_margin;

/* The linear predictors that are summed as a tile is built: none, or up to FG_FEW_PREDICTORS. */
typedef struct {
  int count, columns;
  const double *coef;
  double *eta;
} fg_predictors;

/* As in fg_data, a NULL column has its default value. */
typedef struct {
  const double *y, *prior, *trials, *offset;
} fg_response;

/* As in fg_level_job, but arrays on the device hold the levels' `columns` alone. */
typedef struct {
  const int *level;
  const int64_t *starts;
  int width, rows;
  int64_t columns;
} fg_device_levels;

typedef struct {
  const double *maps[FG_MAX_MARGINS];
  int sizes[FG_MAX_MARGINS];
} fg_maps;

#endif
