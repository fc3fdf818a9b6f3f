#include "resident.h"

enum {
  LEAST_WINDOW = 4096,
  TILE_LIMIT = 1 << 20,
  RECOMPUTED_TILE_LIMIT = 1 << 16,
  TILE_BYTES = 512 << 20
};

struct fg_device_allocation {
  void *address;
  struct fg_device_allocation *previous;
};

/* Stops at the first failure, which stays in `status`. */
typedef struct {
  fg_resident *resident;
  fg_context *context;
  int threads;
  fg_status status;
} uploader;

static void *allocate(uploader *up, size_t bytes) {
  if (up->status != FG_OK) return NULL;
  struct fg_device_allocation *allocation = fg_take(&up->resident->arena, 1, sizeof *allocation);
  up->status =
      allocation ? fg_gpu_allocate(up->context, bytes, &allocation->address) : FG_NO_MEMORY;
  if (up->status != FG_OK) return NULL;
  allocation->previous = up->resident->allocations;
  up->resident->allocations = allocation;
  return allocation->address;
}

static void *upload(uploader *up, const void *from, size_t count, size_t size) {
  void *to = from && count > 0 ? allocate(up, count * size) : NULL;
  if (to) up->status = fg_gpu_upload(up->context, to, from, count * size, up->threads);
  return to;
}

/* Margins often share a column, which is then placed once. */
static void *place_column(uploader *up, const void *from, size_t n, size_t size) {
  fg_window *window = &up->resident->window;
  fg_device_column *column = fg_window_column(window, from);
  if (column || !from || up->status != FG_OK) return column ? column->device : NULL;
  column = fg_take(&up->resident->arena, 1, sizeof *column);
  if (!column) {
    up->status = FG_NO_MEMORY;
    return NULL;
  }
  void *to = window->rows > 0 ? allocate(up, window->rows * size) : upload(up, from, n, size);
  *column =
      (fg_device_column){.host = from, .device = to, .size = size, .previous = window->columns};
  window->columns = column;
  return to;
}

static fg_margin upload_margin(uploader *up, fg_margin basis, size_t n) {
  const size_t inputs = basis.n_inputs;
  const double **columns = fg_take(&up->resident->arena, inputs, sizeof *columns);
  if (!columns) up->status = FG_NO_MEMORY;
  for (size_t j = 0; columns && j < inputs; j++)
    columns[j] = place_column(up, basis.x[j], n, sizeof(double));
  basis.x = upload(up, columns, inputs, sizeof *columns);
  basis.shift = upload(up, basis.shift, inputs, sizeof(double));
  basis.scale = upload(up, basis.scale, inputs, sizeof(double));
  basis.level = place_column(up, basis.level, n, sizeof(int));
  basis.knots = upload(up, basis.knots, basis.n_knots * inputs, sizeof(double));
  basis.first = upload(up, basis.first, basis.n_knots + 1, sizeof(int));
  basis.coef = upload(up, basis.coef, fg_coef_rows(&basis) * basis.width, sizeof(double));
  basis.radial.table = upload(up, basis.radial.table, 2 * (size_t)basis.radial.cells,
                              sizeof(double) * FG_CELL_TERMS);
  basis.powers = upload(up, basis.powers, basis.n_monomials * inputs, sizeof(int));
  return basis;
}

static fg_status evaluate_radial(const fg_resident *resident, fg_context *context, int index,
                                 fg_span span) {
  const fg_device_margin *margin = resident->device_margins + index;
  fg_grid grid = fg_row_grid(span.count);
  grid.y = (resident->margins[index].basis.width + FG_RADIAL_COLUMNS - 1) / FG_RADIAL_COLUMNS;
  void *kernel = resident->margins[index].basis.kind == FG_ZONAL ? resident->zonal_kernel
                                                                 : resident->kernels->radial;
  return fg_gpu_launch(context, kernel, grid, (void *[]){&span, &margin});
}

/* The rows may take half of the free memory, and a pass's tiles a quarter of what they leave. Half
   of that is `spare`. */
