#include "pass.h"

#include <string.h>

/* Copies the top `length` entries of `count` columns. */
static void copy_columns(const double *from, size_t from_ld, double *to, size_t to_ld,
                         size_t length, size_t count) {
  for (size_t j = 0; j < count; j++)
    memcpy(to + j * to_ld, from + j * from_ld, sizeof(double) * length);
}

static void clear_empty_levels(const fg_pass *pass, const fg_level_job *job) {
  for (int l = 0; l < job->n_levels; l++) {
    if (job->starts[l] < job->starts[l + 1]) continue;
    const size_t column = fg_level_column(job, l);
    for (size_t k = 0; k < (size_t)pass->n_scores; k++)
      memset(job->scores + k * job->columns + column, 0, sizeof(double) * job->width);
    for (size_t k = 0; k < (size_t)pass->n_grams; k++)
      memset(job->grams + (k * job->columns + column) * job->rows, 0,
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
    clear_empty_levels(pass, &job);
  }
  FG_TRY(run(engine, context, &pooled, &job));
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
