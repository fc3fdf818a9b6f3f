/* Jacobi-preconditioned conjugate gradients: everything but the operator's product. A team of
   threads runs these together, each with its own copy of the state. The including file defines
   FG_EACH(j, p), a loop over a thread's elements, and fg_team_sum(), which all threads receive. */
#ifndef FG_PCG_STEPS_H
#define FG_PCG_STEPS_H

#include "pcg.h"

/* Takes the preconditioned residual as the direction, forgetting the earlier ones. */
FG_SHARED void fg_pcg_restart(fg_pcg_state *state, const fg_pcg_vectors *v) {
  double r_dot_z = 0;
  FG_EACH(j, v->p) {
    v->direction[j] = v->r[j] * v->inverse[j];
    r_dot_z += v->r[j] * v->direction[j];
  }
  state->r_dot_z = fg_team_sum(r_dot_z);
  state->phase = FG_PCG_SEARCHING;
}

FG_SHARED void fg_pcg_start(fg_pcg_state *state, const fg_pcg_vectors *v) {
  double size = 0;
  double b_squared = 0;
  FG_EACH(j, v->p) size += fabs(v->diagonal[j]);
  size = fg_team_sum(size);
  /* A small floor turns the first direction towards a negative entry, and so exposes it. */
  const double least = size > 0 ? 1e-12 * size : 1;
  FG_EACH(j, v->p) {
    v->inverse[j] = 1 / (v->diagonal[j] > 0 ? v->diagonal[j] : least);
    v->x[j] = 0;
    v->r[j] = v->b[j];
    b_squared += v->b[j] * v->b[j];
  }
  state->b_squared = fg_team_sum(b_squared);
  state->outcome = FG_PCG_CONVERGED;
  state->iterations = 0;
  state->residual = 0;
  fg_pcg_restart(state, v);
  if (state->b_squared == 0) state->phase = FG_PCG_FINISHED;
}

/* Asks for A x as the next product. The outcome stands unless x turns out to be good enough. */
FG_SHARED void fg_pcg_stop(fg_pcg_state *state, const fg_pcg_vectors *v, fg_pcg_outcome outcome) {
  FG_EACH(j, v->p) v->direction[j] = v->x[j];
  state->outcome = outcome;
  state->phase = FG_PCG_CHECKING;
}

FG_SHARED void fg_pcg_search(fg_pcg_state *state, const fg_pcg_vectors *v) {
  double curvature = 0;
  FG_EACH(j, v->p) curvature += v->direction[j] * v->product[j];
  curvature = fg_team_sum(curvature);
  if (!isfinite(curvature) || curvature <= 0) {
    fg_pcg_stop(state, v, isfinite(curvature) ? FG_PCG_INDEFINITE : FG_PCG_OVERFLOW);
    return;
  }
  const double step = state->r_dot_z / curvature;
  double r_squared = 0;
  double r_dot_z = 0;
  FG_EACH(j, v->p) {
    v->x[j] += step * v->direction[j];
    v->r[j] -= step * v->product[j];
    r_squared += v->r[j] * v->r[j];
    r_dot_z += v->r[j] * v->r[j] * v->inverse[j];
  }
  r_squared = fg_team_sum(r_squared);
  r_dot_z = fg_team_sum(r_dot_z);
  state->iterations++;
  /* Far below rounding error the updated residual means nothing, and would go on to underflow. */
  if (sqrt(r_squared / state->b_squared) <= fmax(state->tolerance, 1e-20) ||
      state->iterations >= state->max_iterations) {
    fg_pcg_stop(state, v, FG_PCG_LIMIT);
    return;
  }
  const double keep = r_dot_z / state->r_dot_z;
  FG_EACH(j, v->p) v->direction[j] = v->r[j] * v->inverse[j] + keep * v->direction[j];
  state->r_dot_z = r_dot_z;
}

/* The updated residual drifts from the true one, so only the true one can declare convergence. */
FG_SHARED void fg_pcg_check(fg_pcg_state *state, const fg_pcg_vectors *v) {
  double r_squared = 0;
  FG_EACH(j, v->p) {
    v->r[j] = v->b[j] - v->product[j];
    r_squared += v->r[j] * v->r[j];
  }
  state->residual = sqrt(fg_team_sum(r_squared) / state->b_squared);
  state->phase = FG_PCG_FINISHED;
  if (!isfinite(state->residual)) state->outcome = FG_PCG_OVERFLOW;
  if (state->outcome != FG_PCG_LIMIT) return;
  if (state->residual <= state->tolerance) {
    state->outcome = FG_PCG_CONVERGED;
  } else if (state->iterations < state->max_iterations) {
    fg_pcg_restart(state, v);
  }
}

/* Uses the product of the last direction, and sets the next. */
FG_SHARED void fg_pcg_step(fg_pcg_state *state, const fg_pcg_vectors *v) {
  if (state->phase == FG_PCG_SEARCHING) {
    fg_pcg_search(state, v);
  } else if (state->phase == FG_PCG_CHECKING) {
    fg_pcg_check(state, v);
  }
}

#endif
