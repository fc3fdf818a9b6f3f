#include "pirls.h"

#include <stdlib.h>
#include <string.h>

#include "dense.h"

enum { MAX_LADDERS = 8, MAX_SHRINKS = 12 };

fg_status fg_pirls_init(fg_pirls *pirls, fg_engine *engine, fg_context *context,
                        const fg_model *model, int64_t stride, fg_arena *arena) {
  const size_t p = model->p;
  const size_t q = model->design->columns;
  const size_t t = fg_n_theta(model);
  const size_t slopes = t * (t + 3) / 2;
  *pirls = (fg_pirls){.engine = engine,
                      .context = context,
                      .model = model,
                      .expansion = {.beta = fg_doubles(arena, p),
                                    .theta = fg_doubles(arena, t),
                                    .deviance_slopes = fg_doubles(arena, slopes),
                                    .score = fg_doubles(arena, p * (1 + t)),
                                    .system = fg_system_new(model, arena),
                                    .adjoint = fg_doubles(arena, p + t),
                                    .saturated = fg_doubles(arena, 3 + 3 * t),
                                    .saturated_theta = fg_doubles(arena, t)},
                      .ridge = fg_doubles(arena, q),
                      .anchor = fg_doubles(arena, q),
                      .raw_centre = fg_doubles(arena, q),
                      .sums = fg_doubles(arena, FG_LADDER_STEPS + slopes),
                      .raw_coef = fg_doubles(arena, q * (model->n_outer + 2)),
                      .raw_score = fg_doubles(arena, q * (model->n_outer + 1)),
                      .raw_matrix = fg_doubles(arena, fg_matrix_size(model->design)),
                      .last_coef = fg_doubles(arena, q),
                      .last_score = fg_doubles(arena, q),
                      .vectors = fg_doubles(arena, p * (model->n_outer + 2))};
  const int two_systems = model->method == FG_GCV && !model->canonical;
  pirls->expansion.fisher_system =
      two_systems ? fg_system_new(model, arena) : pirls->expansion.system;
  const fg_variant variant = engine->data.family.variant;
  const int coasts = stride > 1 && !model->constant_weights && !two_systems &&
                     !fg_is_joint(model) && model->design->n_levels == 0 &&
                     (variant < FG_COMPOSED || variant == FG_CUSTOM);
  pirls->raw_gram = coasts ? fg_doubles(arena, q * q) : pirls->raw_matrix;
  fg_criterion_init(&pirls->criterion, model, &pirls->expansion, arena);
  if (model->centre && !arena->failed) fg_to_raw(model, 1, model->centre, pirls->raw_centre);
  return fg_arena_status(arena);
}

/* The first vector is a point, and any others are directions. */
static void set_raw_coef(fg_pirls *pirls, int n_coef, const double *coef) {
  const fg_model *model = pirls->model;
  fg_to_raw(model, n_coef, coef, pirls->raw_coef);
  for (int i = 0; model->centre && n_coef > 0 && i < model->design->columns; i++)
    pirls->raw_coef[i] += pirls->raw_centre[i];
}

fg_status fg_pirls_run(fg_pirls *pirls, fg_pass *pass, int n_coef, const double *coef) {
  set_raw_coef(pirls, n_coef, coef);
  if (!pass->design) pass->design = pirls->model->design;
  if (!pass->stride) pass->stride = pirls->stride;
  if (!pass->sums) pass->sums = pirls->sums;
  pass->in_theta = fg_n_theta(pirls->model) > 0;
  if (pass->in_theta && !pass->theta) pass->theta = pirls->expansion.theta;
  pass->barrier = pirls->barrier;
  pass->n_coef = n_coef;
  pass->coef = pirls->raw_coef;
  pass->scores = pirls->raw_score;
  fg_pass_shape(pass, &pirls->engine->data, pass->grams != NULL);
  pirls->passes += pass->stride == 1 && n_coef > 0;
  return fg_run(pirls->engine, pirls->context, pass);
}

static fg_status evaluate(fg_pirls *pirls, const double *outer) {
  if (fg_criterion_value(&pirls->criterion, outer)) return FG_OK;
  return fg_fail(pirls->context, FG_NUMERICAL,
                 pirls->confined
                     ? "It reached the edge of the range that the link allows."
                     : "The penalised information matrix is singular to working precision.");
}

