#include "nodes.h"

#include <math.h>
#include <string.h>

#include "dense.h"

static const double *matrix_of(const fg_nodes *nodes, size_t m) {
  return nodes->matrices + (nodes->n_matrices > 1 ? m : 0) * nodes->p * nodes->p;
}

static int factor_node(const fg_nodes *nodes, size_t m, double *factor) {
  const size_t p = nodes->p;
  memcpy(factor, matrix_of(nodes, m), sizeof(double) * p * p);
  for (size_t i = 0; i < p; i++) factor[i * (p + 1)] += nodes->diagonals[i + m * p];
  return fg_cholesky(nodes->p, factor);
}

fg_status fg_solve_nodes(const fg_nodes *nodes, fg_context *context, fg_arena *arena,
                         double *vectors, double *log_dets) {
  const size_t p = nodes->p;
  double *factor = fg_doubles(arena, p * p);
  FG_TRY(fg_arena_status(arena));
  for (size_t m = 0; m < (size_t)nodes->count; m++) {
    FG_TRY(fg_poll(context));
    log_dets[m] = NAN;
    if (!factor_node(nodes, m, factor)) continue;
    fg_cholesky_solve(nodes->p, factor, 1, vectors + m * p);
    log_dets[m] = 0;
    for (size_t i = 0; i < p; i++) log_dets[m] += 2 * log(factor[i * (p + 1)]);
  }
  return FG_OK;
}

fg_status fg_mix_nodes(const fg_mixture *mixture, fg_context *context, fg_arena *arena,
                       double *total) {
  const fg_nodes *nodes = &mixture->nodes;
  const size_t entries = (size_t)nodes->p * nodes->p;
  double *factor = fg_doubles(arena, nodes->diagonals ? entries : 0);
  double *inverse = fg_doubles(arena, nodes->diagonals ? entries : 0);
  FG_TRY(fg_arena_status(arena));
  fg_gemm("TN", nodes->p, nodes->p, nodes->count, 1, mixture->spread, nodes->count, mixture->spread,
          nodes->count, 0, total, nodes->p);
  for (size_t m = 0; m < (size_t)nodes->count; m++) {
    FG_TRY(fg_poll(context));
    const double *covariance = matrix_of(nodes, m);
    if (nodes->diagonals) {
      if (!factor_node(nodes, m, factor)) return fg_singular_node(context);
      fg_cholesky_invert(nodes->p, factor, inverse);
      covariance = inverse;
    }
    const double weight = mixture->weights[m];
    for (size_t i = 0; i < entries; i++) total[i] += weight * covariance[i];
  }
  return FG_OK;
}
