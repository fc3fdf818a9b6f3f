#include "search.h"

#include <string.h>

#include "dense.h"

static const double FLAT_GRADIENT = 1e-6;
static const double LONGEST_STEP = 5;
static const double BOX = 40;
/* How far from the expansion its quadratic in theta is trusted. */
static const double THETA_REACH = 1;
enum { MAX_STEPS = 200, MAX_HALVINGS = 20 };

void fg_search_init(fg_search *search, int n_outer, const double *centre, fg_arena *arena) {
  const size_t m = n_outer;
  *search = (fg_search){.centre = centre,
                        .direction = fg_doubles(arena, m),
                        .origin = fg_doubles(arena, m),
                        .trial = fg_doubles(arena, m),
                        .active = fg_take(arena, m, sizeof(int)),
                        .matrix = fg_doubles(arena, m * m),
                        .values = fg_doubles(arena, m)};
}

double fg_search_curvature(const fg_criterion *c, int j, int k) {
  const int m = c->model->n_outer;
  const double *h = c->hessian;
  const double direct = h[j + k * c->size];
  if (c->size == m) return direct;
  return direct - h[j + m * c->size] * h[k + m * c->size] / h[m + m * c->size];
}

/* V levels off like c exp(-rho_j) as a term becomes a straight line, so a small gradient does
   not make a minimum: with c < 0 the curvature is negative and there is a way back down. GCV
   levels off in the same way as a penalty vanishes. */
static int is_active(const fg_search *search, const fg_criterion *c, int j) {
  const double g = c->gradient[j];
  const double outward = (c->outer[j] - search->centre[j]) * (g < 0 ? 1 : -1);
  if (outward >= BOX) return 0;
  if (j >= c->model->n_rho &&
      c->theta_step[j - c->model->n_rho] * (g < 0 ? 1 : -1) > 0.999 * THETA_REACH)
    return 0;
  return fabs(g) > FLAT_GRADIENT ||
         (fabs(g) > 1e-10 && fg_search_curvature(c, j, j) < -fabs(g) / 2);
}

/* On the slope c exp(-rho_j), c > 0, Newton's step is 1 however far there is to go. */
static double hasten(const fg_criterion *c, int j, double step) {
  const double g = -c->gradient[j];
  const int on_slope =
      g > 0 && g < 0.02 && step > 0.5 && fabs(fg_search_curvature(c, j, j) - g) < 0.05 * g;
  return on_slope ? fmax(step, fmin(LONGEST_STEP, log(2 * g / FLAT_GRADIENT))) : step;
}

/* While a term keeps most of its freedom, V is close to a lambda - b log(lambda), down which
   Newton's steps are at most 1. With levels they are dear, so a term that is plainly too smooth
   leaps. */
static double leap(const fg_criterion *c, int j, double step) {
  const fg_model *model = c->model;
  if (fg_pull_extent(c, j) == (size_t)model->p || model->method == FG_GCV) return step;
  const double b = (c->penalty_traces[j] - c->traces[j]) / 2;
  const int plain = step < 0 && c->traces[j] < 2 * b && c->gradient[j] > 10 * b;
  return plain ? -fmin(LONGEST_STEP, log1p(c->gradient[j] / b)) : step;
}

