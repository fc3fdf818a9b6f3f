#include "radial.h"

#include <string.h>

#include "cpu/kernels.h"
#include "cpu/threads.h"
#include "pair.h"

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
   the sum from knot to knot, about the current origin, keeps the powers small. The first of each
   pair is for the knots on the left, and the second for those on the right. */
typedef struct {
  fg_pair growth;
  fg_pair series[FG_MAX_DEGREE + 1]; /* of exp(growth t) */
  fg_pair unit[FG_MAX_DEGREE + 1];   /* what a knot of weight 1 at the origin adds to `sum` */
  fg_pair sum[FG_MAX_DEGREE + 1];
} sides;

/* Whole loops are unrolled where their bounds are known, so that the sums stay in registers. */
#define UNROLLED _Pragma("GCC unroll 4")

/* What the compiler is told about a sweep. `order` is the degree of f's polynomial, and `degree`
   that of the expansions. */
typedef struct {
  int order, degree, damped;
} sweep_shape;

INLINE sides new_sides(const fg_knot_kernel *kernel, sweep_shape shape) {
  const fg_radial_function *f = &kernel->basis.radial;
  const fg_pair sign = {1, -1}; /* the distance is sign * t */
  sides s = {.series = {{1, 1}}};
  if (!shape.damped) {
    s.unit[shape.order] = kernel->constant * sign;
    return s;
  }
  s.growth = -sign * f->rate;
  for (int k = 1; k <= FG_MAX_DEGREE; k++) s.series[k] = s.series[k - 1] * s.growth / (double)k;
  fg_pair power = fg_both(kernel->constant);
  for (int k = 0; k < 4; k++, power *= -s.growth) s.unit[k] = f->cubic[k] * power;
  return s;
}

INLINE void move_origins(sides *s, sweep_shape shape, fg_pair h) {
  UNROLLED
  for (int i = 0; i < shape.order; i++) {
    UNROLLED
    for (int k = shape.order - 1; k >= i; k--) s->sum[k] += h * s->sum[k + 1];
  }
  if (!shape.damped) return;
  const fg_pair decay = {exp(s->growth[0] * h[0]), exp(s->growth[1] * h[1])};
  UNROLLED
  for (int k = 0; k <= shape.order; k++) s->sum[k] *= decay;
}

INLINE void add_knots(sides *s, sweep_shape shape, fg_pair weights) {
  UNROLLED
  for (int k = shape.damped ? 0 : shape.order; k <= shape.order; k++)
    s->sum[k] += weights * s->unit[k];
}

INLINE void expand(const sides *s, sweep_shape shape, int side, double *taylor, size_t step) {
  UNROLLED
  for (int k = 0; k <= shape.degree; k++) {
    double term = shape.damped || k > shape.order ? 0 : s->sum[k][side];
    for (int j = 0; shape.damped && j <= k && j <= shape.order; j++)
      term += s->sum[j][side] * s->series[k - j][side];
    taylor[k * step] += term;
  }
}

INLINE void sweep_knots(const fg_knot_kernel *kernel, sweep_shape shape, const double *weights,
                        double *taylor, size_t step) {
  const double *knots = kernel->basis.knots;
  const int n = kernel->basis.n_knots;
  const size_t cell = (shape.degree + 1) * step;
  sides s = new_sides(kernel, shape);
  fg_pair origins = {knots[0], knots[n - 1]};
  for (int i = 0, j = n - 1; i < n; i++, j--) {
    const fg_pair next = {knots[i], knots[j]};
    move_origins(&s, shape, next - origins);
    origins = next;
    expand(&s, shape, 1, taylor + (j + 1) * cell, step);
    add_knots(&s, shape, (fg_pair){weights[i], weights[j]});
    expand(&s, shape, 0, taylor + (i + 1) * cell, step);
  }
  expand(&s, shape, 1, taylor, step);
}

void fg_kernel_pieces(const fg_knot_kernel *kernel, int degree, const double *weights,
                      double *taylor, size_t step) {
  const fg_radial_function *f = &kernel->basis.radial;
  if (f->shape != FG_POLYHARMONIC) {
    sweep_knots(kernel, (sweep_shape){3, degree, 1}, weights, taylor, step);
  } else if (f->degree == 3 && degree == 0) {
    sweep_knots(kernel, (sweep_shape){3, 0, 0}, weights, taylor, step);
  } else if (f->degree == 3 && degree == 3) {
    sweep_knots(kernel, (sweep_shape){3, 3, 0}, weights, taylor, step);
  } else {
    sweep_knots(kernel, (sweep_shape){f->degree, degree, 0}, weights, taylor, step);
  }
}

/* Adds a polynomial of `terms` coefficients to one column of a spline's table. */
static void add_polynomial(const fg_margin *spline, const double *polynomial, int terms,
                           double *column) {
  const size_t width = spline->width;
  while (terms > 0 && polynomial[terms - 1] == 0) terms--;
  for (int c = 0; terms > 0 && c <= spline->n_knots; c++, column += (spline->degree + 1) * width) {
    sides about;
    for (int k = 0; k < terms; k++) about.sum[k] = fg_both(polynomial[k]);
    move_origins(&about, (sweep_shape){.order = terms - 1},
                 fg_both(spline->knots[c > 0 ? c - 1 : 0]));
    for (int k = 0; k < terms; k++) column[k * width] += about.sum[k][0];
  }
}

void fg_kernel_table(const fg_knot_kernel *kernel, const double *coef, int terms, double *table) {
  const fg_margin *spline = &kernel->basis;
  const size_t n = spline->n_knots;
  const size_t width = spline->width;
  for (size_t j = 0; j < width; j++, coef += n + terms) {
    size_t first = 0;
    while (first < n && coef[first] == 0) first++;
    if (first < n) fg_kernel_pieces(kernel, spline->degree, coef, table + j, width);
    add_polynomial(spline, coef + n, terms, table + j);
  }
  /* Beyond the knots a polyharmonic spline's higher powers cancel, but for rounding that
     extrapolation would magnify. The other tables have no inputs there. */
  const size_t cell = (spline->degree + 1) * width;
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
