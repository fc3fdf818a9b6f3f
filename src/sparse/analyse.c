#include "analyse.h"

#include <stdlib.h>
#include <string.h>

static int *take_ints(fg_arena *arena, int count) {
  return fg_take(arena, (size_t)count + 1, sizeof(int));
}

static int find_root(int *above, int j) {
  while (above[j] != j) j = above[j] = above[above[j]];
  return j;
}

/* Column j's reflector takes the rows that start in it, and every row that the earlier reflectors
   which it meets have not yet put into the triangle. */
fg_status fg_count_reflectors(fg_compressed a, int m, int n, fg_arena *arena, int64_t *count) {
  int *first_column = take_ints(arena, m); /* counting from 1 */
  int *above = take_ints(arena, n);
  int *rows = take_ints(arena, n);
  FG_TRY(fg_arena_status(arena));
  *count = 0;
  for (int j = 0; j < n; j++) {
    above[j] = j;
    for (int e = a.start[j]; e < a.start[j + 1]; e++) {
      if (!first_column[a.index[e]]) {
        first_column[a.index[e]] = j + 1;
        rows[j]++;
      }
      const int root = find_root(above, first_column[a.index[e]] - 1);
      if (root != j && rows[root] > 0) rows[j] += rows[root] - 1;
      above[root] = j;
    }
    *count += rows[j];
  }
  return FG_OK;
}

/* Joins neighbouring reflectors while that pads the panel with few zeros. Along a chain of the
   elimination tree, each has nearly the rows of the last. `seen` starts as zeros. */
static void form_panels(const fg_sparse_factors *f, int *seen, fg_sparse_plan *plan) {
  int count = 0;
  int64_t stored = 0;
  for (int j = 0; j < f->n; j++) {
    const int length = f->v.start[j + 1] - f->v.start[j];
    int joins = 0;
    if (count > 0 && j - plan->first_reflector[count - 1] < FG_PANEL_WIDTH) {
      int64_t height = plan->height[count - 1];
      for (int e = f->v.start[j]; e < f->v.start[j + 1]; e++)
        height += seen[f->v.index[e]] != count;
      const int64_t padded = height * (j - plan->first_reflector[count - 1] + 1);
      joins = 2 * padded <= 3 * (stored + length);
    }
    if (!joins) {
      plan->first_reflector[count++] = j;
      stored = 0;
    }
    stored += length;
    for (int e = f->v.start[j]; e < f->v.start[j + 1]; e++) {
      plan->height[count - 1] += seen[f->v.index[e]] != count;
      seen[f->v.index[e]] = count;
    }
  }
  plan->first_reflector[count] = f->n;
  plan->panels.count = count;
}

/* Numbers the rows below the triangle as the reflectors reach them, which brings those of a
   subtree together in memory. */
static void number_rows(const fg_sparse_factors *f, int *slot) {
  int next = f->n;
  for (int i = 0; i < f->m; i++) slot[i] = i < f->n ? i : -1;
  for (int e = 0; e < f->v.start[f->n]; e++) {
    if (slot[f->v.index[e]] < 0) slot[f->v.index[e]] = next++;
  }
  for (int i = f->n; i < f->m; i++) {
    if (slot[i] < 0) slot[i] = next++;
  }
}

/* A task's key is twice its depth among the tasks that it waits for, plus 1 if it is long. */
static int task_key(int depth, int length) { return 2 * depth + (length > FG_SHORT_TASK); }

/* Panels with no row in common commute. `depth_of_row` starts as zeros. */
static void key_panels(const fg_sparse_factors *f, const fg_sparse_plan *plan, int *depth_of_row,
                       int *keys) {
  for (int t = 0; t < plan->panels.count; t++) {
    const int first = f->v.start[plan->first_reflector[t]];
    const int end = f->v.start[plan->first_reflector[t + 1]];
    int depth = 0;
    for (int e = first; e < end; e++) {
      if (depth_of_row[f->v.index[e]] > depth) depth = depth_of_row[f->v.index[e]];
    }
    for (int e = first; e < end; e++) depth_of_row[f->v.index[e]] = depth + 1;
    keys[t] = task_key(depth, plan->height[t]);
  }
}

static void key_rows(const fg_sparse_factors *f, int *keys) {
  for (int i = f->n - 1; i >= 0; i--) {
    int depth = 0;
    for (int e = f->rt.start[i] + 1; e < f->rt.start[i + 1]; e++) {
      if (keys[f->rt.index[e]] / 2 >= depth) depth = keys[f->rt.index[e]] / 2 + 1;
    }
    keys[i] = task_key(depth, f->rt.start[i + 1] - f->rt.start[i]);
  }
}

/* A counting sort, in which each key that occurs becomes a level. */
static fg_status order_tasks(const int *keys, fg_arena *arena, fg_task_order *tasks) {
  int *next = take_ints(arena, 2 * tasks->count);
  tasks->level_start = take_ints(arena, tasks->count);
  tasks->order = take_ints(arena, tasks->count);
  FG_TRY(fg_arena_status(arena));
  for (int t = 0; t < tasks->count; t++) next[keys[t]]++;
  for (int key = 0; key < 2 * tasks->count; key++) {
    const int size = next[key];
    next[key] = tasks->level_start[tasks->n_levels];
    if (size > 0) tasks->level_start[++tasks->n_levels] = next[key] + size;
  }
  for (int t = 0; t < tasks->count; t++) tasks->order[next[keys[t]]++] = t;
  return FG_OK;
}

static int panel_width(const fg_sparse_plan *plan, int t) {
  return plan->first_reflector[t + 1] - plan->first_reflector[t];
}

