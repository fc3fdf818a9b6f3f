#include "fitter.h"

#include "dense.h"
#include "drift.h"
#include "pcg_step.h"

enum { MAX_PIRLS_STEPS = 100, MAX_COASTS = 4, MAX_HALVINGS = 25 };

fg_status fg_fitter_init(fg_fitter *f, fg_engine *engine, fg_context *context,
                         const fg_model *model, const fg_control *control, const double *start,
                         fg_arena *arena) {
  *f = (fg_fitter){
      .control = control,
      .arena = arena,
      .tolerance = control->tolerance * control->tolerance * (double)engine->data.n,
      .safe_beta = fg_doubles(arena, model->p),
      .trial = fg_doubles(arena, model->n_outer),
      .secant = fg_secant_new(model->n_outer, arena),
      .best_beta = fg_doubles(arena, model->p),
      .best_outer = fg_doubles(arena, model->n_outer),
      .calm = {.low = fg_doubles(arena, model->n_outer), .high = fg_doubles(arena, model->n_outer)},
      .home_beta = fg_doubles(arena, model->p),
      .home_outer = fg_doubles(arena, model->n_outer),
      .adjoint_traces = fg_doubles(arena, model->n_outer)};
  fg_search_init(&f->search, model->n_outer, start, arena);
  return fg_pirls_init(&f->pirls, engine, context, model, control->stride, arena);
}

double fg_step_movement(const fg_fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  return (c->movement - f->pirls.expansion.rounding) * exp(-c->log_scale);
}

double fg_step_in_theta(const fg_fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  return sqrt(fg_dot(fg_n_theta(c->model), c->theta_step, c->theta_step));
}

double fg_step_change(const fg_fitter *f) {
  const fg_expansion *at = &f->pirls.expansion;
  if (f->pirls.model->constant_weights) return 0;
  const double in_eta = sqrt(f->pirls.criterion.movement * at->total_bend) / at->total_weight;
  /* Weights that jump do not bend, so the step counts in standard deviations too. */
  const double in_spread =
      at->total_bend > 0 ? 0 : sqrt(fmax(fg_step_movement(f), 0) / f->pirls.model->n_used);
  return fmax(in_eta + in_spread, fg_step_in_theta(f));
}

double fg_step_in_log_det(const fg_fitter *f) {
  return fabs(fg_dot(f->pirls.model->p, f->pirls.expansion.adjoint, f->pirls.criterion.step));
}

double fg_step_in_few_rows(const fg_fitter *f) {
  return fmax(fg_step_in_log_det(f) - f->pirls.model->p * fg_step_change(f), 0);
}

double fg_step_doubt(const fg_fitter *f) {
  const fg_model *model = f->pirls.model;
  const double in_theta = model->n_used * fg_step_in_theta(f) * fg_step_in_theta(f);
  return fg_step_change(f) *
         (fmax(fg_step_movement(f), 0) + in_theta + model->p * fg_step_change(f));
}

int fg_saturated_is_stale(const fg_fitter *f, double limit) {
  const fg_expansion *at = &f->pirls.expansion;
  const fg_criterion *c = &f->pirls.criterion;
  /* Its curvature in the scale is zero if it is linear, but also by rounding at an absurd scale. */
  int stale = fabs(c->log_scale - at->log_scale) > (at->saturated[2] != 0 ? limit : 20);
  for (int j = 0; j < fg_n_theta(c->model); j++) {
    stale |= at->saturated[3 + 3 * j] != 0 &&
             fabs(c->outer[c->model->n_rho + j] - at->saturated_theta[j]) > limit;
  }
  return stale;
}

fg_status fg_take_step(fg_fitter *f, int *moved) {
  *moved = 0;
  if (f->pirls.stuck || fg_has_collapsed(f)) return FG_OK;
  f->most_weight = fmax(f->most_weight, f->pirls.expansion.total_weight);
  f->drift += fg_step_change(f) + fg_step_in_few_rows(f);
  if (f->control->pcg)
    FG_TRY(fg_step_by_pcg(&f->pirls.criterion, f->pirls.engine, f->pirls.context));
  fg_hasten_drift(f);
  return fg_pirls_step(&f->pirls, moved);
}

/* A search that has dropped a penalty a long way, to a step that fails, may have gone past the
   optimum to where rounding swamps the criterion. */
fg_status fg_follow_search(fg_fitter *f) {
  const fg_criterion *c = &f->pirls.criterion;
  int moved = 0;
  int shortened = 0;
  FG_TRY(fg_take_step(f, &moved));
  if (f->pirls.fraction > 0.1) return FG_OK;
  for (int j = 0; j < c->model->n_outer; j++) {
    const double drop = f->best_outer[j] - c->outer[j];
    f->trial[j] = c->outer[j] + (drop > 4 ? drop / 2 : 0);
    shortened |= f->trial[j] != c->outer[j];
  }
  return shortened ? fg_move_to(f, f->trial) : FG_OK;
}

fg_status fg_coast(fg_fitter *f, double rate, double slowest, double limit) {
  int moved = 1;
  f->pirls.coasting = 1;
  for (int i = 0; i < MAX_COASTS && moved && rate * rate * fg_step_movement(f) > limit; i++) {
    const double before = fg_step_movement(f);
    FG_TRY(fg_take_step(f, &moved));
    rate = sqrt(fg_step_movement(f) / before);
    if (!(rate < slowest)) break;
  }
  f->pirls.coasting = f->pirls.stuck = 0;
  return FG_OK;
}

fg_status fg_settle(fg_fitter *f, double (*measure)(const fg_fitter *), double limit) {
  int moved = 1;
  for (int i = 0; i < MAX_PIRLS_STEPS && moved && measure(f) > limit && !fg_is_adrift(f); i++)
    FG_TRY(fg_take_step(f, &moved));
  return FG_OK;
}

fg_status fg_move_to(fg_fitter *f, double *outer) {
  for (int i = 0; i < MAX_HALVINGS; i++) {
    if (fg_criterion_value(&f->pirls.criterion, outer)) return FG_OK;
    for (int j = 0; j < f->pirls.model->n_outer; j++) outer[j] = (outer[j] + f->best_outer[j]) / 2;
  }
  return fg_fail(f->pirls.context, FG_NUMERICAL, "The criterion cannot be evaluated.");
}
