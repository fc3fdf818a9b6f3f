/* Threads take whole tiles of right-hand sides. With too few tiles for that, they share the levels
   of each. Either way a tile goes through the same arithmetic. */
#include <string.h>

#include "cpu/threads.h"
#include "cpu/variant.h"
#include "levels.h"
#include "solve.h"

/* Work is counted in values of the factors, for one lane. A thread is worth waking for SHARE of it.
   Levels gain too little to risk waiting for a busy core, unless a tile takes longer than that. */
enum {
  SHARE = 1 << 18,
  LEVEL_SHARE = 1 << 21,
  LEAST_FOR_LEVELS = 1 << 24,
  WORK_BETWEEN_POLLS = 1 << 27
};

typedef struct {
  const fg_sparse_qr *qr;
  const fg_sparse_problem *problem;
  const fg_tile_solver *const *shapes;
  int lanes; /* of every tile but the last */
} solve_job;

static const fg_tile_solver *narrowest(const solve_job *job, int columns) {
  if (columns == 1) return fg_one_lane_solvers[job->qr->single];
  int shape = 0;
  while (shape + 1 < FG_TILE_SHAPES && job->shapes[shape]->lanes < columns) shape++;
  return job->shapes[shape];
}

/* Returns whether the tile's b and x are finite. Only several threads need `sums`. */
static int solve_tile(const solve_job *job, int tile, int threads, fg_panel_sums *sums, void *y) {
  const fg_sparse_qr *qr = job->qr;
  const fg_sparse_problem *problem = job->problem;
  const size_t first = (size_t)tile * job->lanes;
  const int left = problem->columns - (int)first;
  const int columns = left < job->lanes ? left : job->lanes;
  const fg_tile_solver *solver = narrowest(job, columns);
  double units[FG_WIDEST_TILE / sizeof(float)];
  if (!solver->load(qr, problem->b + first * problem->rows, problem->rows, columns, units, y))
    return 0;
  if (threads > 1) {
    fg_solve_by_levels(qr, solver, threads, sums, y);
  } else {
    solver->reflect(qr, 0, fg_task_count(&qr->panels), y);
    solver->substitute(qr, 0, qr->n, y);
  }
  return solver->store(qr, y, columns, units, problem->x + first * qr->n);
}

static size_t tile_bytes(const solve_job *job) {
  const size_t bytes = fg_value_bytes(job->qr) * job->lanes * job->qr->m;
  return (bytes + FG_WIDEST_TILE - 1) / FG_WIDEST_TILE * FG_WIDEST_TILE;
}

/* Reading a value costs about as much as applying it to 64 bytes of lanes. */
static int64_t work_of_tile(const solve_job *job) {
  const fg_sparse_qr *qr = job->qr;
  const int64_t values =
      (int64_t)qr->first_value[fg_task_count(&qr->panels)] + qr->rows.start[qr->n];
  return values + values * job->lanes * (int64_t)fg_value_bytes(qr) / 64 +
         (int64_t)qr->m * job->lanes;
}

static fg_status share_levels(const solve_job *job, int tiles, int threads, fg_context *context,
                              fg_arena *arena) {
  void *y = fg_take_dirty(arena, tile_bytes(job), 1);
  fg_panel_sums *sums = fg_take_dirty(arena, job->qr->m / FG_SEGMENT + 1, sizeof *sums);
  FG_TRY(fg_arena_status(arena));
  for (int tile = 0; tile < tiles; tile++) {
    if (!solve_tile(job, tile, threads, sums, y)) return FG_NUMERICAL;
    FG_TRY(fg_poll(context));
  }
  return FG_OK;
}

static fg_status share_tiles(const solve_job *job, int tiles, int64_t tile_work, int threads,
                             fg_context *context, fg_arena *arena) {
  const size_t bytes = tile_bytes(job);
  char *y = fg_take_dirty(arena, threads, bytes);
  FG_TRY(fg_arena_status(arena));
  const int64_t wave = threads * (WORK_BETWEEN_POLLS / tile_work + 1);
  for (int64_t first = 0; first < tiles; first += wave) {
    const int end = first + wave < tiles ? (int)(first + wave) : tiles;
    int finite = 1;
    FG_PARALLEL_FOR(threads, schedule(dynamic) reduction(& : finite))
    for (int tile = (int)first; tile < end; tile++)
      finite &= solve_tile(job, tile, 1, NULL, y + bytes * fg_thread_index());
    if (!finite) return FG_NUMERICAL;
    FG_TRY(fg_poll(context));
  }
  return FG_OK;
}

fg_status fg_sparse_solve_cpu(const fg_sparse_qr *qr, const fg_sparse_problem *problem,
                              const fg_kernels *simd, fg_context *context, fg_arena *arena) {
  solve_job job = {qr, problem, (*FG_TABLE_LIKE(simd, fg_solvers))[qr->single], 0};
  job.lanes = narrowest(&job, problem->columns)->lanes;
  const int tiles = (int)(((int64_t)problem->columns + job.lanes - 1) / job.lanes);
  const int64_t work = work_of_tile(&job);
  const int by_tiles =
      fg_busy_threads(fg_busy_threads(problem->threads, tiles), tiles * work / SHARE);
  const int by_levels =
      work < LEAST_FOR_LEVELS ? 1 : fg_busy_threads(problem->threads, work / LEVEL_SHARE);
  /* Levels keep threads less busy than tiles do, so they must offer several times as many. */
  if (by_tiles == 1 || by_levels >= 4 * by_tiles)
    return share_levels(&job, tiles, fg_threads_for(problem->threads, by_levels), context, arena);
  return share_tiles(&job, tiles, work, fg_threads_for(problem->threads, by_tiles), context, arena);
}
