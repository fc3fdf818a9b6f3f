#include "nodes.h"

#include "modules.h"
#include "resident.h"
#include "scratch.h"
#include "solver.h"

/* The nodes' lower Cholesky factors, and room to address one right-hand side for each. */
typedef struct {
  fg_scratch *scratch;
  const fg_cuda_options *options;
  int p, count;
  double **factors, **sides;
  double *log_dets;
} batch;

/* One thread for each of `threads` items. */
static fg_status launch(const batch *b, const char *name, int64_t threads, void **arguments) {
  void *kernel = NULL;
  FG_TRY(fg_load_kernel(b->options, b->scratch->context, "nodes.cu", "", name, &kernel));
  return fg_gpu_launch(b->scratch->context, kernel, fg_row_grid(threads), arguments);
}

static fg_status point_at(batch *b, double *first, int64_t step, double **pointers) {
  return launch(b, "fg_point_at_nodes", b->count, (void *[]){&b->count, &first, &step, &pointers});
}

static fg_status factorise(batch *b, const fg_nodes *nodes) {
  fg_scratch *scratch = b->scratch;
  fg_context *context = scratch->context;
  const size_t p = b->p;
  const size_t count = b->count;
  int shared = nodes->n_matrices == 1;
  double *matrices =
      fg_scratch_copy(scratch, nodes->matrices, p * p * nodes->n_matrices, sizeof(double));
  double *diagonals = fg_scratch_copy(scratch, nodes->diagonals, p * count, sizeof(double));
  double *values = fg_scratch_take(scratch, p * p * count, sizeof(double));
  int *info = fg_scratch_take(scratch, count, sizeof(int));
  b->factors = fg_scratch_take(scratch, count, sizeof(double *));
  b->sides = fg_scratch_take(scratch, count, sizeof(double *));
  b->log_dets = fg_scratch_take(scratch, count, sizeof(double));
  FG_TRY(scratch->status);

  FG_TRY(fg_solver_start(b->options->home, context));
  FG_TRY(launch(b, "fg_assemble_nodes", (int64_t)(p * p * count),
                (void *[]){&b->p, &b->count, &shared, &matrices, &diagonals, &values}));
  FG_TRY(point_at(b, values, (int64_t)(p * p), b->factors));
  FG_SOLVER(dpotrf_batched(fg_solver, FG_LOWER, b->p, b->factors, b->p, info, b->count),
            "factorising");
  return launch(b, "fg_node_log_dets", b->count,
                (void *[]){&b->p, &b->count, &values, &info, &b->log_dets});
}

static fg_status divide(const batch *b, int transpose, int columns, int ld) {
  return fg_gpu_divide(b->scratch->context, transpose, b->p, columns, b->factors, b->sides, ld,
                       b->count);
}

static fg_status solve(batch *b, const fg_nodes *nodes, double *vectors, double *log_dets) {
  fg_scratch *scratch = b->scratch;
  const size_t entries = (size_t)b->p * b->count;
  double *own = fg_scratch_copy(scratch, vectors, entries, sizeof(double));
  FG_TRY(factorise(b, nodes));
  FG_TRY(point_at(b, own, b->p, b->sides));
  FG_TRY(divide(b, 0, 1, b->p));
  FG_TRY(divide(b, 1, 1, b->p));
  FG_TRY(fg_gpu_download(scratch->context, log_dets, b->log_dets, sizeof(double) * b->count, 1));
  return fg_gpu_download(scratch->context, vectors, own, sizeof(double) * entries, 1);
}

/* With the blocks sqrt(w) L^-1 stacked, the sum of the weighted inverses is one cross-product. */
static fg_status sum_inverses(batch *b, const fg_nodes *nodes, const double *weights,
                              fg_arena *arena, double *sum) {
  fg_context *context = b->scratch->context;
  const int height = b->p * b->count;
  double *stack = fg_scratch_take(b->scratch, (size_t)height * b->p, sizeof(double));
  double *log_dets = fg_doubles(arena, b->count);
  FG_TRY(fg_arena_status(arena));
  FG_TRY(factorise(b, nodes));
  FG_TRY(launch(b, "fg_stack_identities", (int64_t)height * b->p,
                (void *[]){&b->p, &b->count, &weights, &stack}));
  FG_TRY(point_at(b, stack, b->p, b->sides));
  FG_TRY(divide(b, 0, b->p, height));
  FG_TRY(fg_gpu_gemm(context, 1, b->p, b->p, height, stack, height, stack, height, 0, sum, b->p));
  FG_TRY(fg_gpu_download(context, log_dets, b->log_dets, sizeof(double) * b->count, 1));
  for (int m = 0; m < b->count; m++) {
    if (isnan(log_dets[m])) return fg_singular_node(context);
  }
  return FG_OK;
}

static fg_status sum_matrices(const batch *b, const fg_nodes *nodes, const double *weights,
                              double *sum) {
  const int entries = b->p * b->p;
  const double *matrices =
      fg_scratch_copy(b->scratch, nodes->matrices, (size_t)entries * b->count, sizeof(double));
  FG_TRY(b->scratch->status);
  return fg_gpu_gemm(b->scratch->context, 0, entries, 1, b->count, matrices, entries, weights,
                     b->count, 0, sum, entries);
}

static fg_status mix(batch *b, const fg_mixture *mixture, fg_arena *arena, double *total) {
  fg_scratch *scratch = b->scratch;
  const fg_nodes *nodes = &mixture->nodes;
  const size_t p = b->p;
  const double *weights = fg_scratch_copy(scratch, mixture->weights, b->count, sizeof(double));
  const double *spread = fg_scratch_copy(scratch, mixture->spread, p * b->count, sizeof(double));
  double *sum = fg_scratch_take(scratch, p * p, sizeof(double));
  FG_TRY(scratch->status);
  FG_TRY(nodes->diagonals ? sum_inverses(b, nodes, weights, arena, sum)
                          : sum_matrices(b, nodes, weights, sum));
  FG_TRY(fg_gpu_gemm(scratch->context, 1, b->p, b->p, b->count, spread, b->count, spread, b->count,
                     1, sum, b->p));
  return fg_gpu_download(scratch->context, total, sum, sizeof(double) * p * p, scratch->threads);
}

fg_status fg_cuda_solve_nodes(const fg_nodes *nodes, const fg_cuda_options *options, int threads,
                              fg_context *context, double *vectors, double *log_dets) {
  fg_scratch scratch;
  FG_TRY(fg_scratch_begin(&scratch, options->home, threads, context));
  batch b = {.scratch = &scratch, .options = options, .p = nodes->p, .count = nodes->count};
  return fg_scratch_end(&scratch, solve(&b, nodes, vectors, log_dets));
}

fg_status fg_cuda_mix_nodes(const fg_mixture *mixture, const fg_cuda_options *options, int threads,
                            fg_context *context, fg_arena *arena, double *total) {
  const fg_nodes *nodes = &mixture->nodes;
  fg_scratch scratch;
  FG_TRY(fg_scratch_begin(&scratch, options->home, threads, context));
  batch b = {.scratch = &scratch, .options = options, .p = nodes->p, .count = nodes->count};
  return fg_scratch_end(&scratch, mix(&b, mixture, arena, total));
}
