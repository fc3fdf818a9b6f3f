/* Farthest-point selection (Gonzalez 1985). A new centre changes the distances only of the points
   near it, so the points are sorted into compact groups, and a group is skipped when its bounding
   box is too far away to matter. That takes k sweeps over the points down to about log k. */
#include "chord.h"
#include "cpu/threads.h"
#include "sphere.h"

enum {
  GROUP = 256,
  AXIS_BITS = 5,
  N_CELLS = 1 << (3 * AXIS_BITS),
  PARTS = 16,
  GROUPS_PER_THREAD = 64
};

typedef struct {
  double x[3][GROUP];
  double distance[GROUP]; /* the squared chord to the nearest centre */
  int row[GROUP];
} group;

typedef struct {
  double low[3], high[3];
  double farthest;
} bounds;

static inline double lesser(double a, double b) { return a < b ? a : b; }
static inline double greater(double a, double b) { return a > b ? a : b; }

static void point_at(const fg_points *points, int64_t row, double *point) {
  for (int j = 0; j < 3; j++) point[j] = points->x[j][row];
}

static double chord_to(const fg_points *points, int64_t row, const double *to) {
  double point[3];
  point_at(points, row, point);
  return fg_squared_chord(point, to, 1);
}

/* The sum is taken in fixed parts, so that it does not depend on the threads. */
int fg_central_row(const fg_points *points, int threads) {
  const int64_t n = points->n;
  double parts[PARTS][3];
  double mean[3] = {0};
  threads = fg_threads_for(threads, n / GROUP / GROUPS_PER_THREAD);
  FG_PARALLEL_FOR(threads, schedule(static))
  for (int64_t part = 0; part < PARTS; part++) {
    double sum[3] = {0};
    for (int64_t i = n * part / PARTS; i < n * (part + 1) / PARTS; i++) {
      for (int j = 0; j < 3; j++) sum[j] += points->x[j][i];
    }
    for (int j = 0; j < 3; j++) parts[part][j] = sum[j] / (double)n;
  }
  for (int part = 0; part < PARTS; part++) {
    for (int j = 0; j < 3; j++) mean[j] += parts[part][j];
  }
  const double length = sqrt(mean[0] * mean[0] + mean[1] * mean[1] + mean[2] * mean[2]);
  /* The mean of a global grid is only rounding error, so every row is tied. */
  if (length < FG_TIE) return 1;
  for (int j = 0; j < 3; j++) mean[j] /= length;

  double nearest = INFINITY;
  FG_PARALLEL_FOR(threads, schedule(static) reduction(min : nearest))
  for (int64_t i = 0; i < n; i++) nearest = lesser(nearest, chord_to(points, i, mean));
  int row = 0;
  while (row + 1 < n && chord_to(points, row, mean) > nearest * (1 + FG_TIE) + FG_COINCIDENT) row++;
  return row + 1;
}

/* Clang does not vectorise a reduction to a minimum, so each of LANES keeps its own. */
enum { LANES = 8 };

static void find_range(const double *x, int64_t n, double *low, double *high) {
  double least[LANES];
  double most[LANES];
  for (int i = 0; i < LANES; i++) least[i] = most[i] = x[n - 1 - i % n];
  for (int64_t top = 0; top + LANES <= n; top += LANES) {
    FG_OMP(simd)
    for (int i = 0; i < LANES; i++) {
      least[i] = lesser(least[i], x[top + i]);
      most[i] = greater(most[i], x[top + i]);
    }
  }
  *low = least[0];
  *high = most[0];
  for (int i = 1; i < LANES; i++) {
    *low = lesser(*low, least[i]);
    *high = greater(*high, most[i]);
  }
}

/* Each point's cell in a grid over their bounding box, numbered along Morton's curve. */
static void find_cells(const fg_points *points, int threads, uint16_t *cells) {
  enum { SIDE = 1 << AXIS_BITS };
  bounds box;
  double side = FG_TIE;
  unsigned spread[SIDE] = {0};
  for (int j = 0; j < 3; j++) {
    find_range(points->x[j], points->n, &box.low[j], &box.high[j]);
    side = greater(side, box.high[j] - box.low[j]);
  }
  for (unsigned i = 1; i < SIDE; i++) spread[i] = spread[i / 2] << 3 | i % 2;
  const double scale = (SIDE - 0.01) / side;
  FG_PARALLEL_FOR(threads, schedule(static))
  for (int64_t i = 0; i < points->n; i++) {
    unsigned cell = 0;
    for (int j = 0; j < 3; j++) cell |= spread[(int)((points->x[j][i] - box.low[j]) * scale)] << j;
    cells[i] = (uint16_t)cell;
  }
}