/* What the ridge adds to the deviance at pirls->raw_coef. */
static double ridge_penalty(const fg_pirls *pirls) {
  double sum = 0;
  for (int i = 0; i < pirls->model->design->columns; i++) {
    sum += pirls->ridge[i] * (pirls->raw_coef[i] - pirls->anchor[i]) *
           (pirls->raw_coef[i] - pirls->anchor[i]);
  }
  return sum;
}

/* What the tether adds to the deviance at `beta`. It leaves the pull there. */
static double tether_penalty(const fg_pirls *pirls, const double *beta) {
  const int size = pirls->tether.size;
  if (size == 0) return 0;
  for (int i = 0; i < size; i++) pirls->tether.stretch[i] = beta[i] - pirls->tether.anchor[i];
  fg_gemv("N", size, size, 1, pirls->tether.stiffness, pirls->tether.stretch, 0,
          pirls->tether.pull);
  return fg_dot(size, pirls->tether.stretch, pirls->tether.pull);
}

/* The columns of a radial basis have any scale, so their own mean squares stand for a row's worth.
   Those are pooled over the block's other margins. */
static void scale_ridge(fg_pirls *pirls, const fg_pass *pass, const fg_block *block) {
  const fg_margin *last = &pirls->engine->data.margins[block->margins[block->n_margins - 1]];
  const size_t rows = fg_matrix_rows(pass->design);
  const size_t end = block->first + block->columns;
  if (last->kind == FG_STORED || last->width < last->columns) return;
  if (end > rows - pass->design->level_width) return;
  for (size_t j = block->first; j < (size_t)block->first + last->columns; j++) {
    double sum = 0;
    for (size_t i = j; i < end; i += last->columns) sum += fabs(pass->grams[i * (rows + 1)]);
    for (size_t i = j; sum > 0 && i < end; i += last->columns)
      pirls->ridge[i] = sum / (double)pass->count;
  }
}

/* A subsample may miss a factor level, or see only its failures. One average row's worth of
   evidence for its starting value, on each raw coefficient, keeps those estimates moderate. */
static void set_ridge(fg_pirls *pirls, const fg_pass *pass) {
  const fg_design *design = pass->design;
  const size_t q = design->columns;
  double weight = pass->sums[1];
  for (int b = 0; b < design->n_blocks; b++) {
    const fg_block *block = &design->blocks[b];
    /* Each predictor starts with a column of ones. */
    if (design->predictors && (b == 0 || design->predictors[b] > abs(design->predictors[b - 1]))) {
      weight = fabs(pass->grams[block->first * (q + 1)]);
    }
    for (int i = 0; i < block->columns; i++)
      pirls->ridge[block->first + i] = pirls->stride > 1 ? weight / (double)pass->count : 0;
    if (pirls->stride > 1) scale_ridge(pirls, pass, block);
  }
  for (size_t i = fg_matrix_rows(design); i < q; i++) pirls->ridge[i] = pirls->ridge[0];
  memcpy(pirls->anchor, pirls->raw_coef, sizeof(double) * q);
}

static void load_gram(fg_pirls *pirls, fg_system *system) {
  fg_matrix_add_diagonal(pirls->model->design, pirls->ridge, pirls->raw_gram);
  fg_system_load(system, pirls->raw_gram);
  fg_system_add_to_corner(system, pirls->tether.size, pirls->tether.stiffness);
}

static fg_status load_fisher(fg_pirls *pirls, const double *beta, fg_system *system) {
  fg_pass pass = {.mode = FG_FISHER, .grams = pirls->raw_gram};
  FG_TRY(fg_pirls_run(pirls, &pass, 1, beta));
  load_gram(pirls, system);
  return FG_OK;
}

/* The BFGS update: along the last step, the matrix takes the curvature that the scores showed. */
static void correct_gram(fg_pirls *pirls) {
  const int q = pirls->model->design->columns;
  double *step = pirls->last_coef;
  double *found = pirls->last_score;
  double *expected = pirls->raw_matrix;
  for (int i = 0; i < q; i++) {
    step[i] = pirls->raw_coef[i] - step[i];
    found[i] -= pirls->raw_score[i];
  }
  fg_gemv("N", q, q, 1, pirls->raw_gram, step, 0, expected);
  const double gained = fg_dot(q, step, found);
  const double lost = fg_dot(q, step, expected);
  if (!(gained > lost / 10 && lost > gained / 10)) return;
  fg_gemm("NT", q, q, 1, 1 / gained, found, q, found, q, 1, pirls->raw_gram, q);
  fg_gemm("NT", q, q, 1, -1 / lost, expected, q, expected, q, 1, pirls->raw_gram, q);
}

