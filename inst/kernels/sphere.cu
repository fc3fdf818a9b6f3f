/* Kernel matrices and farthest-point centres on the sphere. One thread has one row, and `points`
   is n by 3. */
#include "scalar.h"

#include "block.h"
#include "zonal.h"

/* `out` is n by k - constrained. Each thread sums its row and then revisits it, while the row is
   still in the cache. */
extern "C" __global__ void fg_sphere_matrix(int64_t n, const double *__restrict__ points, int k,
                                            const double *__restrict__ centres,
                                            fg_radial_function kernel, int constrained,
                                            double *__restrict__ out) {
  const int64_t i = thread_number();
  if (i >= n) return;
  const double point[3] = {points[i], points[i + n], points[i + 2 * n]};
  const double first = fg_zonal_value(kernel, fg_squared_chord(point, centres, k));
  double sum = first;
  if (!constrained) out[i] = first;
#pragma unroll 4
  for (int j = 1; j < k; j++) {
    const double value = fg_zonal_value(kernel, fg_squared_chord(point, centres + j, k));
    out[i + (j - constrained) * n] = value;
    sum += value;
  }
  if (!constrained) return;
  const double reflection = fg_reflection(first, sum, sqrt((double)k));
  for (int j = 0; j < k - 1; j++) out[i + j * n] -= reflection;
}

/* Every thread gets the first index in [from, to) whose value is at least `least`. */
FG_ROW int64_t first_at_least(const double *values, int64_t from, int64_t to, double least) {
  int64_t i = from + threadIdx.x;
  while (i < to && values[i] < least) i += blockDim.x;
  return (int64_t)-reduce_to_all(MAXIMUM, -(double)i);
}

/* Lowers each row's distance for the centre rows[next - 1], and leaves each block's greatest. */
extern "C" __global__ void fg_add_centre(int64_t n, const double *points, const int *rows, int next,
                                         double *distances, double *farthest) {
  const int64_t i = thread_number();
  const int64_t row = rows[next - 1] - 1;
  double distance = 0;
  if (i < n && row >= 0) {
    const double centre[3] = {points[row], points[row + n], points[row + 2 * n]};
    distance = fg_squared_chord(centre, points + i, n);
    if (next > 1) distance = fmin(distance, distances[i]);
    distances[i] = distance;
  }
  distance = reduce_to_first(MAXIMUM, distance);
  if (threadIdx.x == 0) farthest[blockIdx.x] = distance;
}

/* Chooses rows[next]. It runs as one thread block, so the host need not wait between centres. */
extern "C" __global__ void fg_next_centre(int64_t n, const double *distances,
                                          const double *farthest, int next, int *rows) {
  const int64_t blocks = (n + FG_BLOCK_THREADS - 1) / FG_BLOCK_THREADS;
  double most = 0;
  for (int64_t b = threadIdx.x; b < blocks; b += blockDim.x) most = fmax(most, farthest[b]);
  most = reduce_to_all(MAXIMUM, most);
  const double tied = most * (1 - FG_TIE);
  const int64_t top = first_at_least(farthest, 0, blocks, tied) * FG_BLOCK_THREADS;
  const int64_t end = top + FG_BLOCK_THREADS < n ? top + FG_BLOCK_THREADS : n;
  const int64_t row = first_at_least(distances, top, end, tied);
  if (threadIdx.x == 0) rows[next] = most > FG_COINCIDENT ? (int)row + 1 : 0;
}
