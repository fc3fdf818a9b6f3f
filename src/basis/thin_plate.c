#include "thin_plate.h"

#include <float.h>
#include <string.h>

#include "core/dense.h"
#include "cpu/kernels.h"
#include "cpu/threads.h"

/* Moves a polynomial's origin by h. */
static inline void shift_origin(double *coef, int degree, double h) {
  for (int i = 0; i < degree; i++) {
    for (int k = degree - 1; k >= i; k--) coef[k] += h * coef[k + 1];
  }
}

/* The knots at or left of a cell add (x - knot)^degree and the others its negative. Each side
   is carried from knot to knot about the current origin, which keeps the powers small. */
static inline void sweep_knots(const double *knots, int n, int degree, const double *weights,
                               double *taylor, size_t step) {
  const size_t cell = (degree + 1) * step;
  double left[FG_MAX_DEGREE + 1] = {0};
  double right[FG_MAX_DEGREE + 1] = {0};
  for (int i = 0, j = n - 1; i < n; i++, j--) {
    if (i > 0) shift_origin(left, degree, knots[i] - knots[i - 1]);
    if (i > 0) shift_origin(right, degree, knots[j] - knots[j + 1]);
    left[degree] += weights[i];
    for (int k = 0; k <= degree; k++) taylor[(i + 1) * cell + k * step] += left[k];
    for (int k = 0; k <= degree; k++) taylor[(j + 1) * cell + k * step] += right[k];
    right[degree] -= weights[j];
  }
  for (int k = 0; k <= degree; k++) taylor[k * step] += right[k];
}

void fg_kernel_pieces(const double *knots, int n, int degree, const double *weights, double *taylor,
                      size_t step) {
  if (degree == 3) {
    sweep_knots(knots, n, 3, weights, taylor, step);
  } else {
    sweep_knots(knots, n, degree, weights, taylor, step);
  }
}

fg_status fg_kernel_matrix(const fg_knot_kernel *kernel, fg_arena *arena, double *matrix) {
  const fg_kernels *simd = fg_supported_kernels(0);
  fg_margin basis = kernel->basis;
  const size_t n = basis.n_knots;
  const int threads = fg_threads_for(kernel->threads, basis.n_knots / 128);
  /* The vector kernel reads and writes a little past the last knot. */
  double *knots = fg_doubles(arena, n * basis.n_inputs + FG_WIDEST);
  double *rows = fg_doubles(arena, threads * (n + FG_WIDEST));
  FG_TRY(fg_arena_status(arena));
  basis.knots = memcpy(knots, basis.knots, sizeof(double) * n * basis.n_inputs);

  FG_PARALLEL_FOR(threads, schedule(static))
  for (size_t i = 0; i < n; i++) {
    double point[FG_MAX_MARGINS];
    double *row = rows + fg_thread_index() * (n + FG_WIDEST);
    for (int j = 0; j < basis.n_inputs; j++) point[j] = knots[i + j * n];
    simd->radial(&basis, point, row);
    for (size_t j = 0; j < n; j++) matrix[j + i * n] = kernel->constant * row[j];
  }
  return FG_OK;
}

/* `work` is the kernel matrix, or in one dimension room for fg_kernel_pieces(). */
static void multiply(const fg_knot_kernel *kernel, double *work, const double *v, double *out) {
  const size_t n = kernel->basis.n_knots;
  if (kernel->basis.n_inputs == 1) {
    const size_t terms = 2 * (size_t)kernel->basis.degree;
    memset(work, 0, sizeof(double) * (n + 1) * terms);
    fg_kernel_pieces(kernel->basis.knots, (int)n, (int)terms - 1, v, work, 1);
    for (size_t i = 0; i < n; i++) out[i] = kernel->constant * work[(i + 1) * terms];
    return;
  }
  const fg_kernels *simd = fg_supported_kernels(0);
  FG_PARALLEL_FOR(fg_threads_for(kernel->threads, (int64_t)n / 128), schedule(static))
  for (size_t i = 0; i < n; i++) out[i] = simd->dot(n, work + i * n, v);
}

/* Lanczos's iteration. A truncated basis depends slightly on where the iteration starts and
   stops, and its signs wholly, so both follow mgcv's rules. */
