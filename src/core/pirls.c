#include "pirls.h"

#include <string.h>

#include "dense.h"

enum { MAX_LADDERS = 8 };

fg_status fg_pirls_init(fg_pirls *pirls, fg_engine *engine, fg_context *context,
                        const fg_model *model, fg_arena *arena) {
  const size_t p = model->p;
  const size_t q = model->design->columns;
  *pirls = (fg_pirls){.engine = engine,
                      .context = context,
                      .model = model,
                      .expansion = {.beta = fg_doubles(arena, p),
                                    .score = fg_doubles(arena, p),
                                    .system = fg_system_new(model, arena),
                                    .adjoint = fg_doubles(arena, p)},
                      .raw_coef = fg_doubles(arena, q * (model->n_rho + 2)),
                      .raw_score = fg_doubles(arena, q * (model->n_rho + 1)),
                      .raw_matrix = fg_doubles(arena, q * q),
                      .vectors = fg_doubles(arena, p * (model->n_rho + 2))};
  fg_criterion_init(&pirls->criterion, model, &pirls->expansion, arena);
  return fg_arena_status(arena);
}

/* Completes a pass whose mode and results are set, with `coef` in the working basis. */
static fg_status run(fg_pirls *pirls, fg_pass *pass, int n_coef, const double *coef) {
  fg_to_raw(pirls->model, n_coef, coef, pirls->raw_coef);
  if (!pass->design) pass->design = pirls->model->design;
  if (!pass->stride) pass->stride = pirls->stride;
  pass->n_coef = n_coef;
  pass->coef = pirls->raw_coef;
  pass->scores = pirls->raw_score;
  fg_pass_shape(pass, pass->grams != NULL);
  pirls->passes += pass->stride == 1 && n_coef > 0;
  return pirls->engine->backend->run(pirls->engine, pirls->context, pass);
}

static fg_status evaluate(fg_pirls *pirls, const double *rho) {
  if (fg_criterion_value(&pirls->criterion, rho)) return FG_OK;
  return fg_fail(pirls->context, FG_NUMERICAL,
                 "The penalised information matrix is singular to working precision.");
}

static fg_status expand(fg_pirls *pirls, fg_mode mode, const double *beta) {
  const fg_model *model = pirls->model;
  fg_expansion *at = &pirls->expansion;
  const size_t q = model->design->columns;
  const int want_gram = !(model->constant_weights && pirls->has_gram);
  double sums[2];
  fg_pass pass = {.mode = mode, .sums = sums, .grams = want_gram ? pirls->raw_matrix : NULL};
  memmove(at->beta, beta, sizeof(double) * model->p);
  FG_TRY(run(pirls, &pass, 1, at->beta));

  /* A subsample may miss a factor level, or see only its failures. One average row's worth of
     evidence for zero, on each raw coefficient, keeps those estimates finite and moderate. */
  if (pirls->stride > 1 && !pirls->has_gram) {
    pirls->ridge = sums[1] / (double)fg_sample_size(pirls->engine->data.n, pirls->stride);
  }
  at->deviance = sums[0] + pirls->ridge * fg_dot(q, pirls->raw_coef, pirls->raw_coef);
  at->total_weight = sums[1];
  for (size_t i = 0; i < q; i++) {
    pirls->raw_score[i] -= pirls->ridge * pirls->raw_coef[i];
    pirls->raw_matrix[i * (q + 1)] += pirls->ridge;
  }
  fg_from_raw(model, 1, pirls->raw_score, at->score);
  if (want_gram) fg_system_load(at->system, pirls->raw_matrix);
  pirls->has_gram = 1;

  fg_system_multiply(at->system, at->beta, pirls->criterion.work);
  const double size = fg_dot(model->p, at->beta, pirls->criterion.work);
  at->rounding = 1e-28 * (size + (model->constant_weights ? 0 : at->total_weight)) + 1e-280;
  return FG_OK;
}

static fg_status expand_saturated(fg_pirls *pirls, double log_scale) {
  const fg_design no_columns = {0};
  fg_pass pass = {.mode = FG_SATURATED,
                  .design = &no_columns,
                  .parameters = {exp(log_scale)},
                  .sums = pirls->expansion.saturated};
  pirls->expansion.log_scale = log_scale;
  return run(pirls, &pass, 0, NULL);
}

fg_status fg_pirls_saturated(fg_pirls *pirls, double log_scale) {
  FG_TRY(expand_saturated(pirls, log_scale));
  return evaluate(pirls, pirls->criterion.rho);
}

fg_status fg_pirls_begin(fg_pirls *pirls, int64_t stride, const double *beta, const double *rho) {
  fg_expansion *at = &pirls->expansion;
  pirls->stride = stride;
  pirls->has_gram = 0;
  pirls->ridge = 0;
  FG_TRY(expand(pirls, FG_NEWTON, beta));
  if (!isfinite(at->deviance)) {
    return fg_fail(pirls->context, FG_NUMERICAL, "The deviance overflows at the starting values.");
  }
  const double rows = (double)fg_sample_size(pirls->engine->data.n, stride);
  const double guess = (fmax(at->deviance, 0) + at->rounding) / rows;
  FG_TRY(expand_saturated(pirls, log(pirls->model->scale > 0 ? pirls->model->scale : guess)));
  return evaluate(pirls, rho);
}

/* The fraction of the criterion's step from `origin` that most lowers the penalised deviance
   below `target`, or 0. */
