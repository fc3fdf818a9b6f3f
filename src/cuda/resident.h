/* An engine's data on the device. If it fits it is uploaded once, and after that only sums and the
   final rows cross the bus. */
#ifndef FG_CUDA_RESIDENT_H
#define FG_CUDA_RESIDENT_H

#include "core/engine.h"
#include "device.h"
#include "gpu.h"
#include "levels/pass.h"
#include "modules.h"
#include "window.h"

typedef struct {
  fg_arena arena;
  struct fg_device_allocation *allocations;
  const fg_tile_kernels *kernels;
  void *zonal_kernel;
  fg_window window;
  fg_response response;
  fg_device_margin *margins;        /* on the host, holding device pointers */
  fg_device_margin *device_margins; /* the same array, on the device */
  int64_t tile_limit;               /* the most rows that a tile may have */
  double tile_bytes;                /* the most memory that a pass's tiles may take */
  double *workspace;
  size_t workspace_size;
  fg_level_cache sorted;
} fg_resident;

fg_status fg_resident_upload(fg_resident *resident, const fg_engine *engine, fg_context *context);
void fg_resident_free(fg_resident *resident);

/* Makes resident->workspace hold at least `count` doubles, without keeping its contents. */
fg_status fg_resident_reserve(fg_resident *resident, fg_context *context, size_t count);

/* Evaluates a block's radial margins on a tile, unless they are kept for all the rows. */
fg_status fg_resident_prepare(const fg_resident *resident, fg_context *context,
                              const fg_block *block, fg_span span);

static inline fg_grid fg_row_grid(int64_t rows) {
  return (fg_grid){(unsigned)((rows + FG_BLOCK_THREADS - 1) / FG_BLOCK_THREADS), 1, 1};
}

#endif
