#include "pass.h"

#include <string.h>

#include "cpu/backend.h"

/* The entries of Gram matrices in a batch, which should stay in the last-level cache. */
enum { BATCH_ENTRIES = 1 << 21 };

/* Copies the top `length` entries of `count` columns. */
static void copy_columns(const double *from, size_t from_ld, double *to, size_t to_ld,
                         size_t length, size_t count) {
  for (size_t j = 0; j < count; j++)
    memcpy(to + j * to_ld, from + j * from_ld, sizeof(double) * length);
}

static void clear_empty_levels(const fg_pass *pass, const fg_level_job *job, int end) {
  for (int l = job->skipped; l < end; l++) {
    if (job->starts[l] < job->starts[l + 1]) continue;
    const size_t column = fg_level_column(job, l);
    for (size_t k = 0; k < (size_t)pass->n_scores; k++)
      memset(job->scores + k * job->columns + column, 0, sizeof(double) * job->width);
    const size_t place = fg_level_column(job, l - job->skipped);
    for (size_t k = 0; k < (size_t)pass->n_grams; k++)
      memset(job->grams + (k * job->columns + place) * job->rows, 0,
             sizeof(double) * job->width * job->rows);
  }
}

/* Points the pass at its rows in order of level. No mode has both these sums and outputs. */
static fg_status use_sorted(const fg_sorted *sorted, fg_pass *pass, fg_arena *arena) {
  const size_t count = pass->count;
  double *table = fg_take_dirty(arena, count * pass->n_table, sizeof(double));
  FG_TRY(fg_arena_status(arena));
  for (size_t k = 0; k < (size_t)pass->n_table; k++) {
    for (size_t i = 0; i < count; i++)
      table[i + k * count] = pass->table[sorted->positions[i] + k * count];
  }
  pass->table = table;
  pass->first = 0;
  pass->stride = 1;
  return FG_OK;
}

static void add_to(double *sum, const double *part, size_t count) {
  for (size_t i = 0; i < count; i++) sum[i] += part[i];
}

/* A GPU would be sent every level's coefficients and form with each batch. */
static int suits_batches(const fg_engine *engine, const fg_pass *pass) {
  return pass->sink && engine->backend == &fg_cpu_backend && pass->n_grams > 0 &&
         pass->n_sums + pass->n_table == 0;
}

/* The pooled results start as zeros. */
static fg_status run_batches(fg_arena *arena, fg_engine *engine, fg_context *context,
                             const fg_pass *pooled, fg_level_job job, fg_pooled_run *run) {
  const size_t q = job.rows;
  const int most = (int)(BATCH_ENTRIES / (q * job.width * pooled->n_grams)) + 1;
  const int batches = (job.n_levels - 1) / most + 1;
  fg_pass batch = *pooled;
  batch.scores = fg_doubles(arena, q * pooled->n_scores);
  batch.grams = fg_doubles(arena, q * q * pooled->n_grams);
  FG_TRY(fg_arena_status(arena));
  for (int64_t i = 1; i <= batches; i++) {
    const int end = (int)(job.n_levels * i / batches);
    batch.first = job.starts[job.skipped];
    batch.count = job.starts[end] - batch.first;
    clear_empty_levels(&batch, &job, end);
    FG_TRY(run(engine, context, &batch, &job));
    add_to(pooled->scores, batch.scores, q * pooled->n_scores);
    add_to(pooled->grams, batch.grams, q * q * pooled->n_grams);
    pooled->sink->take(pooled->sink->owner, job.skipped, end - job.skipped);
    job.skipped = end;
  }
  return FG_OK;
}

static fg_status run_in(fg_arena *arena, fg_engine *engine, fg_context *context,
                        const fg_pass *pass, fg_level_cache *cache, fg_pooled_run *run) {
  fg_design design = *pass->design;
  fg_level_job job = {.margin = design.level_margin,
                      .n_levels = design.n_levels,
                      .width = design.level_width,
                      .rows = fg_matrix_rows(&design),
                      .columns = design.columns,
                      .coef = pass->coef,
                      .form = pass->form,
                      .scores = pass->scores,
                      .grams = pass->grams};
  const size_t q = job.rows;
  const size_t shared = q - job.width;
  design.columns = job.rows;
  design.n_levels = design.level_width = 0;

  double *coef = fg_doubles(arena, q * pass->n_coef);
  double *form = pass->form ? fg_doubles(arena, q * q) : NULL;
  fg_pass pooled = *pass;
  pooled.design = &design;
  pooled.coef = coef;
  pooled.form = form;
  pooled.scores = fg_doubles(arena, q * pass->n_scores);
  pooled.grams = fg_doubles(arena, q * q * pass->n_grams);
  FG_TRY(fg_arena_status(arena));
  copy_columns(pass->coef, job.columns, coef, q, shared, pass->n_coef);
  if (form) copy_columns(pass->form, q, form, q, shared, shared);

  if (pass->n_scores + pass->n_grams > 0) {
    fg_sorted *sorted = pass->count == engine->data.n ? &cache->all : &cache->some;
    FG_TRY(fg_sort_rows(sorted, engine, context, pass, job.margin));
    FG_TRY(use_sorted(sorted, &pooled, arena));
    engine = &sorted->engine;
    job.starts = sorted->starts;
  }
  if (job.starts && suits_batches(engine, pass)) {
    FG_TRY(run_batches(arena, engine, context, &pooled, job, run));
  } else {
    if (job.starts) clear_empty_levels(pass, &job, job.n_levels);
    FG_TRY(run(engine, context, &pooled, &job));
  }
  copy_columns(pooled.scores, q, pass->scores, job.columns, shared, pass->n_scores);
  copy_columns(pooled.grams, q * q, pass->grams, q * job.columns, q * shared, pass->n_grams);
  return FG_OK;
}

fg_status fg_run_with_levels(fg_engine *engine, fg_context *context, const fg_pass *pass,
                             fg_level_cache *cache, fg_pooled_run *run) {
  if (pass->design->n_levels == 0) return run(engine, context, pass, NULL);
  fg_arena arena = {0};
  const fg_status status = run_in(&arena, engine, context, pass, cache, run);
  fg_arena_free(&arena);
  return status;
}

void fg_level_cache_release(fg_level_cache *cache) {
  fg_sorted_release(&cache->all);
  fg_sorted_release(&cache->some);
}
