/* Tiles are dense here, zeros and all: DGEMM on them beats any sparse scheme without atomics. */
#include "passes.h"

#include "core/dense.h"
#include "levels.h"

enum { MOST_PARTS = 32, ALIGNMENT = 32, GRAM_PANEL = 256 };

/* A pass's share of the workspace. Everything before `tile` is cleared before the pass. */
typedef struct {
  const fg_engine *engine;
  const fg_pass *pass;
  void *row_kernel;
  unsigned parts; /* of each column's sum, one for each thread block */
  double *grams, *partial_sums, *partial_scores, *inputs, *leverage, *eta;
  double *tile, *product, *coef, *form, *table;
  fg_rows rows;
  fg_cuda_levels levels; /* unused if its job is NULL */
  double *level_space;
} plan;

typedef struct {
  double *base;
  size_t used;
} carver;

static double *carve(carver *space, size_t count) {
  double *start = space->base ? space->base + space->used : NULL;
  space->used += (count + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  return start;
}

/* Returns the number of doubles needed; with a NULL `base` it only counts. */
static size_t lay_out(plan *p, double *base, size_t ld) {
  const fg_pass *pass = p->pass;
  const size_t q = pass->design->columns;
  carver space = {base, 0};
  p->grams = carve(&space, q * q * pass->n_grams);
  p->partial_sums = carve(&space, (size_t)MOST_PARTS * pass->n_sums);
  p->partial_scores = carve(&space, MOST_PARTS * q * pass->n_scores);
  p->leverage = carve(&space, ld);
  p->eta = carve(&space, ld * pass->n_coef);
  p->tile = carve(&space, ld * q);
  p->product = carve(&space, pass->form || pass->n_grams ? ld * q : 0);
  p->coef = carve(&space, q * pass->n_coef);
  p->form = carve(&space, pass->form ? q * q : 0);
  p->table = carve(&space, ld * pass->n_table);
  p->level_space = carve(&space, p->levels.job ? fg_cuda_levels_size(&p->levels) : 0);
  p->rows = pass->rows;
  p->rows.ld = (int64_t)ld;
  p->rows.eta = p->eta;
  p->rows.leverage = p->leverage;
  p->rows.table = pass->n_table ? p->table : NULL;
  p->rows.y = p->inputs = carve(&space, ld);
  p->rows.prior = carve(&space, ld);
  p->rows.trials = carve(&space, ld);
  p->rows.offset = carve(&space, ld);
  p->rows.terms = carve(&space, ld * pass->n_sums);
  p->rows.score = carve(&space, ld * pass->n_scores);
  p->rows.weight = carve(&space, ld * pass->n_grams);
  p->rows.output = carve(&space, ld * pass->n_outputs);
  return space.used;
}

/* Equal tiles, as few as the memory allows. */
static int64_t tile_rows(plan *p, int64_t rows) {
  const fg_resident *resident = p->engine->state;
  const size_t per_row = (lay_out(p, NULL, ALIGNMENT) - lay_out(p, NULL, 0)) / ALIGNMENT;
  const double affordable = resident->tile_bytes / (double)(sizeof(double) * per_row);
  const int64_t most = (int64_t)fmax(4096, fmin((double)resident->tile_limit, affordable));
  const int64_t tiles = (rows + most - 1) / most;
  const int64_t each = tiles > 0 ? (rows + tiles - 1) / tiles : 1;
  return (each + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* With its linear predictors. */
static fg_status build_tile(plan *p, fg_context *context, fg_span span) {
  fg_resident *resident = p->engine->state;
  const int q = p->pass->design->columns;
  const int n_coef = p->pass->n_coef;
  fg_predictors fused = {n_coef <= FG_FEW_PREDICTORS ? n_coef : 0, q, p->coef, p->eta};
  for (int b = 0; b < p->pass->design->n_blocks; b++) {
    fg_block block = p->pass->design->blocks[b];
    FG_TRY(fg_resident_prepare(resident, context, &block, span));
    FG_TRY(fg_gpu_launch(context, resident->kernels->build, fg_row_grid(span.count),
                         (void *[]){&span, &resident->device_margins, &block, &p->tile, &fused}));
  }
  return fg_gpu_gemm(context, 0, (int)span.count, n_coef - fused.count, q, p->tile, (int)span.ld,
                     p->coef, q, 0, p->eta, (int)span.ld);
}

/* Adds to the lower triangle of Gram matrix k, from the tile and its weighted copy. */
static fg_status add_gram(const plan *p, fg_context *context, fg_span span, size_t k) {
  const int q = p->pass->design->columns;
  const int ld = (int)span.ld;
  for (int left = 0, width = 0; left < q; left += width) {
    width = q - left < GRAM_PANEL * 3 / 2 ? q - left : GRAM_PANEL;
    FG_TRY(fg_gpu_gemm(context, 1, q - left, width, (int)span.count, p->tile + left * span.ld, ld,
                       p->product + left * span.ld, ld, 1,
                       p->grams + k * q * q + (size_t)left * (q + 1), q));
  }
  return FG_OK;
}

static fg_status add_sums(plan *p, fg_context *context, fg_span span) {
  const fg_resident *resident = p->engine->state;
  const fg_tile_kernels *kernels = resident->kernels;
  const fg_pass *pass = p->pass;
  int q = pass->design->columns;
  const double *none = NULL;
  /* The scores read the whole tile, so they weight it for the first Gram matrix on their way. */
  const double *first_weights = pass->n_scores && pass->n_grams ? p->rows.weight : NULL;
  FG_TRY(fg_gpu_launch(context, kernels->column_sums, (fg_grid){p->parts, pass->n_sums, 1},
                       (void *[]){&span, &p->rows.terms, &none, &p->partial_sums, &none, &none}));
  FG_TRY(fg_gpu_launch(context, kernels->column_sums, (fg_grid){p->parts, q, pass->n_scores},
                       (void *[]){&span, &p->tile, &p->rows.score, &p->partial_scores,
                                  &first_weights, &p->product}));
  for (size_t k = 0; k < (size_t)pass->n_grams; k++) {
    const double *weights = p->rows.weight + k * span.ld;
    if (weights != first_weights) {
      FG_TRY(fg_gpu_launch(context, kernels->scale_rows, fg_row_grid(span.count),
                           (void *[]){&span, &q, &p->tile, &weights, &p->product}));
    }
    FG_TRY(add_gram(p, context, span, k));
  }
  return FG_OK;
}

static fg_status run_tile(plan *p, fg_context *context, fg_span rows) {
  fg_span span = rows; /* where they are on the device */
  fg_resident *resident = p->engine->state;
  const fg_tile_kernels *kernels = resident->kernels;
  const fg_pass *pass = p->pass;
  const fg_grid grid = fg_row_grid(span.count);
  const int count = (int)span.count;
  const int ld = (int)span.ld;
  int q = pass->design->columns;
  const int64_t done = span.first - pass->first;

  for (size_t k = 0; k < (size_t)pass->n_table; k++) {
    FG_TRY(fg_gpu_upload(context, p->table + k * ld, pass->table + k * pass->count + done,
                         sizeof(double) * count, p->engine->threads));
  }

  fg_design read = *pass->design;
  if (p->levels.job) {
    read.n_levels = p->levels.job->n_levels;
    read.level_margin = p->levels.job->margin;
  }
  FG_TRY(fg_window_move(&resident->window, p->engine, &read, context, &span));
  FG_TRY(build_tile(p, context, span));
  if (pass->form) {
    FG_TRY(fg_gpu_gemm(context, 0, count, q, q, p->tile, ld, p->form, q, 0, p->product, ld));
    FG_TRY(fg_gpu_launch(context, kernels->row_dots, grid,
                         (void *[]){&span, &q, &p->tile, &p->product, &p->leverage}));
  }
  if (p->levels.job)
    FG_TRY(fg_cuda_level_rows(&p->levels, context, span, p->tile, p->eta, p->leverage));
  FG_TRY(fg_gpu_launch(context, p->row_kernel, grid,
                       (void *[]){&span, &resident->response, &p->inputs, &p->rows}));
  if (p->levels.job) FG_TRY(fg_cuda_level_sums(&p->levels, context, rows, p->tile, &p->rows));
  FG_TRY(add_sums(p, context, span));
  for (size_t k = 0; k < (size_t)pass->n_outputs; k++) {
    if (!pass->outputs[k]) continue;
    FG_TRY(fg_gpu_download(context, pass->outputs[k] + done, p->rows.output + k * ld,
                           sizeof(double) * count, p->engine->threads));
  }
  return FG_OK;
}

static fg_status finish_sums(const plan *p, fg_context *context, fg_arena *arena,
                             const double *partial, size_t count, double *out) {
  double *parts = fg_doubles(arena, p->parts * count);
  FG_TRY(fg_arena_status(arena));
  FG_TRY(fg_gpu_download(context, parts, partial, sizeof(double) * p->parts * count, 1));
  for (size_t i = 0; i < count; i++) {
    out[i] = 0;
    for (size_t part = 0; part < p->parts; part++) out[i] += parts[i * p->parts + part];
  }
  return FG_OK;
}

static fg_status collect(const plan *p, fg_context *context, fg_arena *arena) {
  const fg_pass *pass = p->pass;
  const size_t q = pass->design->columns;
  FG_TRY(finish_sums(p, context, arena, p->partial_sums, pass->n_sums, pass->sums));
  FG_TRY(finish_sums(p, context, arena, p->partial_scores, q * pass->n_scores, pass->scores));
  FG_TRY(fg_gpu_download(context, pass->grams, p->grams, sizeof(double) * q * q * pass->n_grams,
                         p->engine->threads));
  for (size_t k = 0; k < (size_t)pass->n_grams; k++) fg_mirror(q, pass->grams + k * q * q, 0);
  return FG_OK;
}

static fg_span span_at(int64_t first, int64_t rows, int64_t stride, int64_t ld) {
  return (fg_span){first, rows - first < ld ? rows - first : ld, stride, ld};
}

fg_status fg_cuda_run(const fg_engine *engine, fg_context *context, const fg_pass *pass,
                      const fg_level_job *levels, fg_arena *arena) {
  fg_resident *resident = engine->state;
  const size_t q = pass->design->columns;
  const int64_t end = pass->first + pass->count;
  plan p = {
      .engine = engine, .pass = pass, .levels = {.engine = engine, .pass = pass, .job = levels}};
  const int64_t ld = tile_rows(&p, pass->count);
  p.parts = (unsigned)fmin(MOST_PARTS, fg_row_grid(ld).x);
  FG_TRY(fg_load_row_kernel(engine, pass->mode, context, arena, &p.row_kernel));
  FG_TRY(fg_resident_reserve(resident, context, lay_out(&p, NULL, ld)));
  lay_out(&p, resident->workspace, ld);
  FG_TRY(fg_gpu_clear(context, p.grams, sizeof(double) * (p.tile - p.grams)));
  FG_TRY(fg_gpu_upload(context, p.coef, pass->coef, sizeof(double) * q * pass->n_coef, 1));
  if (pass->form)
    FG_TRY(fg_gpu_upload(context, p.form, pass->form, sizeof(double) * q * q, engine->threads));
  if (levels) FG_TRY(fg_cuda_levels_begin(&p.levels, context, p.level_space));

  for (int64_t first = pass->first; first < end; first += ld) {
    FG_TRY(fg_poll(context));
    FG_TRY(run_tile(&p, context, span_at(first, end, pass->stride, ld)));
  }
  if (levels) FG_TRY(fg_cuda_levels_end(&p.levels, context));
  return collect(&p, context, arena);
}

fg_status fg_cuda_extent(const fg_engine *engine, fg_context *context, const fg_block *block,
                         const double *const *maps, const int *sizes, double *norm) {
  enum { MOST_BLOCKS = 4096 };
  fg_resident *resident = engine->state;
  size_t counts[FG_MAX_MARGINS];
  size_t total = MOST_BLOCKS;
  for (int m = 0; m < block->n_margins; m++) {
    counts[m] = (size_t)sizes[m] * resident->margins[block->margins[m]].basis.columns;
    total += counts[m];
  }
  FG_TRY(fg_resident_reserve(resident, context, total));
  double *partial = resident->workspace;
  double *next = partial + MOST_BLOCKS;
  fg_maps on_device = {0};
  FG_TRY(fg_gpu_clear(context, partial, sizeof(double) * MOST_BLOCKS));
  for (int m = 0; m < block->n_margins; next += counts[m++]) {
    FG_TRY(fg_gpu_upload(context, next, maps[m], sizeof(double) * counts[m], 1));
    on_device.maps[m] = next;
    on_device.sizes[m] = sizes[m];
  }

  const int64_t ld = (int64_t)fmin((double)resident->tile_limit, MOST_BLOCKS * FG_BLOCK_THREADS);
  fg_block own = *block;
  for (int64_t first = 0; first < engine->data.n; first += ld) {
    fg_span span = span_at(first, engine->data.n, 1, ld);
    FG_TRY(fg_window_move(&resident->window, engine, &(fg_design){.n_blocks = 1, .blocks = block},
                          context, &span));
    FG_TRY(fg_resident_prepare(resident, context, block, span));
    FG_TRY(fg_gpu_launch(context, resident->kernels->extent, fg_row_grid(span.count),
                         (void *[]){&span, &resident->device_margins, &own, &on_device, &partial}));
  }
  double largest[MOST_BLOCKS];
  FG_TRY(fg_gpu_download(context, largest, partial, sizeof largest, 1));
  *norm = 0;
  for (int i = 0; i < MOST_BLOCKS; i++) *norm = fmax(*norm, largest[i]);
  return FG_OK;
}
