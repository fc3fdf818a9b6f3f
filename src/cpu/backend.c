#include "backend.h"

#include <stdlib.h>
#include <string.h>

#include "levels/pass.h"
#include "spline.h"
#include "sweep.h"
#include "threads.h"

typedef struct {
  fg_arena arena;
  const fg_kernels *kernels;
  fg_cpu_margin *margins;
  fg_level_cache sorted;
} cpu_state;

/* Copies `count` rows of `width` into rows of `pitch`, with a vector to spare at the end. */
static double *padded_copy(fg_arena *arena, const double *from, size_t count, size_t width,
                           size_t pitch) {
  double *to = fg_doubles(arena, count * pitch + FG_WIDEST);
  for (size_t i = 0; to && i < count; i++) {
    memcpy(to + i * pitch, from + i * width, sizeof(double) * width);
  }
  return to;
}

static double row_cost(const fg_layout *layout, int products) {
  const double dense = layout->dense_padded;
  const double runs = layout->n_runs;
  const double quadratic = dense * dense / 24 + runs * (dense / 2 + 3 * runs);
  return 30 + 2 * dense + 10 * runs + products * quadratic + 4.0 * layout->radial_width;
}

/* The rows that cost more than building their tile. */
static double family_cost(const fg_pass *pass) {
  const int series = pass->rows.family.distribution == FG_TWEEDIE &&
                     (pass->mode == FG_SATURATED || pass->mode == FG_FITTED);
  return 400.0 * series + (pass->n_sums > 16 ? 2.0 * pass->n_sums : 0);
}

/* A sweep over one block that makes no use of the response. */
static fg_status sweep_block(const fg_engine *engine, fg_context *context, fg_arena *arena,
                             fg_block block, fg_layout *layout, fg_sweep sweep, double *totals) {
  const cpu_state *state = engine->state;
  const fg_pass shape = {.stride = 1, .count = engine->data.n};
  fg_design design = {.blocks = &block};
  fg_design_append(&design, &block, engine->data.margins);
  FG_TRY(fg_layout_init(layout, &design, state->margins, 0, arena));
  sweep.layout = layout;
  sweep.pass = &shape;

  sweep.threads = engine->threads;
  if (sweep.row_cost == 0) sweep.row_cost = row_cost(layout, 0);
  return fg_sweep_rows(&sweep, context, arena, totals);
}

typedef struct {
  const fg_kernels *kernels;
  const fg_cpu_margin *margin;
  void *kept;
  fg_patches patches;
  fg_patch *current; /* for each thread */
} keep_task;

static void keep_tile(const void *task, fg_tile *tile, int64_t first, double *totals) {
  const keep_task *keep = task;
  (void)totals;
  if (keep->margin->basis.kind == FG_SPLINE) {
    fg_spline_locate(keep->margin, first, tile->count, (uint16_t *)keep->kept + first);
  } else {
    keep->kernels->keep(keep->margin, NULL, tile, keep->kept);
  }
}

/* Here the tile stands for positions among the patches' rows. */
static void keep_patched_tile(const void *task, fg_tile *tile, int64_t first, double *totals) {
  const keep_task *keep = task;
  const fg_patches *patches = &keep->patches;
  fg_patch *patch = &keep->current[fg_thread_index()];
  (void)totals;
  for (const int64_t end = first + tile->count; first < end; first += tile->count) {
    const int index = fg_patch_at(patches, first);
    if (patch->index != index) {
      patch->index = index;
      patch->disc = patches->discs[index];
      keep->kernels->enter_patch(keep->margin, patch);
    }
    const int64_t last = patches->starts[index + 1];
    tile->count = (int)((last < end ? last : end) - first);
    memcpy(tile->row, patches->rows + first, sizeof(int64_t) * tile->count);
    keep->kernels->keep(keep->margin, patch, tile, keep->kept);
  }
}

