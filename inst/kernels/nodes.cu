/* The steps around the batched factorisations of src/cuda/nodes.c: `count` matrices of p by p. */
#include "block.h"

extern "C" __global__ void fg_point_at_nodes(int count, double *first, int64_t step,
                                             double **pointers) {
  const int64_t m = thread_number();
  if (m < count) pointers[m] = first + m * step;
}

extern "C" __global__ void fg_assemble_nodes(int p, int count, int shared, const double *matrices,
                                             const double *diagonals, double *values) {
  const int64_t at = thread_number();
  const int64_t entries = (int64_t)p * p;
  if (at >= entries * count) return;
  const int64_t entry = at % entries;
  const double added = entry % (p + 1) == 0 ? diagonals[at / p] : 0;
  values[at] = matrices[shared ? entry : at] + added;
}

extern "C" __global__ void fg_node_log_dets(int p, int count, const double *factors,
                                            const int *info, double *log_dets) {
  const int64_t m = thread_number();
  if (m >= count) return;
  double sum = 0;
  for (int64_t i = 0; i < p; i++) sum += 2 * log(factors[m * p * p + i * (p + 1)]);
  log_dets[m] = info[m] == 0 ? sum : nan("");
}

/* `stack` has count * p rows, and its block m becomes the identity times sqrt(weights[m]). */
extern "C" __global__ void fg_stack_identities(int p, int count, const double *weights,
                                               double *stack) {
  const int64_t at = thread_number();
  const int64_t height = (int64_t)p * count;
  if (at >= height * p) return;
  const int64_t row = at % height;
  stack[at] = row % p == at / height ? sqrt(weights[row / p]) : 0;
}