static fg_status expand(fg_pirls *pirls, const double *beta) {
  const fg_model *model = pirls->model;
  fg_expansion *at = &pirls->expansion;
  const size_t q = model->design->columns;
  const int t = fg_n_theta(model);
  const int want_gram = !(model->constant_weights && pirls->has_gram) && !pirls->coasting;
  fg_pass pass = {.mode = FG_NEWTON, .grams = want_gram ? pirls->raw_gram : NULL};
  memmove(at->beta, beta, sizeof(double) * model->p);
  FG_TRY(fg_pirls_run(pirls, &pass, 1, at->beta));

  if (!pirls->has_gram) set_ridge(pirls, &pass);
  at->deviance = pass.sums[0] + ridge_penalty(pirls) + tether_penalty(pirls, at->beta);
  at->total_weight = pass.sums[1];
  at->total_bend = pass.sums[2];
  memcpy(at->deviance_slopes, pass.sums + FG_SOLVE_SUMS,
         sizeof(double) * (pass.n_sums - FG_SOLVE_SUMS));
  for (size_t i = 0; i < q; i++)
    pirls->raw_score[i] -= pirls->ridge[i] * (pirls->raw_coef[i] - pirls->anchor[i]);
  fg_from_raw(model, 1 + t, pirls->raw_score, at->score);
  for (int i = 0; i < pirls->tether.size; i++) at->score[i] -= pirls->tether.pull[i];
  const int corrects = pirls->coasting && fg_can_coast(pirls);
  if (corrects && pirls->has_gram) correct_gram(pirls);
  if (want_gram || corrects) load_gram(pirls, at->system);
  memcpy(pirls->last_coef, pirls->raw_coef, sizeof(double) * q);
  memcpy(pirls->last_score, pirls->raw_score, sizeof(double) * q);

  fg_system_multiply(at->system, at->beta, pirls->criterion.work);
  const double size = fabs(fg_dot(model->p, at->beta, pirls->criterion.work));
  at->rounding = 1e-28 * (size + (model->constant_weights ? 0 : at->total_weight)) + 1e-280;
  return FG_OK;
}

/* Far from the fit, negative weights can make H indefinite. Fisher's weights then give the step. */
static fg_status settle_expansion(fg_pirls *pirls, const double *outer) {
  const fg_expansion *at = &pirls->expansion;
  if (at->fisher_system != at->system) FG_TRY(load_fisher(pirls, at->beta, at->fisher_system));
  if (fg_criterion_value(&pirls->criterion, outer)) return FG_OK;
  FG_TRY(load_fisher(pirls, at->beta, at->system));
  return evaluate(pirls, outer);
}

static fg_status expand_saturated(fg_pirls *pirls, double log_scale, const double *outer) {
  const fg_model *model = pirls->model;
  fg_expansion *at = &pirls->expansion;
  const fg_design no_columns = {0};
  fg_pass pass = {.mode = FG_SATURATED,
                  .design = &no_columns,
                  .scale = exp(log_scale),
                  .theta = fg_n_theta(model) > 0 ? at->saturated_theta : NULL,
                  .sums = at->saturated};
  at->log_scale = log_scale;
  memcpy(at->saturated_theta, outer + model->n_rho, sizeof(double) * fg_n_theta(model));
  return model->method == FG_GCV || fg_is_joint(model) ? FG_OK
                                                       : fg_pirls_run(pirls, &pass, 0, NULL);
}

fg_status fg_pirls_saturated(fg_pirls *pirls) {
  FG_TRY(expand_saturated(pirls, pirls->criterion.log_scale, pirls->criterion.outer));
  return evaluate(pirls, pirls->criterion.outer);
}