static fg_status keep_in(fg_arena *arena, fg_engine *engine, fg_context *context, int index,
                         keep_task task) {
  const fg_margin *basis = &task.margin->basis;
  fg_sweep sweep = {.work = keep_tile, .task = &task};
  if (fg_is_worth_patching(basis, engine->data.n)) {
    const int threads = fg_threads_for(engine->threads, engine->data.n);
    task.current = fg_take(arena, threads, sizeof(fg_patch));
    for (int t = 0; task.current && t < threads; t++)
      task.current[t] = fg_patch_new(task.margin, arena);
    FG_TRY(fg_cut_patches(&task.patches, basis, engine->data.n, arena));
    sweep.work = keep_patched_tile;
    sweep.row_cost = 20.0 * basis->width;
  }
  fg_layout layout;
  return sweep_block(engine, context, arena, (fg_block){1, {index}, 0, 0}, &layout, sweep, NULL);
}

/* Locates a spline's rows once, and evaluates a radial margin once if `budget` allows. */
static fg_status keep_margin(fg_engine *engine, fg_context *context, int index, double *budget) {
  cpu_state *state = engine->state;
  fg_cpu_margin *margin = &state->margins[index];
  const int spline = margin->basis.kind == FG_SPLINE;
  const size_t row_bytes = spline ? sizeof(uint16_t) : sizeof(double) * margin->padded;
  if (!spline) {
    const double bytes = (double)row_bytes * (double)engine->data.n;
    if (bytes > *budget) return FG_OK;
    *budget -= bytes;
  }
  const keep_task task = {.kernels = state->kernels,
                          .margin = margin,
                          .kept = fg_take_dirty(&state->arena, engine->data.n, row_bytes)};
  FG_TRY(fg_arena_status(&state->arena));

  fg_arena arena = {0};
  const fg_status status = keep_in(&arena, engine, context, index, task);
  fg_arena_free(&arena);
  if (spline) margin->cells = task.kept;
  if (!spline) margin->values = task.kept;
  if (spline && status == FG_OK) fg_spline_flatten(margin, engine->data.n);
  return status;
}

static fg_status attach(fg_engine *engine, fg_context *context) {
  cpu_state *state = engine->state = calloc(1, sizeof *state);
  if (!state) return FG_NO_MEMORY;
  fg_arena *arena = &state->arena;
  state->kernels = engine->options;
  state->margins = fg_take(arena, engine->data.n_margins, sizeof(fg_cpu_margin));
  FG_TRY(fg_arena_status(arena));

  double budget = engine->cache_bytes;
  for (int m = 0; m < engine->data.n_margins; m++) {
    fg_cpu_margin *margin = &state->margins[m];
    fg_margin *basis = &margin->basis;
    *basis = engine->data.margins[m];
    margin->padded = fg_round_up(basis->width, 4);
    if (basis->kind != FG_SPLINE && basis->kind != FG_RADIAL) continue;

    if (basis->kind == FG_SPLINE) {
      FG_TRY(fg_spline_prepare(margin, &engine->data.margins[m], engine->data.n, arena));
    } else {
      const size_t n_knots = (size_t)basis->n_knots * basis->n_inputs;
      margin->pitch = fg_round_up(basis->width, FG_WIDEST);
      basis->knots = padded_copy(arena, basis->knots, 1, n_knots, n_knots);
      basis->coef =
          padded_copy(arena, basis->coef, fg_coef_rows(basis), basis->width, margin->pitch);
      FG_TRY(fg_arena_status(arena));
    }
    FG_TRY(keep_margin(engine, context, m, &budget));
  }
  return FG_OK;
}

typedef struct {
  const fg_kernels *kernels;
  fg_job job;
} pass_task;

static void pass_tile(const void *task, fg_tile *tile, int64_t first, double *totals) {
  const pass_task *pass = task;
  pass->kernels->run(&pass->job, tile, first, totals);
}