static fg_status plan_memory(fg_resident *resident, const fg_engine *engine, fg_context *context,
                             double *spare) {
  const fg_cuda_options *options = engine->options;
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  FG_DRIVER(memory_info(&free_bytes, &total_bytes), "measuring free memory");
  const double room = fmin((double)free_bytes, options->memory);
  const double row_bytes = fg_row_bytes(&engine->data);
  const double bytes = row_bytes * (double)engine->data.n;
  const int fits = bytes <= room / 2;
  const double left = fits ? room - bytes : room / 2;
  *spare = fits ? left / 2 : 0;
  resident->tile_bytes = fmin(TILE_BYTES, left / 4);
  resident->tile_limit = TILE_LIMIT;
  if (fits) return FG_OK;
  while (resident->tile_limit > LEAST_WINDOW && row_bytes * (double)resident->tile_limit > room / 4)
    resident->tile_limit /= 2;
  resident->window.rows = resident->tile_limit;
  resident->window.gathered = fg_take_dirty(&resident->arena, resident->tile_limit, sizeof(double));
  return FG_OK;
}

/* Radial and zonal margins are kept while they fit the cache's budget and the `spare` memory. */
static fg_status place_radial(uploader *up, const fg_engine *engine, double spare) {
  fg_resident *resident = up->resident;
  const int64_t n = engine->data.n;
  double budget = fmin(engine->cache_bytes, spare);
  for (int m = 0; m < engine->data.n_margins; m++) {
    fg_device_margin *margin = &resident->margins[m];
    if (margin->basis.kind != FG_RADIAL && margin->basis.kind != FG_ZONAL) continue;
    const size_t row_bytes = sizeof(double) * margin->basis.width;
    margin->kept = (double)row_bytes * (double)n <= budget;
    if (!margin->kept && resident->tile_limit > RECOMPUTED_TILE_LIMIT)
      resident->tile_limit = RECOMPUTED_TILE_LIMIT;
    margin->ld = margin->kept ? n : resident->tile_limit;
    margin->values = allocate(up, row_bytes * margin->ld);
    if (margin->kept) budget -= (double)row_bytes * (double)n;
  }
  return up->status;
}

fg_status fg_resident_upload(fg_resident *resident, const fg_engine *engine, fg_context *context) {
  const fg_data *data = &engine->data;
  uploader up = {resident, context, engine->threads, FG_OK};
  double spare = 0;
  FG_TRY(fg_load_tile_kernels(engine->options, context, &resident->kernels));
  FG_TRY(fg_load_kernel(engine->options, context, "tiles.cu", "", "fg_zonal",
                        &resident->zonal_kernel));
  resident->margins = fg_take(&resident->arena, data->n_margins, sizeof(fg_device_margin));
  FG_TRY(plan_memory(resident, engine, context, &spare));
  FG_TRY(fg_arena_status(&resident->arena));

  resident->response.y = place_column(&up, data->y, data->n, sizeof(double));
  resident->response.prior = place_column(&up, data->prior, data->n, sizeof(double));
  resident->response.trials = place_column(&up, data->trials, data->n, sizeof(double));
  resident->response.offset = place_column(&up, data->offset, data->n, sizeof(double));
  for (int m = 0; m < data->n_margins; m++) {
    FG_TRY(fg_poll(context));
    resident->margins[m].basis = upload_margin(&up, data->margins[m], data->n);
  }
  FG_TRY(up.status);
  FG_TRY(place_radial(&up, engine, spare));
  resident->device_margins =
      upload(&up, resident->margins, data->n_margins, sizeof(fg_device_margin));
  FG_TRY(up.status);
  for (int m = 0; m < data->n_margins; m++) {
    if (!resident->margins[m].kept) continue;
    FG_TRY(evaluate_radial(resident, context, m, (fg_span){0, data->n, 1, data->n}));
  }
  return FG_OK;
}

void fg_resident_free(fg_resident *resident) {
  for (; resident->allocations; resident->allocations = resident->allocations->previous) {
    fg_gpu_free(resident->allocations->address);
  }
  fg_gpu_free(resident->workspace);
  resident->workspace = NULL;
}

fg_status fg_resident_reserve(fg_resident *resident, fg_context *context, size_t count) {
  if (count <= resident->workspace_size) return FG_OK;
  fg_gpu_free(resident->workspace);
  resident->workspace = NULL;
  resident->workspace_size = 0;
  /* A little extra saves growing again for the next, slightly larger pass. */
  count += count / 4;
  void *address = NULL;
  FG_TRY(fg_gpu_allocate(context, sizeof(double) * count, &address));
  resident->workspace = address;
  resident->workspace_size = count;
  return FG_OK;
}

fg_status fg_resident_prepare(const fg_resident *resident, fg_context *context,
                              const fg_block *block, fg_span span) {
  for (int m = 0; m < block->n_margins; m++) {
    const fg_device_margin *margin = &resident->margins[block->margins[m]];
    if (!margin->values || margin->kept) continue;
    FG_TRY(evaluate_radial(resident, context, block->margins[m], span));
  }
  return FG_OK;
}