fg_status fg_pirls_begin(fg_pirls *pirls, int64_t stride, const double *beta, const double *safe,
                         const double *outer) {
  const fg_model *model = pirls->model;
  fg_expansion *at = &pirls->expansion;
  const int resuming = pirls->has_gram;
  const double inflation = (double)pirls->stride / (double)stride;
  /* Rows far outside a subsample's range may be fitted absurdly, and would swamp the rest. */
  double absurd = inflation > 1 ? 10 * inflation * fabs(at->deviance) : INFINITY;
  for (size_t i = 0; pirls->coasting && i < fg_matrix_size(model->design); i++)
    pirls->raw_gram[i] *= inflation;
  pirls->stride = stride;
  pirls->has_gram = pirls->confined = pirls->stuck = 0;
  memcpy(at->theta, outer + model->n_rho, sizeof(double) * fg_n_theta(model));
  FG_TRY(expand(pirls, beta));
  for (int k = MAX_SHRINKS; k > 0 && (!isfinite(at->deviance) || at->deviance > absurd); k--) {
    const double before = at->deviance;
    for (int i = 0; i < model->p; i++)
      at->beta[i] = safe[i] + (k > 1) * 0.6 * (at->beta[i] - safe[i]);
    FG_TRY(expand(pirls, at->beta));
    if (isfinite(before) && at->deviance > before / 2) absurd = INFINITY;
  }
  if (!isfinite(at->deviance)) {
    return fg_fail(pirls->context, FG_NUMERICAL,
                   "No starting values keep the deviance finite and the means within their range.");
  }
  pirls->has_gram = 1;
  const double rows = (double)fg_sample_size(pirls->engine->data.n, stride);
  const double guess =
      resuming ? pirls->criterion.log_scale : log((fmax(at->deviance, 0) + at->rounding) / rows);
  FG_TRY(expand_saturated(pirls, model->scale > 0 ? log(model->scale) : guess, outer));
  return settle_expansion(pirls, outer);
}

/* The fraction of the criterion's step from `origin` that most lowers the penalised deviance
   below `target`, or 0. */
static fg_status best_fraction(fg_pirls *pirls, double *origin, double target, double *fraction) {
  const fg_criterion *c = &pirls->criterion;
  const int p = pirls->model->p;
  double *step = origin + p;
  double *trial = c->work;
  double top = 0.5;
  *fraction = 0;
  for (int ladder = 0; ladder < MAX_LADDERS && *fraction == 0; ladder++) {
    fg_pass pass = {.mode = FG_LADDER};
    for (int i = 0; i < p; i++) step[i] = top * c->step[i];
    FG_TRY(fg_pirls_run(pirls, &pass, 2, origin));
    for (int k = 0; k < FG_LADDER_STEPS; k++) {
      for (int i = 0; i < p; i++) trial[i] = origin[i] + top * c->step[i];
      set_raw_coef(pirls, 1, trial);
      const double value = pass.sums[k] + fg_penalty_form(&c->penalty, trial) +
                           ridge_penalty(pirls) + tether_penalty(pirls, trial);
      if (value < target) {
        target = value;
        *fraction = top;
      }
      top /= 2;
    }
  }
  return FG_OK;
}

fg_status fg_pirls_step(fg_pirls *pirls, int *moved) {
  const fg_criterion *c = &pirls->criterion;
  fg_expansion *at = &pirls->expansion;
  const int p = pirls->model->p;
  const int t = fg_n_theta(pirls->model);
  const int new_theta = fg_dot(t, c->theta_step, c->theta_step) > 0;
  double *origin = pirls->vectors;
  memcpy(origin, at->beta, sizeof(double) * p);
  const double before = at->deviance + c->theta_change + fg_penalty_form(&c->penalty, origin);
  /* With a new theta, `before` is only a forecast. */
  const double noise = 1e-11 * fabs(before) + at->rounding + 0.5 * fabs(c->theta_change);

  /* The whole step nearly always succeeds, so it is tried with a full pass. */
  double fraction = 1;
  memcpy(at->theta, c->outer + pirls->model->n_rho, sizeof(double) * t);
  FG_TRY(expand(pirls, c->beta));
  const double after = at->deviance + fg_penalty_form(&c->penalty, at->beta);
  pirls->confined = isnan(after);
  if (!pirls->model->constant_weights && !(after <= before - 0.1 * c->decrement + noise)) {
    if (!new_theta) FG_TRY(best_fraction(pirls, origin, before, &fraction));
    for (int i = 0; !new_theta && i < p; i++) origin[i] += fraction * c->step[i];
    FG_TRY(expand(pirls, origin));
  }
  *moved = fraction > 0;
  pirls->fraction = fraction;
  /* Against a barrier, short steps are to be expected. A joint model has its own, or no edge. */
  const double least = fg_is_joint(pirls->model) ? 1e-300 : (pirls->barrier > 0 ? 1e-6 : 0.02);
  /* A formula that overflows makes an edge too. */
  pirls->stuck =
      pirls->confined ? fraction < least : isinf(after) && fraction < 1e-9 && c->decrement < 1;
  return settle_expansion(pirls, c->outer);
}