static void fold_results(const fg_layout *layout, const double *totals, const fg_pass *pass) {
  const size_t q = pass->design->columns;
  for (int k = 0; k < pass->n_grams; k++, totals += layout->matrix_size) {
    memset(pass->grams + k * q * q, 0, sizeof(double) * q * q);
    fg_fold_matrix(layout, totals, pass->grams + k * q * q);
  }
  for (int k = 0; k < pass->n_scores; k++, totals += layout->vector_size) {
    for (size_t j = 0; j < q; j++) pass->scores[j + k * q] = 0;
    fg_fold_vector(layout, totals, pass->scores + k * q);
  }
  for (int k = 0; k < pass->n_sums; k++) pass->sums[k] = totals[k];
}

/* Each vector costs a polynomial for every cell, which enough rows must share. */
static int64_t most_cells(const fg_pass *pass, const fg_level_job *levels) {
  const int vectors = pass->n_coef + pass->n_scores;
  return pass->n_grams || pass->form || levels || vectors > 4 ? 0 : pass->count / 16;
}

static fg_status run_in(fg_arena *arena, fg_engine *engine, fg_context *context,
                        const fg_pass *pass, const fg_level_job *levels) {
  const cpu_state *state = engine->state;
  const size_t q = pass->design->columns;
  fg_layout layout;
  FG_TRY(fg_layout_init(&layout, pass->design, state->margins, most_cells(pass, levels), arena));
  const size_t n_totals =
      pass->n_grams * layout.matrix_size + pass->n_scores * layout.vector_size + pass->n_sums;
  double *coef = fg_doubles(arena, pass->n_coef * layout.vector_size);
  double *form = pass->form ? fg_doubles(arena, layout.matrix_size) : NULL;
  double *totals = fg_doubles(arena, n_totals);
  FG_TRY(fg_arena_status(arena));
  for (int k = 0; k < pass->n_coef; k++) {
    fg_spread_vector(&layout, pass->coef + k * q, coef + k * layout.vector_size);
  }
  if (form) fg_spread_matrix(&layout, pass->form, form);

  const pass_task task = {state->kernels, {&engine->data, pass, &layout, coef, form, levels}};
  const fg_sweep sweep = {.layout = &layout,
                          .pass = pass,

                          .threads = engine->threads,
                          .row_cost =
                              row_cost(&layout, pass->n_grams + (form != NULL)) + family_cost(pass),
                          .work = pass_tile,
                          .task = &task,
                          .n_totals = n_totals,
                          .levels = levels};
  FG_TRY(fg_sweep_rows(&sweep, context, arena, totals));
  fold_results(&layout, totals, pass);
  return FG_OK;
}

/* Set-up asks this of every thin-plate term. */
static int is_table_moments(const fg_engine *engine, const fg_pass *pass) {
  const cpu_state *state = engine->state;
  const fg_design *design = pass->design;
  if (pass->mode != FG_MOMENTS || !pass->n_grams || pass->count < engine->data.n) return 0;
  if (design->n_blocks != 1 || design->blocks->n_margins != 1) return 0;
  const fg_cpu_margin *margin = &state->margins[design->blocks->margins[0]];
  return margin->straight && margin->basis.degree <= 3 && pass->count > 64 * margin->basis.n_knots;
}

static void powers_tile(const void *margin, fg_tile *tile, int64_t first, double *powers) {
  fg_add_cell_powers(margin, first, tile->count, powers);
}

static fg_status table_moments(fg_arena *arena, fg_engine *engine, fg_context *context,
                               const fg_pass *pass) {
  const cpu_state *state = engine->state;
  const int index = pass->design->blocks->margins[0];
  const fg_margin *basis = &engine->data.margins[index];
  const fg_sweep sweep = {.row_cost = 10,
                          .work = powers_tile,
                          .task = &state->margins[index],
                          .n_totals = (size_t)FG_CELL_POWERS * (basis->n_knots + 1)};
  double *powers = fg_doubles(arena, sweep.n_totals);
  fg_layout layout;
  FG_TRY(sweep_block(engine, context, arena, *pass->design->blocks, &layout, sweep, powers));
  fg_moments_from_powers(basis, powers, pass->scores, pass->grams);
  return FG_OK;
}