fg_status fg_search_direction(fg_search *search, const fg_criterion *c, double *gain) {
  const int m = c->model->n_outer;
  int *active = search->active;
  int n = 0;
  for (int j = 0; j < m; j++) {
    search->direction[j] = 0;
    if (is_active(search, c, j)) active[n++] = j;
  }
  *gain = 0;
  if (n == 0) return FG_OK;

  for (int a = 0; a < n; a++) {
    for (int b = 0; b < n; b++)
      search->matrix[a + b * n] = fg_search_curvature(c, active[a], active[b]);
  }
  FG_TRY(fg_eigen(n, search->matrix, search->values));
  /* Taking each eigenvalue's size makes the step go downhill where V is not convex. */
  const double least = 1e-12 * fmax(1, fmax(-search->values[0], search->values[n - 1]));
  for (int b = 0; b < n; b++) {
    const double *vector = search->matrix + (size_t)b * n;
    double slope = 0;
    for (int a = 0; a < n; a++) slope += vector[a] * c->gradient[active[a]];
    const double length = slope / fmax(fabs(search->values[b]), least);
    for (int a = 0; a < n; a++) search->direction[active[a]] -= length * vector[a];
  }

  double longest = LONGEST_STEP;
  /* To shorten theta's part alone could turn the step uphill. */
  for (int j = 0; j < m; j++) {
    const double unit = j < c->model->n_rho ? 1 : LONGEST_STEP / THETA_REACH;
    longest = fmax(longest, unit * fabs(search->direction[j]));
  }
  for (int j = 0; j < m; j++) {
    search->direction[j] = leap(c, j, hasten(c, j, search->direction[j] * LONGEST_STEP / longest));
  }
  for (int j = c->model->n_rho; j < m; j++) {
    const double gone = c->theta_step[j - c->model->n_rho];
    search->direction[j] =
        fmax(-THETA_REACH - gone, fmin(THETA_REACH - gone, search->direction[j]));
  }
  *gain = -fg_dot(m, c->gradient, search->direction);
  return FG_OK;
}

/* Returns 0, with the criterion back where it was, if no part of the step lowers it. */
static int descend(fg_search *search, fg_criterion *c, double gain) {
  const int m = c->model->n_outer;
  const double before = c->value;
  const double noise = 1e-11 + 1e-14 * fabs(before);
  memcpy(search->origin, c->outer, sizeof(double) * m);
  double length = 1;
  for (int i = 0; i < MAX_HALVINGS && (i == 0 || length * gain > noise); i++) {
    for (int j = 0; j < m; j++)
      search->trial[j] = search->origin[j] + length * search->direction[j];
    if (fg_criterion_value(c, search->trial) && c->value < before - 0.1 * length * gain + noise) {
      return 1;
    }
    length /= 2;
  }
  fg_criterion_value(c, search->origin);
  return 0;
}

double fg_excess_trace(const fg_criterion *c) {
  double excess = 0;
  for (int j = 0; c->model->method != FG_GCV && j < c->model->n_rho; j++) {
    excess += fmax(c->traces[j] - c->penalty_traces[j], 0);
  }
  return excess;
}

/* A row that keeps its score but has lost its weight lets the frozen deviance fall without bound.
   The true one cannot fall by much more than it is. */
static int is_absurd(const fg_criterion *c) {
  const fg_expansion *at = c->expansion;
  return !c->model->constant_weights &&
         c->deviance < at->deviance - fabs(at->deviance) - c->model->n_used * exp(at->log_scale);
}

fg_status fg_search_minimise(fg_search *search, fg_criterion *c, fg_context *context) {
  /* With levels a step costs a good part of a pass, and a long move needs more passes anyway. */
  const int hasty = c->model->design->n_levels > 0 && !c->model->constant_weights;
  const double start = c->value;
  const int m = c->model->n_outer;
  fg_criterion_derivatives(c);
  const double allowed = fg_excess_trace(c) + 0.5;
  for (int i = 0; i < MAX_STEPS; i++) {
    double gain = 0;
    FG_TRY(fg_poll(context));
    FG_TRY(fg_search_direction(search, c, &gain));
    if (!(gain > 0) || !descend(search, c, gain)) break;
    /* The next step would be as the square of this one, which is less than a round leaves undone.
     */
    if (hasty && fg_dot(m, search->direction, search->direction) < 4e-4) break;
    fg_criterion_derivatives(c);
    if (fg_excess_trace(c) <= allowed && !is_absurd(c)) {
      if (hasty && start - c->value > fmax(0.1, 500 * gain)) break;
      continue;
    }

    for (int k = 0; k < MAX_HALVINGS && (fg_excess_trace(c) > allowed || is_absurd(c)); k++) {
      for (int j = 0; j < m; j++) search->trial[j] = (c->outer[j] + search->origin[j]) / 2;
      if (fg_criterion_value(c, search->trial)) fg_criterion_derivatives(c);
    }
    break;
  }
  return FG_OK;
}