typedef struct {
  size_t n;
  int steps;
  double *basis; /* n by steps + 1 */
  double *diagonal, *off;
  double *values, *vectors, *spare;
} lanczos;

static void normalise(size_t n, double *v, double length) {
  for (size_t i = 0; length > 0 && i < n; i++) v[i] /= length;
}

static void start_vector(size_t n, double *v) {
  int state = 1;
  for (size_t i = 0; i < n; i++) {
    state = (106 * state + 1283) % 6075;
    v[i] = state / 6075.0 - 0.5;
  }
  normalise(n, v, sqrt(fg_dot(n, v, v)));
}

static void extend(lanczos *l, const fg_knot_kernel *kernel, double *work) {
  const fg_kernels *simd = fg_supported_kernels(0);
  const int j = l->steps++;
  const int n = (int)l->n;
  double *next = l->basis + l->steps * l->n;
  multiply(kernel, work, next - n, next);
  /* Orthogonalising twice against all earlier vectors keeps the small eigenvalues accurate. */
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i <= j; i++) l->spare[i] = simd->dot(n, l->basis + i * l->n, next);
    fg_gemv("N", n, l->steps, -1, l->basis, l->spare, 1, next);
    l->diagonal[j] += l->spare[j];
  }
  l->off[j] = sqrt(simd->dot(n, next, next));
  normalise(n, next, l->off[j]);
}

/* Counts the largest Ritz values that are among the k of largest magnitude. */
static fg_status ritz(lanczos *l, int k, int *positive, int *converged) {
  const size_t m = l->steps;
  memcpy(l->values, l->diagonal, sizeof(double) * m);
  memcpy(l->spare, l->off, sizeof(double) * m);
  FG_TRY(fg_eigen_tridiagonal(l->steps, l->values, l->spare, l->vectors));
  const double limit = pow(DBL_EPSILON, 0.7) * fmax(-l->values[0], l->values[m - 1]);
  size_t high = m - 1;
  size_t low = 0;
  *converged = 1;
  for (int taken = 0; taken < k; taken++) {
    const size_t i = fabs(l->values[high]) >= fabs(l->values[low]) ? high-- : low++;
    *converged &= fabs(l->off[m - 1] * l->vectors[m - 1 + i * m]) <= limit;
  }
  *positive = k - (int)low;
  return FG_OK;
}

fg_status fg_kernel_eigen(const fg_knot_kernel *kernel, int k, fg_context *context, fg_arena *arena,
                          double *values, double *vectors) {
  const int n = kernel->basis.n_knots;
  const int most = n < 4 * k + 150 ? n : 4 * k + 150;
  const int one_dimension = kernel->basis.n_inputs == 1;
  const size_t work_columns = one_dimension ? 2 * kernel->basis.degree : n;
  double *work = fg_doubles(arena, (n + 1) * work_columns);
  lanczos l = {.n = n,
               .basis = fg_doubles(arena, (size_t)n * (most + 1)),
               .diagonal = fg_doubles(arena, most),
               .off = fg_doubles(arena, most),
               .values = fg_doubles(arena, most),
               .vectors = fg_doubles(arena, (size_t)most * most),
               .spare = fg_doubles(arena, most)};
  FG_TRY(fg_arena_status(arena));
  if (!one_dimension) FG_TRY(fg_kernel_matrix(kernel, arena, work));

  const int interval = (int)fmax(1, fmin(floor(n / 10.0), fmax(10, floor(k / 2.0))));
  int positive = 0;
  int converged = 0;
  start_vector(n, l.basis);
  while (!converged && l.steps < most) {
    FG_TRY(fg_poll(context));
    extend(&l, kernel, work);
    if ((l.steps > k && (l.steps - 1) % interval == 0) || l.steps == most) {
      FG_TRY(ritz(&l, k, &positive, &converged));
    }
  }
  if (!converged && most < n) {
    return fg_fail(context, FG_NUMERICAL,
                   "The eigenvectors of a thin-plate basis did not converge.");
  }
  for (size_t j = 0; j < (size_t)k; j++) {
    const size_t i = (int)j < positive ? l.steps - 1 - j : k - 1 - j;
    values[j] = l.values[i];
    fg_gemv("N", n, l.steps, 1, l.basis, l.vectors + i * l.steps, 0, vectors + j * n);
  }
  return FG_OK;
}
