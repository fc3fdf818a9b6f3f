#include "sorted.h"

#include "cpu/threads.h"

enum { ROWS_PER_THREAD = 1 << 14 };

typedef struct {
  const void *from, *to;
} copied_column;

/* Margins often share a column, which is then copied once. */
typedef struct {
  fg_sorted *sorted;
  int threads;
  copied_column *done;
  int n_done;
} copier;

static int64_t source_row(const fg_sorted *sorted, int64_t position) {
  position += sorted->first;
  return sorted->stride == 1 ? position : fg_sample_row(position, sorted->stride);
}

/* `size` is that of a double or an int. */
static const void *copy_column(copier *c, const void *from, size_t size) {
  if (!from) return NULL;
  for (int i = 0; i < c->n_done; i++) {
    if (c->done[i].from == from) return c->done[i].to;
  }
  const fg_sorted *sorted = c->sorted;
  void *to = fg_take_dirty(&c->sorted->arena, sorted->count, size);
  if (!to) return NULL;
  FG_PARALLEL_FOR(c->threads, schedule(static))
  for (int64_t i = 0; i < sorted->count; i++) {
    const int64_t row = source_row(sorted, sorted->positions[i]);
    if (size == sizeof(double)) ((double *)to)[i] = ((const double *)from)[row];
    if (size != sizeof(double)) ((int *)to)[i] = ((const int *)from)[row];
  }
  c->done[c->n_done++] = (copied_column){from, to};
  return to;
}

static fg_status copy_data(fg_sorted *sorted) {
  fg_arena *arena = &sorted->arena;
  fg_data *data = &sorted->engine.data;
  size_t columns = 4;
  for (int m = 0; m < data->n_margins; m++) columns += data->margins[m].n_inputs + 1;
  copier c = {sorted, fg_threads_for(sorted->engine.threads, sorted->count / ROWS_PER_THREAD + 1),
              fg_take(arena, columns, sizeof(copied_column)), 0};
  fg_margin *margins = fg_take(arena, data->n_margins, sizeof *margins);
  const double **inputs = fg_take(arena, columns, sizeof *inputs);
  FG_TRY(fg_arena_status(arena));
  for (int m = 0; m < data->n_margins; m++) {
    fg_margin *margin = &margins[m];
    *margin = data->margins[m];
    for (int j = 0; j < margin->n_inputs; j++)
      inputs[j] = copy_column(&c, margin->x[j], sizeof(double));
    margin->x = inputs;
    inputs += margin->n_inputs;
    margin->level = copy_column(&c, margin->level, sizeof(int));
  }
  data->n = sorted->count;
  data->margins = margins;
  data->y = copy_column(&c, data->y, sizeof(double));
  data->prior = copy_column(&c, data->prior, sizeof(double));
  data->trials = copy_column(&c, data->trials, sizeof(double));
  data->offset = copy_column(&c, data->offset, sizeof(double));
  return fg_arena_status(arena);
}

/* A counting sort, which keeps each level's rows in their order. */
static fg_status order_rows(fg_sorted *sorted, const fg_margin *factor) {
  int64_t *next = sorted->starts = fg_take(&sorted->arena, factor->columns + 2, sizeof(int64_t));
  sorted->positions = fg_take_dirty(&sorted->arena, sorted->count, sizeof(int64_t));
  FG_TRY(fg_arena_status(&sorted->arena));
  for (int64_t i = 0; i < sorted->count; i++) next[factor->level[source_row(sorted, i)] + 1]++;
  for (int l = 0; l < factor->columns; l++) next[l + 1] += next[l];
  for (int64_t i = 0; i < sorted->count; i++)
    sorted->positions[next[factor->level[source_row(sorted, i)]]++] = i;
  return FG_OK;
}

fg_status fg_sort_rows(fg_sorted *sorted, const fg_engine *engine, fg_context *context,
                       const fg_pass *pass, int margin) {
  if (sorted->ready && sorted->margin == margin && sorted->stride == pass->stride &&
      sorted->first == pass->first && sorted->count == pass->count)
    return FG_OK;
  fg_sorted_release(sorted);
  *sorted = (fg_sorted){.margin = margin,
                        .stride = pass->stride,
                        .first = pass->first,
                        .count = pass->count,
                        .engine = *engine};
  sorted->engine.state = NULL;
  FG_TRY(order_rows(sorted, &engine->data.margins[margin]));
  FG_TRY(copy_data(sorted));
  FG_TRY(engine->backend->attach(&sorted->engine, context));
  sorted->ready = 1;
  return FG_OK;
}

void fg_sorted_release(fg_sorted *sorted) {
  if (sorted->engine.state) sorted->engine.backend->release(&sorted->engine);
  fg_arena_free(&sorted->arena);
  sorted->ready = 0;
}