static fg_status run_pooled(fg_engine *engine, fg_context *context, const fg_pass *pass,
                            const fg_level_job *levels) {
  fg_arena arena = {0};
  const fg_status status = !levels && is_table_moments(engine, pass)
                               ? table_moments(&arena, engine, context, pass)
                               : run_in(&arena, engine, context, pass, levels);
  fg_arena_free(&arena);
  return status;
}

static fg_status run(fg_engine *engine, fg_context *context, const fg_pass *pass) {
  cpu_state *state = engine->state;
  return fg_run_with_levels(engine, context, pass, &state->sorted, run_pooled);
}

typedef struct {
  const fg_kernels *kernels;
  fg_layout layout;
  const double *maps[FG_MAX_MARGINS];
  const int *sizes;
  int n_bounded; /* all the margins, or none */
  fg_spline_bounds bounds[FG_MAX_MARGINS];
} extent_task;

/* Leaves only the rows that might beat `largest` by more than rounding. */
static void drop_lesser_rows(const extent_task *task, fg_tile *tile, double largest) {
  const int64_t first = tile->row[0];
  const int count = tile->count;
  double bounds[FG_TILE];
  for (int r = 0; r < FG_TILE; r++) bounds[r] = 1 - 1e-13;
  for (int m = 0; m < task->n_bounded; m++) fg_apply_bounds(&task->bounds[m], first, count, bounds);
  int left = 0;
  for (int r = 0; r < count; r++) {
    tile->row[left] = first + r;
    left += !(bounds[r] <= largest);
  }
  tile->count = left;
}

static void extent_tile(const void *task, fg_tile *tile, int64_t first, double *largest) {
  const extent_task *own = task;
  (void)first;
  if (own->n_bounded > 0) drop_lesser_rows(own, tile, *largest);
  if (tile->count == 0) return;
  *largest = fmax(*largest, own->kernels->extent(&own->layout, tile, own->maps, own->sizes));
}

static fg_status extent_in(fg_arena *arena, fg_engine *engine, fg_context *context,
                           const fg_block *block, const double *const *maps, const int *sizes,
                           double *norm) {
  const cpu_state *state = engine->state;
  extent_task task = {.kernels = state->kernels, .sizes = sizes, .n_bounded = block->n_margins};
  for (int m = 0; m < block->n_margins; m++) {
    const fg_cpu_margin *margin = &state->margins[block->margins[m]];
    task.maps[m] = padded_copy(arena, maps[m], margin->basis.columns, sizes[m],
                               fg_round_up(sizes[m], FG_WIDEST));
    if (!fg_is_worth_bounding(margin, engine->data.n)) task.n_bounded = 0;
  }
  for (int m = 0; m < task.n_bounded; m++) {
    FG_TRY(fg_spline_bound(&task.bounds[m], &state->margins[block->margins[m]], maps[m], sizes[m],
                           engine->data.n, arena));
  }
  const fg_sweep sweep = {.work = extent_tile, .task = &task, .n_totals = 1, .take_largest = 1};
  *norm = 0;
  return sweep_block(engine, context, arena, *block, &task.layout, sweep, norm);
}

static fg_status extent(fg_engine *engine, fg_context *context, const fg_block *block,
                        const double *const *maps, const int *sizes, double *norm) {
  fg_arena arena = {0};
  const fg_status status = extent_in(&arena, engine, context, block, maps, sizes, norm);
  fg_arena_free(&arena);
  return status;
}

static void release(fg_engine *engine) {
  cpu_state *state = engine->state;
  if (!state) return;
  fg_level_cache_release(&state->sorted);
  fg_arena_free(&state->arena);
  free(state);
  engine->state = NULL;
}

const fg_backend fg_cpu_backend = {attach, run, extent, release, NULL};
