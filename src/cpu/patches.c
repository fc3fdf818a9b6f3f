#include "patches.h"

#include <stdlib.h>

enum { MOST_DEPTH = 12 };

typedef struct {
  double at[2];
} point;

/* Node i of the tree has children 2i and 2i + 1. */
typedef struct {
  double limit;
  int input;
} split;

int fg_is_worth_patching(const fg_margin *basis, int64_t n) {
  return basis->kind == FG_RADIAL && basis->n_inputs == 2 &&
         basis->radial.shape == FG_POLYHARMONIC && basis->radial.degree == 2 &&
         basis->n_knots >= 400 && n >= 8192;
}

static int compare(double a, double b) { return (a > b) - (a < b); }

static int by_first(const void *a, const void *b) {
  return compare(((const point *)a)->at[0], ((const point *)b)->at[0]);
}

static int by_second(const void *a, const void *b) {
  return compare(((const point *)a)->at[1], ((const point *)b)->at[1]);
}

typedef struct {
  point low, high;
} box;

static const box NO_BOX = {{{INFINITY, INFINITY}}, {{-INFINITY, -INFINITY}}};

static void enclose(box *b, point p) {
  for (int j = 0; j < 2; j++) {
    b->low.at[j] = p.at[j] < b->low.at[j] ? p.at[j] : b->low.at[j];
    b->high.at[j] = p.at[j] > b->high.at[j] ? p.at[j] : b->high.at[j];
  }
}

static double side(const box *b, int input) { return b->high.at[input] - b->low.at[input]; }

/* Halves the knots again and again, across the longer side. */
static void grow_tree(point *knots, int64_t n_knots, int leaves, split *tree) {
  for (int width = 1; width < leaves; width *= 2) {
    for (int i = 0; i < width; i++) {
      const int64_t from = n_knots * i / width;
      const int64_t to = n_knots * (i + 1) / width;
      box own = NO_BOX;
      for (int64_t k = from; k < to; k++) enclose(&own, knots[k]);
      const int input = side(&own, 1) > side(&own, 0);
      qsort(knots + from, to - from, sizeof *knots, input ? by_second : by_first);
      tree[width + i] = (split){knots[n_knots * (2 * i + 1) / width / 2].at[input], input};
    }
  }
}

fg_status fg_cut_patches(fg_patches *patches, const fg_margin *basis, int64_t n, fg_arena *arena) {
  /* A patch's series costs as much as 60 plain rows, and its near knots are those of 14 patches. */
  const double best = fmin(sqrt(14 * (double)n / 60), basis->n_knots / 4.0);
  const int depth = (int)fmin(MOST_DEPTH, round(log2(best)));
  const int count = 1 << depth;
  *patches = (fg_patches){count, fg_take(arena, count + 2, sizeof(int64_t)),
                          fg_take_dirty(arena, n, sizeof(int64_t)),
                          fg_take(arena, count, sizeof(fg_disc))};
  point *knots = fg_take(arena, basis->n_knots, sizeof *knots);
  split *tree = fg_take(arena, count, sizeof *tree);
  box *boxes = fg_take(arena, count, sizeof *boxes);
  uint16_t *owners = fg_take_dirty(arena, n, sizeof *owners);
  FG_TRY(fg_arena_status(arena));
  for (int k = 0; k < basis->n_knots; k++)
    knots[k] = (point){{basis->knots[k], basis->knots[basis->n_knots + k]}};
  grow_tree(knots, basis->n_knots, count, tree);

  int64_t *next = patches->starts + 1;
  for (int i = 0; i < count; i++) boxes[i] = NO_BOX;
  for (int64_t row = 0; row < n; row++) {
    const point p = {{basis->x[0][row] - basis->shift[0], basis->x[1][row] - basis->shift[1]}};
    int node = 1;
    for (int i = 0; i < depth; i++) node = 2 * node + (p.at[tree[node].input] >= tree[node].limit);
    owners[row] = (uint16_t)(node - count);
    next[node - count + 1]++;
    enclose(&boxes[node - count], p);
  }
  for (int i = 0; i < count; i++) {
    const box *b = &boxes[i];
    next[i + 1] += next[i];
    patches->discs[i] = (fg_disc){{b->low.at[0] + side(b, 0) / 2, b->low.at[1] + side(b, 1) / 2},
                                  hypot(side(b, 0), side(b, 1)) / 2};
  }
  for (int64_t row = 0; row < n; row++) patches->rows[next[owners[row]]++] = row;
  return FG_OK;
}

int fg_patch_at(const fg_patches *patches, int64_t position) {
  int index = 0;
  for (int half = patches->count / 2; half > 0; half /= 2)
    index += patches->starts[index + half] <= position ? half : 0;
  return index;
}

fg_patch fg_patch_new(const fg_cpu_margin *margin, fg_arena *arena) {
  const size_t pitch = margin->pitch;
  return (fg_patch){.index = -1,
                    .near = *margin,
                    .knots = fg_doubles(arena, 2 * (size_t)margin->basis.n_knots + FG_WIDEST),
                    .coef = fg_doubles(arena, fg_coef_rows(&margin->basis) * pitch),
                    .series = fg_doubles(arena, FG_SERIES_TERMS * pitch),
                    .block = fg_doubles(arena, (size_t)FG_SERIES_TERMS * FG_KNOT_BLOCK)};
}
