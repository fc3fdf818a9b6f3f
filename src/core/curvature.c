/* With A and u held fixed, let F = tr(A G) + u'score. Each outer parameter moves beta and theta
   along a line, and the terms are made of the rates at which G and the gradient of F change on it.
   One pass gives those rates for all the smoothing parameters. For theta and for joint models,
   which would need more derivatives of every family, they come from central differences. */
#include "curvature.h"

#include <string.h>

#include "dense.h"

static const double NUDGE = 1e-3;
static const double BATCH_ENTRIES = 1 << 19;

typedef struct {
  fg_pirls *pirls;
  int64_t stride;
  double inflation;    /* from the subsample to all the rows */
  double *grams;       /* the rates of G, raw */
  double *rates;       /* those of F's gradient in beta, raw */
  double *theta_rates; /* and in theta: n_theta by n_outer */
  double *raw_u, *spare_gram, *theta;
  double *terms;
  double *traces;   /* of A times each parameter's rate of G + S */
  int64_t *strides; /* of the rows from which each outer parameter takes its rates */
} workspace;

static void take_levels(void *owner, int first, int count) {
  const workspace *w = owner;
  fg_system *system = w->pirls->expansion.system;
  const fg_criterion *c = &w->pirls->criterion;
  system->table->take_levels(system, c->model->n_outer, c->parts, w->grams, first, count);
}

/* For `count` smoothing parameters from `first`. */
static fg_status rates_by_formula(workspace *w, size_t first, int count) {
  fg_pirls *pirls = w->pirls;
  const fg_criterion *c = &pirls->criterion;
  const fg_design *design = pirls->model->design;
  const size_t p = pirls->model->p;
  memcpy(pirls->vectors, c->beta, sizeof(double) * p);
  memcpy(pirls->vectors + p, c->u, sizeof(double) * p);
  /* Both results are linear in J, so inflating it inflates them. */
  for (size_t i = 0; i < p * count; i++)
    pirls->vectors[2 * p + i] = w->inflation * c->jacobian[first * p + i];
  /* The traces need each level's rates for every parameter at once. */
  const fg_level_sink sink = {take_levels, w};
  fg_pass pass = {.mode = FG_CURVATURE,
                  .sink = count == pirls->model->n_outer ? &sink : NULL,
                  .stride = w->stride,
                  .form = pirls->raw_matrix,
                  .grams = w->grams + first * fg_matrix_size(design)};
  FG_TRY(fg_pirls_run(pirls, &pass, count + 2, pirls->vectors));
  memcpy(w->rates + first * design->columns, pirls->raw_score,
         sizeof(double) * design->columns * count);
  return FG_OK;
}

/* Adds one side of the difference for outer parameter j. */
static fg_status add_difference(const workspace *w, size_t j, double nudge) {
  fg_pirls *pirls = w->pirls;
  const fg_model *model = pirls->model;
  const fg_criterion *c = &pirls->criterion;
  const size_t p = model->p;
  const size_t q = model->design->columns;
  const size_t t = fg_n_theta(model);
  const size_t size = fg_matrix_size(model->design);
  const double weight = w->inflation / (2 * nudge);
  double *rates = w->rates + j * q;
  double *theta_rates = w->theta_rates + j * t;
  for (size_t i = 0; i < p; i++) pirls->vectors[i] = c->beta[i] + nudge * c->jacobian[i + j * p];
  for (size_t k = 0; k < t; k++)
    w->theta[k] = c->outer[model->n_rho + k] + (model->n_rho + k == j) * nudge;
  const double *theta = t > 0 ? w->theta : NULL;

  fg_pass newton = {.mode = FG_NEWTON, .stride = w->stride, .theta = theta, .grams = w->spare_gram};
  FG_TRY(fg_pirls_run(pirls, &newton, 1, pirls->vectors));
  for (size_t i = 0; i < size; i++) w->grams[i + j * size] += weight * w->spare_gram[i];
  fg_matrix_add_product(model->design, -weight, w->spare_gram, w->raw_u, rates);
  fg_gemv("T", (int)q, (int)t, weight, pirls->raw_score + q, w->raw_u, 1, theta_rates);

  fg_pass adjoint = {
      .mode = FG_ADJOINT, .stride = w->stride, .theta = theta, .form = pirls->raw_matrix};
  FG_TRY(fg_pirls_run(pirls, &adjoint, 1, pirls->vectors));
  for (size_t i = 0; i < q; i++) rates[i] += weight * pirls->raw_score[i];
  for (size_t k = 0; k < t; k++) theta_rates[k] += weight * adjoint.sums[k];
  return FG_OK;
}

/* Finds the rates of every parameter that has this stride. */
static fg_status find_rates(workspace *w, int64_t stride) {
  const fg_model *model = w->pirls->model;
  const int64_t n = w->pirls->engine->data.n;
  const size_t q = model->design->columns;
  const size_t t = fg_n_theta(model);
  const size_t size = fg_matrix_size(model->design);
  const int by_formula = fg_is_joint(model) ? 0 : model->n_rho;
  w->stride = stride;
  w->inflation = (double)n / (double)fg_sample_size(n, stride);
  /* A pass revisits all its matrices for every tile of rows, so together they should fit a cache.
   */
  const double rows = fg_matrix_rows(model->design);
  const int most = (int)fmax(4, fmin(by_formula, BATCH_ENTRIES / (rows * rows)));
  for (int first = 0, end = 0; first < by_formula; first = end) {
    while (end < by_formula && end < first + most && w->strides[end] == stride) end++;
    if (end > first) FG_TRY(rates_by_formula(w, first, end - first));
    if (end == first) end++;
  }
  for (size_t j = by_formula; j < (size_t)model->n_outer; j++) {
    if (w->strides[j] != stride) continue;
    memset(w->grams + j * size, 0, sizeof(double) * size);
    memset(w->rates + j * q, 0, sizeof(double) * q);
    memset(w->theta_rates + j * t, 0, sizeof(double) * t);
    FG_TRY(add_difference(w, j, NUDGE));
    FG_TRY(add_difference(w, j, -NUDGE));
  }
  return FG_OK;
}

