#include "radial.h"

#include <string.h>

#include "core/dense.h"
#include "cpu/kernels.h"
#include "cpu/threads.h"

#define INLINE static inline __attribute__((always_inline))

const double *fg_aligned_table(const fg_radial_function *f, fg_arena *arena) {
  const size_t count = (size_t)f->cells * 2 * FG_CELL_TERMS;
  double *table = f->table ? fg_doubles(arena, count) : NULL;
  return table ? memcpy(table, f->table, sizeof(double) * count) : NULL;
}

int fg_has_pieces(const fg_radial_function *f) {
  if (f->shape != FG_POLYHARMONIC) return f->shape == FG_DAMPED_CUBIC;
  return f->degree % 2 == 1 && f->degree <= FG_MAX_DEGREE;
}

/* The knots on one side of an origin add up to sum(t) exp(growth t) at offset t from it. Carrying
   the sum from knot to knot, about the current origin, keeps the powers small. */
typedef struct {
  double growth;
  double series[FG_MAX_DEGREE + 1]; /* of exp(growth t) */
  double unit[FG_MAX_DEGREE + 1];   /* what a knot of weight 1 at the origin adds to `sum` */
  double sum[FG_MAX_DEGREE + 1];
} side;

/* Whole loops are unrolled where their bounds are known, so that the sums stay in registers. */
#define UNROLLED _Pragma("GCC unroll 4")

/* What the compiler is told about a sweep. `order` is the degree of f's polynomial, and `degree`
   that of the expansions. */
typedef struct {
  int order, degree, damped;
} sweep_shape;

/* The distance is sign * t. */
INLINE side new_side(const fg_radial_function *f, sweep_shape shape, double sign) {
  side s = {.series = {1}};
  if (!shape.damped) {
    s.unit[shape.order] = sign;
    return s;
  }
  s.growth = -sign * f->rate;
  for (int k = 1; k <= FG_MAX_DEGREE; k++) s.series[k] = s.series[k - 1] * s.growth / k;
  for (int k = 0; k < 4; k++) s.unit[k] = f->cubic[k] * pow(-s.growth, k);
  return s;
}

INLINE void move_origin(side *s, sweep_shape shape, double h) {
  UNROLLED
  for (int i = 0; i < shape.order; i++) {
    UNROLLED
    for (int k = shape.order - 1; k >= i; k--) s->sum[k] += h * s->sum[k + 1];
  }
  if (!shape.damped) return;
  const double decay = exp(s->growth * h);
  UNROLLED
  for (int k = 0; k <= shape.order; k++) s->sum[k] *= decay;
}

INLINE void add_knot(side *s, sweep_shape shape, double weight) {
  UNROLLED
  for (int k = shape.damped ? 0 : shape.order; k <= shape.order; k++)
    s->sum[k] += weight * s->unit[k];
}

INLINE void expand(const side *s, sweep_shape shape, double *taylor, size_t step) {
  UNROLLED
  for (int k = 0; k <= shape.degree; k++) {
    double term = shape.damped || k > shape.order ? 0 : s->sum[k];
    for (int j = 0; shape.damped && j <= k && j <= shape.order; j++)
      term += s->sum[j] * s->series[k - j];
    taylor[k * step] += term;
  }
}

INLINE void sweep_knots(const fg_radial_function *f, sweep_shape shape, const double *knots, int n,
                        const double *weights, double *taylor, size_t step) {
  const size_t cell = (shape.degree + 1) * step;
  side left = new_side(f, shape, 1);
  side right = new_side(f, shape, -1);
  for (int i = 0, j = n - 1; i < n; i++, j--) {
    if (i > 0) move_origin(&left, shape, knots[i] - knots[i - 1]);
    if (i > 0) move_origin(&right, shape, knots[j] - knots[j + 1]);
    add_knot(&left, shape, weights[i]);
    expand(&left, shape, taylor + (i + 1) * cell, step);
    expand(&right, shape, taylor + (j + 1) * cell, step);
    add_knot(&right, shape, weights[j]);
  }
  expand(&right, shape, taylor, step);
}

void fg_kernel_pieces(const fg_radial_function *f, const double *knots, int n, int degree,
                      const double *weights, double *taylor, size_t step) {
  if (f->shape != FG_POLYHARMONIC) {
    sweep_knots(f, (sweep_shape){3, degree, 1}, knots, n, weights, taylor, step);
  } else if (f->degree == 3 && degree == 0) {
    sweep_knots(f, (sweep_shape){3, 0, 0}, knots, n, weights, taylor, step);
  } else if (f->degree == 3 && degree == 3) {
    sweep_knots(f, (sweep_shape){3, 3, 0}, knots, n, weights, taylor, step);
  } else {
    sweep_knots(f, (sweep_shape){f->degree, degree, 0}, knots, n, weights, taylor, step);
  }
}