fg_status fg_plan_sparse(const fg_sparse_factors *factors, fg_arena *arena, fg_sparse_plan *plan) {
  *plan = (fg_sparse_plan){.rows.count = factors->n,
                           .first_reflector = take_ints(arena, factors->n),
                           .height = take_ints(arena, factors->n),
                           .slot = take_ints(arena, factors->m)};
  int *seen = take_ints(arena, factors->m);
  int *depth_of_row = take_ints(arena, factors->m);
  int *keys = take_ints(arena, factors->n);
  FG_TRY(fg_arena_status(arena));
  form_panels(factors, seen, plan);
  number_rows(factors, plan->slot);
  for (int t = 0; t < plan->panels.count; t++) {
    const int width = panel_width(plan, t);
    plan->n_indices += plan->height[t];
    plan->n_values += fg_panel_products(width) + (int64_t)width * plan->height[t];
  }
  key_panels(factors, plan, depth_of_row, keys);
  FG_TRY(order_tasks(keys, arena, &plan->panels));
  key_rows(factors, keys);
  return order_tasks(keys, arena, &plan->rows);
}

static void put(void *values, int single, size_t at, double value) {
  if (single) {
    ((float *)values)[at] = (float)value;
  } else {
    ((double *)values)[at] = value;
  }
}

static int compare_ints(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

/* Lists a panel's entries of y in increasing order, and sets the `place` of each to its rank,
   counting from 1. `place` starts as zeros. */
static void list_entries(const fg_sparse_factors *f, const fg_sparse_plan *plan, int t, int *index,
                         int *place) {
  int count = 0;
  const int end = f->v.start[plan->first_reflector[t + 1]];
  for (int e = f->v.start[plan->first_reflector[t]]; e < end; e++) {
    const int slot = plan->slot[f->v.index[e]];
    if (!place[slot]) index[count++] = slot;
    place[slot] = 1;
  }
  if (count < f->m / 32) {
    qsort(index, count, sizeof *index, compare_ints);
  } else {
    for (int slot = 0, found = 0; found < count; slot++) {
      index[found] = slot;
      found += place[slot];
    }
  }
  for (int r = 0; r < count; r++) place[index[r]] = r + 1;
}

/* Taking u = sqrt(beta) v gives every reflector the length sqrt(2), whatever the matrix's scale. */
static void fill_panel(const fg_sparse_factors *f, const fg_sparse_plan *plan, int t,
                       const int *place, double *panel) {
  const int width = panel_width(plan, t);
  double *u = panel + fg_panel_products(width);
  memset(u, 0, sizeof(double) * width * plan->height[t]);
  for (int k = 0; k < width; k++) {
    const int j = plan->first_reflector[t] + k;
    const double root = sqrt(f->beta[j]);
    double products[FG_PANEL_WIDTH] = {0};
    for (int e = f->v.start[j]; e < f->v.start[j + 1]; e++) {
      double *row = u + (size_t)width * (place[plan->slot[f->v.index[e]]] - 1);
      const double value = root * f->v.values[e];
      for (int i = 0; i < k; i++) products[i] += row[i] * value;
      row[k] = value;
    }
    memcpy(panel + fg_panel_products(k), products, sizeof(double) * k);
  }
}

static fg_status pack_panels(const fg_sparse_factors *f, const fg_sparse_plan *plan,
                             const fg_sparse_arrays *out, fg_context *context, fg_arena *arena) {
  int *place = take_ints(arena, f->m);
  double *panel =
      fg_take_dirty(arena, (size_t)f->m + FG_PANEL_WIDTH, sizeof(double[FG_PANEL_WIDTH]));
  FG_TRY(fg_arena_status(arena));
  out->panels.start[0] = 0;
  out->first_value[0] = 0;
  for (int k = 0; k < plan->panels.count; k++) {
    if (k % 256 == 0) FG_TRY(fg_poll(context));
    const int t = plan->panels.order[k];
    const int width = panel_width(plan, t);
    const int size = fg_panel_products(width) + width * plan->height[t];
    int *index = out->panels.index + out->panels.start[k];
    list_entries(f, plan, t, index, place);
    fill_panel(f, plan, t, place, panel);
    for (int r = 0; r < plan->height[t]; r++) place[index[r]] = 0;
    for (int i = 0; i < size; i++)
      put(out->panels.values, out->single, (size_t)out->first_value[k] + i, panel[i]);
    out->width[k] = width;
    out->first_value[k + 1] = out->first_value[k] + size;
    out->panels.start[k + 1] = out->panels.start[k] + plan->height[t];
  }
  return FG_OK;
}

static void pack_rows(const fg_sparse_factors *f, const fg_sparse_plan *plan,
                      const fg_sparse_arrays *out) {
  int at = 0;
  for (int k = 0; k < f->n; k++) {
    const int i = plan->rows.order[k];
    out->rows.start[k] = at;
    for (int e = f->rt.start[i]; e < f->rt.start[i + 1]; e++, at++) {
      const double value = f->rt.values[e];
      out->rows.index[at] = f->rt.index[e];
      put(out->rows.values, out->single, at, e == f->rt.start[i] ? 1 / value : value);
    }
  }
  out->rows.start[f->n] = at;
}

static void copy_levels(const fg_task_order *tasks, int *level_start) {
  memcpy(level_start, tasks->level_start, sizeof(int) * (tasks->n_levels + 1));
}

fg_status fg_pack_sparse(const fg_sparse_factors *factors, const fg_sparse_plan *plan,
                         const fg_sparse_arrays *out, fg_context *context, fg_arena *arena) {
  for (int i = 0; i < factors->m; i++) out->slot[factors->p[i]] = plan->slot[i];
  copy_levels(&plan->panels, out->panels.level_start);
  copy_levels(&plan->rows, out->rows.level_start);
  pack_rows(factors, plan, out);
  return pack_panels(factors, plan, out, context, arena);
}