/* Fills the upper triangle of w->terms, which needs no rate in theta from the formula. */
static fg_status row_terms(workspace *w, int64_t stride) {
  fg_pirls *pirls = w->pirls;
  const fg_model *model = pirls->model;
  const fg_criterion *c = &pirls->criterion;
  const size_t p = model->p;
  const size_t m = model->n_outer;
  const size_t t = fg_n_theta(model);
  /* The traces spoil the matrices, so even a subsample's are found anew. */
  if (stride > 1) FG_TRY(find_rates(w, stride));
  FG_TRY(find_rates(w, 1));

  fg_system_traces(pirls->expansion.system, (int)m, c->parts, w->grams, w->traces, w->terms);
  fg_from_raw(model, (int)m, w->rates, pirls->vectors);
  for (size_t k = 0; k < m; k++) {
    for (size_t j = 0; j <= k; j++) {
      const double in_theta = j + t >= m ? w->theta_rates[j + t - m + k * t] : 0;
      w->terms[j + k * m] = (c->trace_pairs[j + k * m] - w->terms[j + k * m] + in_theta +
                             fg_dot(p, c->jacobian + j * p, pirls->vectors + k * p)) /
                            2;
    }
  }
  return FG_OK;
}

/* The adjoint has the rate of log|H| from all the rows. A subsample that gets it wrong lacks rows
   of high leverage, which count for as much in the second derivative. */
static double missed_rate(const workspace *w, size_t j) {
  const fg_criterion *c = &w->pirls->criterion;
  const double *adjoint = w->pirls->expansion.adjoint;
  const size_t p = c->model->p;
  const size_t n_rho = c->model->n_rho;
  const double rate =
      fg_dot(p, adjoint, c->jacobian + j * p) + (j < n_rho ? 0 : adjoint[p + j - n_rho]);
  return fabs(w->traces[j] - c->traces[j] - rate);
}

/* Gives all the rows to each parameter whose term may not be slight. Returns whether there is one.
 */
static int widen_strides(const workspace *w) {
  const fg_criterion *c = &w->pirls->criterion;
  const int m = c->model->n_outer;
  int any = 0;
  for (int j = 0; j < m; j++) {
    const double curvature = fabs(c->hessian[j + j * c->size]);
    if (fmax(fabs(w->terms[j + j * m]), missed_rate(w, j) / 2) <= 0.02 * curvature + 1e-5) continue;
    w->strides[j] = 1;
    any = 1;
  }
  return any;
}

static fg_status add_in(fg_arena *arena, fg_pirls *pirls, int64_t stride) {
  fg_criterion *c = &pirls->criterion;
  const size_t q = pirls->model->design->columns;
  const size_t m = pirls->model->n_outer;
  const size_t size = fg_matrix_size(pirls->model->design);
  workspace w = {.pirls = pirls,
                 .grams = fg_take_dirty(arena, size * m, sizeof(double)),
                 .rates = fg_doubles(arena, q * m),
                 .theta_rates = fg_doubles(arena, m * m),
                 .raw_u = fg_doubles(arena, q),
                 .spare_gram = fg_take_dirty(arena, size, sizeof(double)),
                 .theta = fg_doubles(arena, m),
                 .terms = fg_doubles(arena, m * m),
                 .traces = fg_doubles(arena, m),
                 .strides = fg_take(arena, m, sizeof(int64_t))};
  FG_TRY(fg_arena_status(arena));
  fg_to_raw(pirls->model, 1, c->u, w.raw_u);
  fg_system_raw_form(pirls->expansion.system, pirls->raw_matrix);
  /* Each parameter costs a Gram matrix, so many of them share a thinner subsample. */
  if (stride > 1) stride *= (int64_t)fmin(4, ceil((double)m / 8));
  for (size_t j = 0; j < m; j++) w.strides[j] = stride;
  FG_TRY(row_terms(&w, stride));
  if (stride > 1 && widen_strides(&w)) FG_TRY(row_terms(&w, stride));
  /* At the edge of a link's range they do not exist. */
  if (!isfinite(fg_dot(m * m, w.terms, w.terms))) return FG_OK;
  for (size_t k = 0; k < m; k++) {
    for (size_t j = 0; j <= k; j++) {
      c->hessian[j + k * c->size] += w.terms[j + k * m];
      c->hessian[k + j * c->size] = c->hessian[j + k * c->size];
    }
  }
  return FG_OK;
}

fg_status fg_add_row_curvature(fg_pirls *pirls, int64_t stride) {
  const fg_model *model = pirls->model;
  if (model->n_outer == 0 || model->constant_weights || model->method == FG_GCV ||
      !fg_has_adjoint(pirls))
    return FG_OK;
  fg_arena arena = {0};
  const fg_status status = add_in(&arena, pirls, stride);
  fg_arena_free(&arena);
  return status;
}
