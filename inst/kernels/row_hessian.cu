/* A row Hessian's product in three launches, and the conjugate gradient step in a fourth. Sums use
   fixed trees, so they repeat bit for bit. The host queues iterations without looking, so during
   a solve each kernel takes the state, and does nothing once that is finished. */
#include "block.h"
#include "row_hessian.h"

FG_SHARED double fg_team_sum(double value) { return reduce_to_all(SUM, value); }

#define FG_EACH(j, p) for (int64_t j = threadIdx.x; j < (p); j += FG_BLOCK_THREADS)
#include "pcg_steps.h"

FG_SHARED bool finished(const fg_pcg_state *state) {
  return state && state->phase == FG_PCG_FINISHED;
}

/* Field f of row i is at [f * FG_PANEL]. */
FG_SHARED const double *fields_of(const fg_row_hessian &h, int64_t i) {
  return h.panels + i / FG_PANEL * fg_panel_size(&h) + i % FG_PANEL;
}

FG_SHARED double dot_fields(const double *fields, const double *v, int count) {
  double sum = 0;
#pragma unroll 8
  for (int64_t j = 0; j < count; j++) sum += fields[j * FG_PANEL] * v[j];
  return sum;
}

/* For each row, the first m coordinates of u = P_i v and of t = H_i u. Both are [k][row]. */
extern "C" __global__ void fg_hessian_rows(fg_row_hessian h, const fg_pcg_state *state,
                                           const double *v, double *u, double *t) {
  const int64_t i = thread_number();
  if (i >= h.n || finished(state)) return;
  const double *row = fields_of(h, i);
  for (int k = 0; k < h.m; k++) {
    const int64_t first = h.starts[k];
    u[i + k * h.n] = dot_fields(row + first * FG_PANEL, v + first, h.starts[k + 1] - h.starts[k]);
  }
  for (int k = 0; k < h.m; k++) {
    double sum = dot_fields(row + fg_block_field(&h, k, h.m) * FG_PANEL, v + fg_design_columns(&h),
                            h.r - h.m);
    for (int l = 0; l < h.m; l++)
      sum += row[fg_block_field(&h, min(k, l), max(k, l)) * FG_PANEL] * u[i + l * h.n];
    t[i + k * h.n] = sum;
  }
}

/* This thread's share of the sum of a field times `weights`. */
FG_SHARED double dot_rows(const fg_row_hessian &h, int64_t field, const double *weights) {
  double sum = 0;
#pragma unroll 4
  for (int64_t i = blockIdx.y * FG_BLOCK_THREADS + threadIdx.x; i < h.n;
       i += gridDim.y * FG_BLOCK_THREADS) {
    sum += fields_of(h, i)[field * FG_PANEL] * weights[i];
  }
  return sum;
}

/* partial[j][part] is part blockIdx.y of the rows' sum for coefficient j = blockIdx.x. */
extern "C" __global__ void fg_hessian_columns(fg_row_hessian h, const fg_pcg_state *state,
                                              const double *u, const double *t, double *partial) {
  if (finished(state)) return;
  const int j = blockIdx.x;
  const int own = j - fg_design_columns(&h);
  double sum = 0;
  for (int k = 0; k < h.m; k++) {
    if (own >= 0) {
      sum += dot_rows(h, fg_block_field(&h, k, h.m + own), u + k * h.n);
    } else if (j >= h.starts[k] && j < h.starts[k + 1]) {
      sum = dot_rows(h, j, t + k * h.n);
    }
  }
  sum = reduce_to_first(SUM, sum);
  if (threadIdx.x == 0) partial[(int64_t)j * gridDim.y + blockIdx.y] = sum;
}

/* A warp adds up one coefficient's parts, with its rows of the corner and of the penalty. */
extern "C" __global__ void fg_hessian_finish(fg_row_hessian h, const fg_pcg_state *state,
                                             fg_added_penalty penalty, int parts,
                                             const double *partial, const double *v, double *out) {
  const int64_t j = (int64_t)blockIdx.x * WARPS + threadIdx.x / WARP;
  if (j >= h.p || finished(state)) return;
  const int lane = threadIdx.x % WARP;
  const int d = fg_design_columns(&h);
  double sum = 0;
  for (int part = lane; part < parts; part += WARP) sum += partial[j * parts + part];
  if (j >= d) {
    for (int l = lane; l < h.p - d; l += WARP) sum += h.corner[(j - d) * (h.p - d) + l] * v[d + l];
  }
  if (penalty.matrix) {
#pragma unroll 4
    for (int l = lane; l < h.p; l += WARP) sum += penalty.matrix[j * h.p + l] * v[l];
  }
  sum = reduce_warp(SUM, sum);
  if (lane == 0) out[j] = penalty.diagonal ? sum + penalty.diagonal[j] * v[j] : sum;
}

/* One thread block, which spares the sums a launch each. Their barriers also keep the state from
   being written before every thread has read it. */
extern "C" __global__ void fg_pcg_advance(fg_pcg_state *shared_state, fg_pcg_vectors vectors,
                                          int starting) {
  fg_pcg_state state = *shared_state;
  if (starting) {
    fg_pcg_start(&state, &vectors);
  } else if (finished(&state)) {
    return;
  } else {
    fg_pcg_step(&state, &vectors);
  }
  if (threadIdx.x == 0) *shared_state = state;
}
