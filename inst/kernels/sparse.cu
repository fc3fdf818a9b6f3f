/* A whole least squares solve in one launch, in the precision REAL. A block takes `lanes`
   right-hand sides through every level, so blocks never wait for each other. Its threads form
   teams with one thread for each lane. A short task gets one team; a long panel gets the block,
   and a long row of the triangle a warp. Sums use a fixed tree, so they repeat bit for bit. */
#include "scalar.h"

#include "block.h"
#include "sparse.h"

enum { STRIP = 64, MOST_SUMS = FG_PANEL_WIDTH * FG_MOST_GPU_LANES };

/* One thread's view of its block's tile. */
struct worker {
  int lanes, lane, teams, team;
  REAL *y;
};

FG_ROW REAL &entry(const worker &me, int i) { return me.y[(int64_t)i * me.lanes]; }

/* Over the threads of a warp that have the same lane. */
FG_ROW REAL warp_sum(const worker &me, REAL x) {
  for (int step = WARP / 2; step >= me.lanes; step /= 2) x += __shfl_xor_sync(0xffffffffu, x, step);
  return x;
}

FG_ROW bool is_finite(double x) { return fabs(x) <= 1.7976931348623157e308; }

/* Fills the tile, and returns what this lane's column was divided by. */
FG_ROW double load(const fg_sparse_qr &qr, const worker &me, const double *b, int rows,
                   int *failed) {
  __shared__ double most[FG_BLOCK_THREADS];
  double largest = 0;
  bool finite = true;
  for (int i = me.team; i < rows; i += me.teams) {
    largest = fmax(largest, fabs(b[i]));
    finite &= is_finite(b[i]);
  }
  if (!finite) atomicOr(failed, 1);
  most[threadIdx.x] = largest;
  __syncthreads();
  for (int team = 0; team < me.teams; team++)
    largest = fmax(largest, most[team * me.lanes + me.lane]);
  const double unit = fg_sparse_unit(largest);
  const double factor = 1 / unit;
  for (int i = me.team; i < qr.m; i += me.teams)
    entry(me, qr.slot[i]) = i < rows ? (REAL)(b[i] * factor) : (REAL)0;
  __syncthreads();
  return unit;
}

/* Replaces each thread's sums by its lane's totals over the block. */
template <int WIDTH> FG_ROW void add_over_block(const worker &me, REAL *sums, REAL *shared) {
  const int count = WIDTH * me.lanes;
  const int thread = threadIdx.x;
  /* Past the parts of any width, which a quick warp may be writing for the next panel. */
  REAL *totals = shared + WARPS * MOST_SUMS;
  FG_UNROLL
  for (int k = 0; k < WIDTH; k++) {
    const REAL sum = warp_sum(me, sums[k]);
    if (thread % WARP < me.lanes) shared[thread / WARP * count + k * me.lanes + me.lane] = sum;
  }
  __syncthreads();
  if (thread < count) {
    REAL total = 0;
    for (int warp = 0; warp < WARPS; warp++) total += shared[warp * count + thread];
    totals[thread] = total;
  }
  __syncthreads();
  FG_UNROLL
  for (int k = 0; k < WIDTH; k++) sums[k] = totals[k * me.lanes + me.lane];
}

/* With `shared` memory the whole block applies the panel, and without it this team alone. Rows
   are taken several at a time, with every load before any store, to hide the memory's latency. */
template <int WIDTH>
FG_ROW void reflect_width(const fg_sparse_qr &qr, const worker &me, int panel, REAL *shared) {
  enum { AT_ONCE = 4 };
  const int height = qr.panels.start[panel + 1] - qr.panels.start[panel];
  const int *__restrict__ index = qr.panels.index + qr.panels.start[panel];
  const REAL *__restrict__ products = (const REAL *)qr.panels.values + qr.first_value[panel];
  const REAL *__restrict__ u = products + fg_panel_products(WIDTH);
  const int first = shared ? me.team : 0;
  const int step = shared ? me.teams : 1;

  /* Strips keep the sums short, which single precision needs. */
  REAL sums[WIDTH] = {};
  for (int strip = first; strip < height; strip += STRIP * step) {
    const int end = height - strip < STRIP * step ? height : strip + STRIP * step;
    REAL part[WIDTH] = {};
#pragma unroll 4
    for (int r = strip; r < end; r += step) {
      const REAL value = entry(me, index[r]);
      FG_UNROLL
      for (int k = 0; k < WIDTH; k++) part[k] += u[r * WIDTH + k] * value;
    }
    FG_UNROLL
    for (int k = 0; k < WIDTH; k++) sums[k] += part[k];
  }
  if (shared) add_over_block<WIDTH>(me, sums, shared);

  FG_UNROLL
  for (int k = 1; k < WIDTH; k++) {
    FG_UNROLL
    for (int j = 0; j < k; j++) sums[k] -= products[fg_panel_products(k) + j] * sums[j];
  }

  for (int r = first; r < height; r += AT_ONCE * step) {
    int at[AT_ONCE];
    REAL value[AT_ONCE];
    FG_UNROLL
    for (int i = 0; i < AT_ONCE; i++) {
      const int row = r + i * step < height ? r + i * step : r;
      at[i] = index[row];
      value[i] = entry(me, at[i]);
      FG_UNROLL
      for (int k = 0; k < WIDTH; k++) value[i] -= u[row * WIDTH + k] * sums[k];
    }
    FG_UNROLL
    for (int i = 0; i < AT_ONCE; i++) {
      if (r + i * step < height) entry(me, at[i]) = value[i];
    }
  }
}

