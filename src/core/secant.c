#include "secant.h"

#include <string.h>

#include "dense.h"

/* Curvature learned far back can be so high as to stall the steps that would correct it. */
static const double MEMORY = 0.9;

fg_secant fg_secant_new(int n_outer, fg_arena *arena) {
  const size_t m = n_outer;
  return (fg_secant){.last_outer = fg_doubles(arena, m),
                     .last_gradient = fg_doubles(arena, m),
                     .learned = fg_doubles(arena, m * m),
                     .expected = fg_doubles(arena, m),
                     .last_end = fg_doubles(arena, m),
                     .last_move = fg_doubles(arena, m)};
}

/* Turns the last point into the step from it, its gradient into the change over that step, and
   sets the change that the Hessian expects. */
static void take_differences(fg_secant *secant, const fg_criterion *c) {
  const int m = c->model->n_outer;
  for (int j = 0; j < m; j++) {
    secant->last_outer[j] = c->outer[j] - secant->last_outer[j];
    secant->last_gradient[j] = c->gradient[j] - secant->last_gradient[j];
  }
  for (size_t j = 0; j < (size_t)m; j++)
    secant->expected[j] = fg_dot(m, c->hessian + j * c->size, secant->last_outer);
}

static void add_square(const fg_criterion *c, const double *v, double weight, double *to, int ld) {
  const int m = c->model->n_outer;
  fg_gemm("NT", m, m, 1, weight, v, m, v, m, 1, to, ld);
}

static void remember(fg_secant *secant, const fg_criterion *c) {
  memcpy(secant->last_outer, c->outer, sizeof(double) * c->model->n_outer);
  memcpy(secant->last_gradient, c->gradient, sizeof(double) * c->model->n_outer);
  secant->has_last = 1;
}

/* The BFGS update, of which only the difference from the criterion's own Hessian is kept. */
void fg_secant_correct(fg_secant *secant, fg_criterion *c) {
  const int m = c->model->n_outer;
  if (secant->has_last) {
    take_differences(secant, c);
    for (int j = 0; j < m * m; j++) secant->learned[j] *= MEMORY;
    fg_gemv("N", m, m, 1, secant->learned, secant->last_outer, 1, secant->expected);
    const double found = fg_dot(m, secant->last_gradient, secant->last_outer);
    const double expected = fg_dot(m, secant->expected, secant->last_outer);
    if (found > 0) add_square(c, secant->last_gradient, 1 / found, secant->learned, m);
    if (found > 0 && expected > 0)
      add_square(c, secant->expected, -1 / expected, secant->learned, m);
  } else {
    memset(secant->learned, 0, sizeof(double) * m * m);
  }
  for (int k = 0; k < m; k++) {
    for (int j = 0; j < m; j++) c->hessian[j + k * c->size] += secant->learned[j + k * m];
  }
  remember(secant, c);
}

int fg_secant_extrapolate(fg_secant *secant, const fg_criterion *c, const double *origin,
                          double *ahead) {
  const int m = c->model->n_outer;
  double along = 0;
  double length = 0;
  for (int j = 0; j < m; j++) {
    const double weight = c->hessian[j + j * c->size] * c->hessian[j + j * c->size];
    const double move = c->outer[j] - origin[j];
    along += weight * move * (secant->last_move[j] - move);
    length += weight * (secant->last_move[j] - move) * (secant->last_move[j] - move);
    secant->last_move[j] = move;
  }
  const double share = along / length;
  const int usable = secant->searched && share > -0.4 && share < 1.5;
  for (int j = 0; j < m; j++) {
    const double change = fmax(-0.5, fmin(0.5, share * (c->outer[j] - secant->last_end[j])));
    ahead[j] = c->outer[j] + change;
    secant->last_end[j] = c->outer[j];
  }
  secant->searched = 1;
  return usable;
}