void fg_add_polynomials(const double *knots, int n, int degree, const double *polynomials,
                        int terms, size_t width, double *table) {
  const size_t cell = (degree + 1) * width;
  for (size_t j = 0; j < width; j++) {
    const double *own = polynomials + j * terms;
    int used = terms;
    while (used > 0 && own[used - 1] == 0) used--;
    for (int c = 0; used > 0 && c <= n; c++) {
      side about;
      for (int k = 0; k < used; k++) about.sum[k] = own[k];
      move_origin(&about, (sweep_shape){.order = used - 1}, knots[c > 0 ? c - 1 : 0]);
      for (int k = 0; k < used; k++) table[c * cell + k * width + j] += about.sum[k];
    }
  }
  /* Beyond the knots a polyharmonic spline's higher powers cancel, but for rounding that
     extrapolation would magnify. The other tables have no inputs there. */
  const size_t kept = terms * width;
  memset(table + kept, 0, sizeof *table * (cell - kept));
  memset(table + n * cell + kept, 0, sizeof *table * (cell - kept));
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

static int multiplies_by_sweep(const fg_knot_kernel *kernel) {
  return kernel->basis.n_inputs == 1 && fg_has_pieces(&kernel->basis.radial);
}

/* `work` is the kernel matrix, or room for the sweep's value in each cell. */
static void multiply(const fg_knot_kernel *kernel, double *work, const double *v, double *out) {
  const size_t n = kernel->basis.n_knots;
  if (multiplies_by_sweep(kernel)) {
    memset(work, 0, sizeof(double) * (n + 1));
    fg_kernel_pieces(&kernel->basis.radial, kernel->basis.knots, (int)n, 0, v, work, 1);
    for (size_t i = 0; i < n; i++) out[i] = kernel->constant * work[i + 1];
    return;
  }
  const fg_kernels *simd = fg_supported_kernels(0);
  FG_PARALLEL_FOR(fg_threads_for(kernel->threads, (int64_t)n / 128), schedule(static))
  for (size_t i = 0; i < n; i++) out[i] = simd->dot(n, work + i * n, v);
}

typedef struct {
  size_t n;
  int steps;
  double *basis; /* n by steps + 1 */
  double *diagonal, *off;
  double *values, *vectors, *spare;
} lanczos;

static void normalise(size_t n, double *v, double length) {
  if (!(length > 0)) return;
  FG_OMP(simd)
  for (size_t i = 0; i < n; i++) v[i] /= length;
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
static fg_status ritz(lanczos *l, const fg_iteration *rule, int *positive, int *converged) {
  const int k = rule->k;
  const size_t m = l->steps;
  memcpy(l->values, l->diagonal, sizeof(double) * m);
  memcpy(l->spare, l->off, sizeof(double) * m);
  FG_TRY(fg_eigen_tridiagonal(l->steps, l->values, l->spare, l->vectors));
  const double limit = rule->tolerance * fmax(-l->values[0], l->values[m - 1]);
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

fg_status fg_kernel_eigen(const fg_knot_kernel *kernel, const fg_iteration *rule,
                          fg_context *context, fg_arena *arena, double *values, double *vectors) {
  const int n = kernel->basis.n_knots;
  const int k = rule->k;
  const int most = rule->steps;
  const int sweeps = multiplies_by_sweep(kernel);
  double *work = fg_doubles(arena, sweeps ? (size_t)n + 1 : (size_t)n * n);
  lanczos l = {.n = n,
               .basis = fg_take_dirty(arena, (size_t)n * (most + 1), sizeof(double)),
               .diagonal = fg_doubles(arena, most),
               .off = fg_doubles(arena, most),
               .values = fg_doubles(arena, most),
               .vectors = fg_take_dirty(arena, (size_t)most * most, sizeof(double)),
               .spare = fg_doubles(arena, most)};
  FG_TRY(fg_arena_status(arena));
  if (!sweeps) FG_TRY(fg_kernel_matrix(kernel, arena, work));

  const int interval = (int)fmax(1, fmin(floor(n / 10.0), fmax(10, floor(k / 2.0))));
  int positive = 0;
  int converged = 0;
  memcpy(l.basis, rule->start, sizeof(double) * n);
  normalise(n, l.basis, sqrt(fg_dot(n, l.basis, l.basis)));
  while (!converged && l.steps < most) {
    FG_TRY(fg_poll(context));
    extend(&l, kernel, work);
    if ((l.steps > k && (l.steps - 1) % interval == 0) || l.steps == most) {
      FG_TRY(ritz(&l, rule, &positive, &converged));
    }
  }
  if (!converged && most < n) {
    return fg_fail(context, FG_NUMERICAL, "The eigenvectors of a radial basis did not converge.");
  }
  for (size_t j = 0; j < (size_t)k; j++) {
    const size_t i = (int)j < positive ? l.steps - 1 - j : k - 1 - j;
    values[j] = l.values[i];
    fg_gemv("N", n, l.steps, 1, l.basis, l.vectors + i * l.steps, 0, vectors + j * n);
  }
  return FG_OK;
}