static fg_status best_fraction(fg_pirls *pirls, double *origin, double target, double *fraction) {
  const fg_criterion *c = &pirls->criterion;
  const int p = pirls->model->p;
  const size_t q = pirls->model->design->columns;
  double *step = origin + p;
  double *trial = c->work;
  double top = 0.5;
  *fraction = 0;
  for (int ladder = 0; ladder < MAX_LADDERS && *fraction == 0; ladder++) {
    double deviances[FG_LADDER_STEPS];
    fg_pass pass = {.mode = FG_LADDER, .sums = deviances};
    for (int i = 0; i < p; i++) step[i] = top * c->step[i];
    FG_TRY(run(pirls, &pass, 2, origin));
    for (int k = 0; k < FG_LADDER_STEPS; k++) {
      for (int i = 0; i < p; i++) trial[i] = origin[i] + top * c->step[i];
      fg_to_raw(pirls->model, 1, trial, pirls->raw_coef);
      const double value = deviances[k] + fg_penalty_form(&c->penalty, trial) +
                           pirls->ridge * fg_dot(q, pirls->raw_coef, pirls->raw_coef);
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
  const fg_expansion *at = &pirls->expansion;
  const int p = pirls->model->p;
  double *origin = pirls->vectors;
  memcpy(origin, at->beta, sizeof(double) * p);
  const double before = at->deviance + fg_penalty_form(&c->penalty, origin);
  const double noise = 1e-11 * fabs(before) + at->rounding;

  /* The whole step nearly always succeeds, so it is tried with a full pass. */
  *moved = 1;
  FG_TRY(expand(pirls, FG_NEWTON, c->beta));
  const double after = at->deviance + fg_penalty_form(&c->penalty, at->beta);
  if (!pirls->model->constant_weights && !(after <= before - 0.1 * c->decrement + noise)) {
    double fraction = 0;
    FG_TRY(best_fraction(pirls, origin, before, &fraction));
    *moved = fraction > 0;
    for (int i = 0; i < p; i++) origin[i] += fraction * c->step[i];
    FG_TRY(expand(pirls, FG_NEWTON, origin));
  }
  return evaluate(pirls, c->rho);
}

fg_status fg_pirls_adjoint(fg_pirls *pirls) {
  fg_expansion *at = &pirls->expansion;
  fg_pass pass = {.mode = FG_ADJOINT, .form = pirls->raw_matrix};
  fg_system_raw_inverse(at->system, pirls->raw_matrix);
  FG_TRY(run(pirls, &pass, 1, pirls->criterion.beta));
  fg_from_raw(pirls->model, 1, pirls->raw_score, at->adjoint);
  return evaluate(pirls, pirls->criterion.rho);
}

/* The rows' terms of the Hessian, n_rho by n_rho, scaled up from a subsample. */
static fg_status row_terms(fg_pirls *pirls, int64_t stride, double *grams, double *terms) {
  const fg_criterion *c = &pirls->criterion;
  const size_t p = pirls->model->p;
  const int m = pirls->model->n_rho;
  const int64_t n = pirls->engine->data.n;
  const double inflation = (double)n / (double)fg_sample_size(n, stride);
  memcpy(pirls->vectors, c->beta, sizeof(double) * p);
  memcpy(pirls->vectors + p, c->u, sizeof(double) * p);
  /* Both results are linear in J, so inflating it inflates them. */
  for (size_t i = 0; i < p * m; i++) pirls->vectors[2 * p + i] = inflation * c->jacobian[i];
  fg_pass pass = {
      .mode = FG_CURVATURE, .stride = stride, .form = pirls->raw_matrix, .grams = grams};
  FG_TRY(run(pirls, &pass, m + 2, pirls->vectors));

  double *unused_traces = pirls->vectors;
  fg_system_traces(pirls->expansion.system, m, c->parts, grams, unused_traces, terms);
  fg_from_raw(pirls->model, m, pirls->raw_score, pirls->vectors);
  for (int i = 0; i < m * m; i++) terms[i] = c->trace_pairs[i] - terms[i];
  fg_gemm("TN", m, m, (int)p, 0.5, c->jacobian, (int)p, pirls->vectors, (int)p, 0.5, terms, m);
  return FG_OK;
}

static int is_slight(const fg_criterion *c, const double *terms) {
  const int m = c->model->n_rho;
  for (int j = 0; j < m; j++) {
    const double size = fabs(c->hessian[j + j * c->size]);
    if (!(fabs(terms[j + j * m]) <= 0.02 * size + 1e-5)) return 0;
  }
  return 1;
}

fg_status fg_pirls_curvature(fg_pirls *pirls, int64_t stride) {
  fg_criterion *c = &pirls->criterion;
  const size_t q = pirls->model->design->columns;
  const int m = pirls->model->n_rho;
  if (m == 0 || pirls->model->constant_weights) return FG_OK;

  fg_arena arena = {0};
  double *grams = fg_doubles(&arena, q * q * m);
  double *terms = fg_doubles(&arena, (size_t)m * m);
  fg_status status = fg_arena_status(&arena);
  fg_system_raw_inverse(pirls->expansion.system, pirls->raw_matrix);
  if (status == FG_OK) status = row_terms(pirls, stride, grams, terms);
  if (status == FG_OK && stride > 1 && !is_slight(c, terms)) {
    status = row_terms(pirls, 1, grams, terms);
  }
  for (int j = 0; status == FG_OK && j < m; j++) {
    for (int k = 0; k < m; k++) {
      c->hessian[j + k * c->size] += (terms[j + k * m] + terms[k + j * m]) / 2;
    }
  }
  fg_arena_free(&arena);
  return status;
}

fg_status fg_pirls_fisher(fg_pirls *pirls) {
  return pirls->model->canonical ? FG_OK : expand(pirls, FG_FISHER, pirls->criterion.beta);
}