/* Copies of the last row fill the last group. */
static fg_status form_groups(const fg_points *points, int threads, fg_arena *arena,
                             int64_t n_groups, group *groups, bounds *boxes) {
  const int64_t n = points->n;
  uint16_t *cells = fg_take_dirty(arena, n, sizeof *cells);
  int *order = fg_take_dirty(arena, n, sizeof *order);
  int *starts = fg_take(arena, N_CELLS + 1, sizeof *starts);
  FG_TRY(fg_arena_status(arena));
  find_cells(points, threads, cells);
  for (int i = 0; i < n; i++) starts[cells[i] + 1]++;
  for (int cell = 0; cell < N_CELLS; cell++) starts[cell + 1] += starts[cell];
  for (int i = 0; i < n; i++) order[starts[cells[i]]++] = i;

  FG_PARALLEL_FOR(threads, schedule(static))
  for (int64_t g = 0; g < n_groups; g++) {
    group *own = &groups[g];
    for (int i = 0; i < GROUP; i++) {
      own->row[i] = order[g * GROUP + i < n ? g * GROUP + i : n - 1];
      own->distance[i] = INFINITY;
    }
    for (int j = 0; j < 3; j++) {
      for (int i = 0; i < GROUP; i++) own->x[j][i] = points->x[j][own->row[i]];
      find_range(own->x[j], GROUP, &boxes[g].low[j], &boxes[g].high[j]);
    }
    boxes[g].farthest = INFINITY;
  }
  return FG_OK;
}

static int within_reach(const bounds *box, const double *centre) {
  double nearest[3];
  for (int j = 0; j < 3; j++) nearest[j] = lesser(greater(centre[j], box->low[j]), box->high[j]);
  return fg_squared_chord(nearest, centre, 1) < box->farthest;
}

/* Returns the greatest distance that remains. */
static double add_centre(group *own, const double *centre) {
  const double at[3] = {centre[0], centre[1], centre[2]};
  const double *x = (const double *)own->x;
  double farthest[LANES] = {0};
  for (int top = 0; top < GROUP; top += LANES) {
    FG_OMP(simd)
    for (int i = 0; i < LANES; i++) {
      const double distance =
          lesser(own->distance[top + i], fg_squared_chord(at, x + top + i, GROUP));
      own->distance[top + i] = distance;
      farthest[i] = greater(farthest[i], distance);
    }
  }
  for (int i = 1; i < LANES; i++) farthest[0] = greater(farthest[0], farthest[i]);
  return farthest[0];
}

/* Counting from 1, or 0 if every point is a centre. */
static int farthest_row(const group *groups, const bounds *boxes, int64_t n_groups) {
  double farthest = 0;
  for (int64_t g = 0; g < n_groups; g++) farthest = greater(farthest, boxes[g].farthest);
  if (farthest <= FG_COINCIDENT) return 0;
  const double tied = farthest * (1 - FG_TIE);
  int row = INT32_MAX - 1;
  for (int64_t g = 0; g < n_groups; g++) {
    for (int i = 0; boxes[g].farthest >= tied && i < GROUP; i++) {
      if (groups[g].distance[i] >= tied && groups[g].row[i] < row) row = groups[g].row[i];
    }
  }
  return row + 1;
}

fg_status fg_select_farthest(const fg_selection *selection, fg_context *context, fg_arena *arena) {
  const fg_points *points = &selection->points;
  const int64_t n_groups = (points->n + GROUP - 1) / GROUP;
  group *groups = fg_take_dirty(arena, n_groups, sizeof *groups);
  bounds *boxes = fg_take_dirty(arena, n_groups, sizeof *boxes);
  int *near = fg_take_dirty(arena, n_groups, sizeof *near);
  FG_TRY(fg_arena_status(arena));
  FG_TRY(form_groups(points, fg_threads_for(selection->threads, n_groups / GROUPS_PER_THREAD),
                     arena, n_groups, groups, boxes));

  for (int next = 1; next < selection->k && selection->rows[next - 1] > 0; next++) {
    double centre[3];
    int count = 0;
    FG_TRY(fg_poll(context));
    point_at(points, selection->rows[next - 1] - 1, centre);
    for (int g = 0; g < n_groups; g++) {
      if (within_reach(&boxes[g], centre)) near[count++] = g;
    }
    FG_PARALLEL_FOR(fg_threads_for(selection->threads, count / GROUPS_PER_THREAD), schedule(static))
    for (int i = 0; i < count; i++) boxes[near[i]].farthest = add_centre(&groups[near[i]], centre);
    selection->rows[next] = farthest_row(groups, boxes, n_groups);
  }
  return FG_OK;
}
