#include "window.h"

#include <string.h>

#include "gpu.h"

double fg_row_bytes(const fg_data *data) {
  size_t bytes = sizeof(double) * (!!data->y + !!data->prior + !!data->trials + !!data->offset);
  for (int m = 0; m < data->n_margins; m++)
    bytes += data->margins[m].level ? sizeof(int) : sizeof(double) * data->margins[m].n_inputs;
  return (double)bytes;
}

fg_device_column *fg_window_column(const fg_window *window, const void *host) {
  fg_device_column *column = window->columns;
  while (column && column->host != host) column = column->previous;
  return column;
}

typedef struct {
  const fg_window *window;
  fg_context *context;
  fg_span span;
  int threads;
} mover;

static fg_status move_column(const mover *move, const void *host) {
  fg_device_column *column = fg_window_column(move->window, host);
  const fg_span span = move->span;
  if (!column || memcmp(&column->held, &span, sizeof span) == 0) return FG_OK;
  const size_t size = column->size;
  const char *from = (const char *)host + span.first * size;
  if (span.stride > 1) {
    char *to = move->window->gathered;
    for (int64_t i = 0; i < span.count; i++)
      memcpy(to + i * size, (const char *)host + fg_sample_row(span.first + i, span.stride) * size,
             size);
    from = to;
  }
  column->held = (fg_span){0};
  FG_TRY(fg_gpu_upload(move->context, column->device, from, span.count * size, move->threads));
  column->held = span;
  return FG_OK;
}

static fg_status move_margin(const mover *move, const fg_margin *margin) {
  for (int j = 0; j < margin->n_inputs; j++) FG_TRY(move_column(move, margin->x[j]));
  return move_column(move, margin->level);
}

fg_status fg_window_move(const fg_window *window, const fg_engine *engine, const fg_design *design,
                         fg_context *context, fg_span *span) {
  if (window->rows == 0) return FG_OK;
  const fg_data *data = &engine->data;
  const mover move = {window, context, *span, engine->threads};
  const double *const response[] = {data->y, data->prior, data->trials, data->offset};
  for (size_t j = 0; j < sizeof response / sizeof *response; j++)
    FG_TRY(move_column(&move, response[j]));
  for (int b = 0; b < design->n_blocks; b++) {
    const fg_block *block = &design->blocks[b];
    for (int m = 0; m < block->n_margins; m++)
      FG_TRY(move_margin(&move, &data->margins[block->margins[m]]));
  }
  if (design->n_levels > 0) FG_TRY(move_margin(&move, &data->margins[design->level_margin]));
  *span = (fg_span){0, span->count, 1, span->ld};
  return FG_OK;
}
