/* Dense algebra on many matrices at once: one for each node of a cubature rule. */
#ifndef FG_NODES_H
#define FG_NODES_H

#include "arena.h"

/* Node m has the symmetric H_m, which is its matrix plus its diagonal. */
typedef struct {
  int p, count;
  int n_matrices;          /* `count`, or 1 if the nodes share it */
  const double *matrices;  /* p by p by n_matrices */
  const double *diagonals; /* p by count */
} fg_nodes;

/* The sum of weights[m] C_m, plus the cross-product of `spread`. C_m is the inverse of H_m, or
   without diagonals it is matrix m itself. */
typedef struct {
  fg_nodes nodes;
  const double *weights; /* none negative */
  const double *spread;  /* count by p */
} fg_mixture;

/* Replaces column m of `vectors` by the inverse of H_m times it. Where H_m is not positive
   definite, its log determinant is NaN and its column means nothing. */
fg_status fg_solve_nodes(const fg_nodes *nodes, fg_context *context, fg_arena *arena,
                         double *vectors, double *log_dets);

/* `total` is p by p. */
fg_status fg_mix_nodes(const fg_mixture *mixture, fg_context *context, fg_arena *arena,
                       double *total);

static inline fg_status fg_singular_node(fg_context *context) {
  return fg_fail(context, FG_NUMERICAL, "The information matrix at a node is singular.");
}

#endif