FG_ROW void reflect_panel(const fg_sparse_qr &qr, const worker &me, int panel, REAL *shared) {
  switch (qr.width[panel]) {
  case 1: return reflect_width<1>(qr, me, panel, shared);
  case 2: return reflect_width<2>(qr, me, panel, shared);
  case 3: return reflect_width<3>(qr, me, panel, shared);
  case 4: return reflect_width<4>(qr, me, panel, shared);
  case 5: return reflect_width<5>(qr, me, panel, shared);
  case 6: return reflect_width<6>(qr, me, panel, shared);
  case 7: return reflect_width<7>(qr, me, panel, shared);
  default: return reflect_width<FG_PANEL_WIDTH>(qr, me, panel, shared);
  }
}

FG_ROW bool is_long(const fg_schedule &tasks, int task) {
  return tasks.start[task + 1] - tasks.start[task] > FG_SHORT_TASK;
}

FG_ROW void reflect(const fg_sparse_qr &qr, const worker &me) {
  __shared__ REAL shared[(WARPS + 1) * MOST_SUMS];
  for (int level = 0; level < qr.panels.n_levels; level++) {
    const int first = qr.panels.level_start[level];
    const int end = qr.panels.level_start[level + 1];
    if (is_long(qr.panels, first)) {
      for (int panel = first; panel < end; panel++) reflect_panel(qr, me, panel, shared);
    } else {
      for (int panel = first + me.team; panel < end; panel += me.teams)
        reflect_panel(qr, me, panel, nullptr);
    }
    __syncthreads();
  }
}

FG_ROW void substitute(const fg_sparse_qr &qr, const worker &me) {
  const REAL *__restrict__ values = (const REAL *)qr.rows.values;
  const int *__restrict__ index = qr.rows.index;
  for (int level = 0; level < qr.rows.n_levels; level++) {
    const int first = qr.rows.level_start[level];
    const int end = qr.rows.level_start[level + 1];
    const bool by_warps = is_long(qr.rows, first);
    const int sharing = by_warps ? WARP / me.lanes : 1; /* teams on a row */
    const int member = me.team % sharing;
    for (int row = first + me.team / sharing; row < end; row += me.teams / sharing) {
      const int diagonal = qr.rows.start[row];
      const int last = qr.rows.start[row + 1];
      REAL sum = 0;
#pragma unroll 4
      for (int e = diagonal + 1 + member; e < last; e += sharing)
        sum += values[e] * entry(me, index[e]);
      if (by_warps) sum = warp_sum(me, sum);
      if (member == 0) {
        REAL &solved = entry(me, index[diagonal]);
        solved = (solved - sum) * values[diagonal];
      }
    }
    __syncthreads();
  }
}

/* b and x are column-major. `tiles` has m by `lanes` values for each block, and `lanes` is a power
   of two up to FG_MOST_GPU_LANES. Sets `failed` if b or x is not finite. */
extern "C" __global__ void __launch_bounds__(FG_BLOCK_THREADS, 2)
    fg_sparse_solve(fg_sparse_qr qr, const double *b, int rows, int columns, int lanes, REAL *tiles,
                    double *x, int *failed) {
  const int lane = (int)threadIdx.x % lanes;
  const int64_t first = (int64_t)blockIdx.x * lanes;
  const worker me = {lanes, lane, FG_BLOCK_THREADS / lanes, (int)threadIdx.x / lanes,
                     tiles + first * qr.m + lane};
  /* Spare lanes solve for zeros. */
  const bool spare = first + lane >= columns;
  const double unit =
      load(qr, me, b + (spare ? 0 : (first + lane) * rows), spare ? 0 : rows, failed);
  reflect(qr, me);
  substitute(qr, me);
  if (spare) return;
  bool finite = true;
  for (int j = me.team; j < qr.n; j += me.teams) {
    const double value = entry(me, qr.position[j]) * unit / qr.norm[j];
    x[(first + lane) * qr.n + j] = value;
    finite &= is_finite(value);
  }
  if (!finite) atomicOr(failed, 1);
}
