/* Turns sparse QR factors into the panels and levels of inst/kernels/sparse.h. The plan comes
   first and gives the sizes, so that the caller can own the arrays. */
#ifndef FG_SPARSE_ANALYSE_H
#define FG_SPARSE_ANALYSE_H

#include "core/arena.h"
#include "sparse.h"

/* Compressed columns. */
typedef struct {
  const int *start, *index;
  const double *values;
} fg_compressed;

/* The nonzeros that the reflectors of an m by n matrix would have, with its columns as they are. */
fg_status fg_count_reflectors(fg_compressed a, int m, int n, fg_arena *arena, int64_t *count);

/* Of a matrix of full rank. All indices count from 0 and have been checked. */
typedef struct {
  int m, n;
  fg_compressed v;    /* m by n: reflector j is I - beta[j] v_j v_j' */
  const double *beta; /* none negative */
  const int *p;       /* row i of v is row p[i] of the matrix */
  fg_compressed rt;   /* the transpose of the triangle, each column starting at its diagonal */
} fg_sparse_factors;

typedef struct {
  int count, n_levels;
  int *level_start;
  int *order; /* the tasks, by level */
} fg_task_order;

typedef struct {
  fg_task_order panels, rows;
  int *first_reflector; /* of each panel, and then n */
  int *height;          /* of each panel */
  int *slot;            /* the entry of y for each row of v */
  int64_t n_indices, n_values;
} fg_sparse_plan;

fg_status fg_plan_sparse(const fg_sparse_factors *factors, fg_arena *arena, fg_sparse_plan *plan);

/* The arrays of an fg_schedule, to be filled. */
typedef struct {
  int *level_start, *start, *index;
  void *values;
} fg_schedule_arrays;

typedef struct {
  int single;
  int *slot, *width, *first_value;
  fg_schedule_arrays panels, rows;
} fg_sparse_arrays;

fg_status fg_pack_sparse(const fg_sparse_factors *factors, const fg_sparse_plan *plan,
                         const fg_sparse_arrays *out, fg_context *context, fg_arena *arena);

#endif
