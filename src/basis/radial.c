#include "radial.h"

#include <string.h>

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
