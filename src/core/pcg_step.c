#include "pcg_step.h"

#include <string.h>

#include "conjugate_gradients.h"
#include "dense.h"

static fg_status multiply(void *data, fg_context *context, const double *v, double *out) {
  const fg_criterion *c = data;
  (void)context;
  fg_system_multiply(c->expansion->system, v, out);
  fg_penalty_multiply(&c->penalty, v, c->work);
  for (int i = 0; i < c->model->p; i++) out[i] += c->work[i];
  return FG_OK;
}

static fg_status solve(const fg_operator *h, const double *b, const fg_engine *engine,
                       fg_context *context, fg_arena *arena) {
  fg_criterion *c = h->data;
  const size_t entries = (size_t)h->p * h->p;
  fg_pcg_state state = {.tolerance = 1e-12, .max_iterations = 50 * h->p};
  if (!engine->backend->iterate || c->model->new_system)
    return fg_pcg_solve(h, b, context, arena, &state, c->step);
  double *matrix = fg_doubles(arena, entries);
  FG_TRY(fg_arena_status(arena));
  memcpy(matrix, fg_system_gram(c->expansion->system), sizeof(double) * entries);
  fg_penalty_add_to(&c->penalty, matrix);
  return engine->backend->iterate(engine, context, h->p, matrix, h->diagonal, b, &state, c->step);
}

static fg_status step_in(fg_arena *arena, fg_criterion *c, const fg_engine *engine,
                         fg_context *context) {
  const fg_expansion *at = c->expansion;
  const int p = c->model->p;
  double *diagonal = fg_doubles(arena, p);
  double *pull = fg_doubles(arena, p);
  FG_TRY(fg_arena_status(arena));
  fg_system_diagonal(at->system, diagonal);
  fg_penalty_multiply(&c->penalty, at->beta, pull);
  for (int i = 0; i < p; i++) {
    diagonal[i] += c->penalty.diagonal[i];
    pull[i] = at->score[i] - pull[i];
  }
  fg_gemv("N", p, fg_n_theta(c->model), 1, at->score + p, c->theta_step, 1, pull);

  FG_TRY(solve(&(fg_operator){p, diagonal, multiply, c}, pull, engine, context, arena));
  for (int i = 0; i < p; i++) c->beta[i] = at->beta[i] + c->step[i];
  return FG_OK;
}

fg_status fg_step_by_pcg(fg_criterion *criterion, const fg_engine *engine, fg_context *context) {
  fg_arena arena = {0};
  const fg_status status = step_in(&arena, criterion, engine, context);
  fg_arena_free(&arena);
  return status;
}