/* The gradient needs the adjoint only along each J_j, where it is the rate of tr(A G). So
   differences give those rates, and the adjoint is the mixture of the pulls that has them. */
static fg_status adjoint_by_differences(fg_pirls *pirls, fg_arena *arena) {
  const fg_criterion *c = &pirls->criterion;
  fg_expansion *at = &pirls->expansion;
  const size_t p = pirls->model->p;
  const size_t q = pirls->model->design->columns;
  const int m = pirls->model->n_outer;
  double *gram = fg_doubles(arena, q * q);
  double *rates = fg_doubles(arena, m);
  double *products = fg_doubles(arena, (size_t)m * m);
  FG_TRY(fg_arena_status(arena));
  fg_gemm("TN", m, m, (int)p, -1, c->pulls, (int)p, c->jacobian, (int)p, 0, products, m);
  double base = 0;
  for (int j = -1; j < m; j++) {
    /* A ten-thousandth of a standard error. */
    const double nudge = j < 0 ? 0 : 1e-4 / sqrt(products[j + j * m] += 1e-100);
    for (size_t i = 0; i < p; i++)
      pirls->vectors[i] = at->beta[i] + (j < 0 ? 0 : nudge * c->jacobian[i + j * p]);
    fg_pass pass = {.mode = FG_NEWTON, .grams = gram};
    FG_TRY(fg_pirls_run(pirls, &pass, 1, pirls->vectors));
    const double trace = fg_dot(q * q, pirls->raw_matrix, gram);
    if (j < 0) base = trace;
    if (j >= 0) rates[j] = (trace - base) / nudge;
    if (j >= 0) products[j + j * m] *= 1 + 1e-10;
  }
  if (m == 0 || !fg_cholesky(m, products) || !isfinite(fg_dot(m, rates, rates))) return FG_OK;
  fg_cholesky_solve(m, products, 1, rates);
  fg_gemv("N", (int)p, m, -1, c->pulls, rates, 0, at->adjoint);
  return FG_OK;
}

fg_status fg_pirls_adjoint(fg_pirls *pirls) {
  const fg_model *model = pirls->model;
  const fg_criterion *c = &pirls->criterion;
  fg_expansion *at = &pirls->expansion;
  fg_pass pass = {.mode = FG_ADJOINT,
                  .fisher = model->method == FG_GCV,
                  .form = pirls->raw_matrix,
                  .sums = at->adjoint + model->p};
  fg_system_raw_form(at->fisher_system, pirls->raw_matrix);
  if (!fg_has_adjoint(pirls)) {
    fg_arena arena = {0};
    const fg_status status = adjoint_by_differences(pirls, &arena);
    fg_arena_free(&arena);
    return status == FG_OK ? evaluate(pirls, c->outer) : status;
  }
  FG_TRY(fg_pirls_run(pirls, &pass, 1, pirls->confined ? at->beta : c->beta));
  fg_from_raw(model, 1, pirls->raw_score, at->adjoint);
  /* The step may have left the range of the link. */
  if (!isfinite(fg_dot(model->p, at->adjoint, at->adjoint))) {
    memset(at->adjoint, 0, sizeof(double) * (model->p + fg_n_theta(model)));
  }
  return evaluate(pirls, c->outer);
}

fg_status fg_pirls_fisher(fg_pirls *pirls, const fg_system **system) {
  const fg_model *model = pirls->model;
  fg_expansion *at = &pirls->expansion;
  *system = at->fisher_system;
  if (fg_n_theta(model) == 0 && (model->canonical || at->fisher_system != at->system)) return FG_OK;
  memcpy(at->theta, pirls->criterion.outer + model->n_rho, sizeof(double) * fg_n_theta(model));
  return load_fisher(pirls, pirls->criterion.beta, at->fisher_system);
}
