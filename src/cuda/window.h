/* The columns of an engine's data on the device: all their rows if those fit, and otherwise a
   window that holds one tile at a time. */
#ifndef FG_CUDA_WINDOW_H
#define FG_CUDA_WINDOW_H

#include "core/arena.h"
#include "core/engine.h"
#include "device.h"

typedef struct fg_device_column {
  const void *host;
  void *device;
  size_t size;  /* of an entry */
  fg_span held; /* in a window */
  struct fg_device_column *previous;
} fg_device_column;

typedef struct {
  int64_t rows; /* 0 if there is no need of a window */
  fg_device_column *columns;
  char *gathered; /* on the host, for a subsample's rows */
} fg_window;

/* The bytes of a row, in all its columns. */
double fg_row_bytes(const fg_data *data);

/* The column that copies `host`, or NULL. */
fg_device_column *fg_window_column(const fg_window *window, const void *host);

/* Makes the response and the design's columns hold the rows of `span`, and changes it to say where
   they are. */
fg_status fg_window_move(const fg_window *window, const fg_engine *engine, const fg_design *design,
                         fg_context *context, fg_span *span);

#endif
