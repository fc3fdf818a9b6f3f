/* A solve has thousands of steps, each of a few microseconds. With a barrier after each, one thread
   that has lost its core would stall them all. So every thread walks through the same steps and
   claims whatever pieces are left, and a step waits only for pieces that have been claimed. */
#include "levels.h"

#include <sched.h>
#include <stdatomic.h>

#include "cpu/threads.h"

/* A piece has about this many values of the factors. */
enum { PIECE = 8192, SPINS_BEFORE_YIELDING = 1 << 16 };

/* Pieces are numbered through all the steps. */
typedef struct {
  _Alignas(64) atomic_int_fast64_t claimed;
  _Alignas(64) atomic_int_fast64_t finished;
} progress;

typedef struct {
  const fg_sparse_qr *qr;
  const fg_tile_solver *solver;
  fg_panel_sums *sums;
  void *y;
  progress *shared;
  int threads;
  int_fast64_t passed; /* the pieces of earlier steps */
} walker;

typedef enum { REFLECT, PROJECT, COUPLE, UPDATE, SUBSTITUTE } step_kind;

/* The tasks from `first` to before `end`, or else the segments of the panel `first`. */
typedef struct {
  step_kind kind;
  int first, end, pieces;
} step;

static void run_piece(const walker *w, step s, int piece) {
  const int64_t count = s.end - s.first;
  const int first = s.first + (int)(count * piece / s.pieces);
  const int end = s.first + (int)(count * (piece + 1) / s.pieces);
  switch (s.kind) {
  case REFLECT: w->solver->reflect(w->qr, first, end, w->y); break;
  case PROJECT: w->solver->project(w->qr, s.first, piece, w->y, &w->sums[piece]); break;
  case COUPLE: w->solver->couple(w->qr, s.first, w->sums, fg_segments(w->qr, s.first)); break;
  case UPDATE: w->solver->update(w->qr, s.first, piece, w->sums, w->y); break;
  case SUBSTITUTE: w->solver->substitute(w->qr, first, end, w->y); break;
  }
}

static void take_step(walker *w, step s) {
  const int_fast64_t end = w->passed + s.pieces;
  /* Steps of one piece stay with one thread, whose cache has their rows. */
  if (s.pieces > 1 || fg_thread_index() == 0) {
    int_fast64_t next = atomic_load(&w->shared->claimed);
    while (next < end) {
      if (!atomic_compare_exchange_weak(&w->shared->claimed, &next, next + 1)) continue;
      run_piece(w, s, (int)(next - w->passed));
      atomic_fetch_add(&w->shared->finished, 1);
      next = atomic_load(&w->shared->claimed);
    }
  }
  for (int64_t spins = 1; atomic_load(&w->shared->finished) < end; spins++) {
    if (spins % SPINS_BEFORE_YIELDING == 0) sched_yield();
  }
  w->passed = end;
}

static step tasks_step(const walker *w, step_kind kind, const int *first_value, int first,
                       int end) {
  int pieces = (first_value[end] - first_value[first]) / PIECE;
  if (pieces > end - first) pieces = end - first;
  if (pieces > 16 * w->threads) pieces = 16 * w->threads;
  return (step){kind, first, end, pieces > 1 ? pieces : 1};
}

static void reflect_level(walker *w, int first, int end) {
  if (end - first >= w->threads) {
    take_step(w, tasks_step(w, REFLECT, w->qr->first_value, first, end));
    return;
  }
  for (int panel = first; panel < end; panel++) {
    const int segments = fg_segments(w->qr, panel);
    if (segments < 3) {
      take_step(w, (step){REFLECT, panel, panel + 1, 1});
    } else {
      take_step(w, (step){PROJECT, panel, panel + 1, segments});
      take_step(w, (step){COUPLE, panel, panel + 1, 1});
      take_step(w, (step){UPDATE, panel, panel + 1, segments});
    }
  }
}

static void walk(walker w) {
  const fg_schedule *panels = &w.qr->panels;
  const fg_schedule *rows = &w.qr->rows;
  for (int level = 0; level < panels->n_levels; level++)
    reflect_level(&w, panels->level_start[level], panels->level_start[level + 1]);
  for (int level = 0; level < rows->n_levels; level++) {
    take_step(&w, tasks_step(&w, SUBSTITUTE, rows->start, rows->level_start[level],
                             rows->level_start[level + 1]));
  }
}

void fg_solve_by_levels(const fg_sparse_qr *qr, const fg_tile_solver *solver, int threads,
                        fg_panel_sums *sums, void *y) {
  progress shared = {0, 0};
  FG_OMP(parallel num_threads(threads))
  walk((walker){qr, solver, sums, y, &shared, threads, 0});
}
