/* The leading eigenvectors of a kernel between knots. Work is shared in parts that depend only on
   the number of knots, so the result is the same at any number of threads. */
#include <string.h>

#include "core/dense.h"
#include "cpu/threads.h"
#include "cpu/variant.h"
#include "products.h"
#include "radial.h"

enum { MOST_PARTS = 16, WORTH_A_THREAD = 1 << 15 };

/* Vectors have `n` entries, the last few of them zero. */
typedef struct {
  const fg_knot_kernel *kernel;
  const fg_kernels *simd;
  const fg_products *products;
  size_t n;
  int parts;      /* of the triangle, or 0 if a sweep along the line takes its place */
  double *bands;  /* the lower triangle, in bands whose last square is halved */
  double *shares; /* each part's share of a product, or the sweep's value in each cell */
  int steps;
  double *basis; /* n by steps + 1 */
  double *diagonal, *off;
  double *values, *vectors, *overlaps;
} lanczos;

/* Where the band that starts at `row` is kept. */
static size_t band_start(size_t row) { return row * (row + FG_WIDEST) / 2; }

/* The parts have equal areas. */
static size_t first_row(const lanczos *l, int part) {
  return fg_round_up((int)((double)l->n * sqrt((double)part / l->parts)), FG_WIDEST);
}

/* `knots` is room for those up to the band's last, where any that are lacking repeat the last. */
static void fill_band(const lanczos *l, size_t row, double *knots) {
  fg_margin basis = l->kernel->basis;
  const size_t count = basis.n_knots;
  const size_t length = row + FG_WIDEST;
  const size_t known = length < count ? length : count;
  for (size_t j = 0; j < (size_t)basis.n_inputs; j++) {
    memcpy(knots + j * length, basis.knots + j * count, sizeof *knots * known);
    for (size_t i = known; i < length; i++) knots[j * length + i] = knots[j * length + known - 1];
  }
  basis.knots = knots;
  basis.n_knots = (int)length;
  double *out = l->bands + band_start(row);
  for (size_t i = row; i < length; i++, out += length) {
    double point[FG_MAX_MARGINS];
    for (int j = 0; j < basis.n_inputs; j++) point[j] = knots[i + j * length];
    l->simd->radial(&basis, point, out);
    for (size_t j = row; j < length; j++) out[j] /= 2;
  }
}

static fg_status fill_triangle(lanczos *l, fg_arena *arena) {
  const int threads = fg_threads_for(l->kernel->threads, l->parts);
  const size_t room = l->n * l->kernel->basis.n_inputs + FG_WIDEST;
  double *knots = fg_doubles(arena, threads * room);
  l->bands = fg_take_dirty(arena, band_start(l->n), sizeof(double));
  FG_TRY(fg_arena_status(arena));
  FG_PARALLEL_FOR(threads, schedule(static))
  for (int part = 0; part < l->parts; part++) {
    for (size_t row = first_row(l, part); row < first_row(l, part + 1); row += FG_WIDEST)
      fill_band(l, row, knots + fg_thread_index() * room);
  }
  return FG_OK;
}

static void multiply_triangle(const lanczos *l, const double *v, double *out) {
  FG_PARALLEL_FOR(fg_threads_for(l->kernel->threads, l->parts), schedule(static))
  for (int part = 0; part < l->parts; part++) {
    double *share = l->shares + (l->parts - 1 - part) * l->n;
    const size_t end = first_row(l, part + 1);
    memset(share, 0, sizeof *share * end);
    for (size_t row = first_row(l, part); row < end; row += FG_WIDEST)
      l->products->add_band(l->bands + band_start(row), row + FG_WIDEST, v, share);
  }
  for (int part = 0; part + 1 < l->parts; part++) {
    const double *share = l->shares + (l->parts - 1 - part) * l->n;
    l->products->subtract(share, first_row(l, part + 1), 0, 1, &(double){-1}, l->shares);
  }
  l->products->scale(l->shares, l->n, l->kernel->constant, out);
}

static void multiply(const lanczos *l, const double *v, double *out) {
  const size_t count = l->kernel->basis.n_knots;
  if (l->parts == 0) {
    memset(l->shares, 0, sizeof(double) * (count + 1));
    fg_kernel_pieces(l->kernel, 0, v, l->shares, 1);
    memcpy(out, l->shares + 1, sizeof *out * count);
  } else {
    multiply_triangle(l, v, out);
  }
  memset(out + count, 0, sizeof *out * (l->n - count));
}

/* Takes from `next` its projection on the `count` latest vectors, and returns its new length. */
static double orthogonalise(const lanczos *l, int count, double *next) {
  const double *vectors = next - count * l->n;
  const int parts = (int)fmin(MOST_PARTS, 1 + (double)l->n * count / (2 * WORTH_A_THREAD));
  const size_t step = fg_round_up((int)((l->n + parts - 1) / parts), FG_WIDEST);
  const int threads = fg_threads_for(l->kernel->threads, parts);
  memset(l->overlaps, 0, sizeof(double) * parts * count);
  FG_PARALLEL_FOR(threads, schedule(static))
  for (size_t top = 0; top < l->n; top += step) {
    const size_t rows = l->n - top < step ? l->n - top : step;
    l->products->project(vectors + top, rows, l->n, count, next + top,
                         l->overlaps + top / step * count);
  }
  for (int part = 1; part < parts; part++) {
    for (int i = 0; i < count; i++) l->overlaps[i] += l->overlaps[part * count + i];
  }
  FG_PARALLEL_FOR(threads, schedule(static))
  for (size_t top = 0; top < l->n; top += step) {
    const size_t rows = l->n - top < step ? l->n - top : step;
    l->products->subtract(vectors + top, rows, l->n, count, l->overlaps, next + top);
  }
  l->diagonal[l->steps - 1] += l->overlaps[count - 1];
  return sqrt(l->simd->dot(l->n, next, next));
}

static void normalise(const lanczos *l, double *v, double length) {
  if (length > 0) l->products->scale(v, l->n, 1 / length, v);
}

/* The last two vectors account for all but rounding. Removing that too keeps the small eigenvalues
   accurate, and is repeated if it cancels much (Daniel, Gragg, Kaufman and Stewart 1976). */
static void extend(lanczos *l) {
  double *next = l->basis + ++l->steps * l->n;
  multiply(l, next - l->n, next);
  const double rough = orthogonalise(l, l->steps < 2 ? 1 : 2, next);
  double length = orthogonalise(l, l->steps, next);
  if (length < 0.9 * rough) length = orthogonalise(l, l->steps, next);
  l->off[l->steps - 1] = length;
  normalise(l, next, length);
}

/* Counts the largest Ritz values that are among the k of largest magnitude. */
static fg_status ritz(lanczos *l, const fg_iteration *rule, int *positive, int *converged) {
  const int k = rule->k;
  const size_t m = l->steps;
  memcpy(l->values, l->diagonal, sizeof(double) * m);
  memcpy(l->overlaps, l->off, sizeof(double) * m);
  FG_TRY(fg_eigen_tridiagonal(l->steps, l->values, l->overlaps, l->vectors));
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
  const int count = kernel->basis.n_knots;
  const size_t n = fg_round_up(count, FG_WIDEST);
  const int k = rule->k;
  const int most = rule->steps;
  const int sweeps = kernel->basis.n_inputs == 1 && fg_has_pieces(&kernel->basis.radial);
  const int parts = sweeps ? 0 : (int)fmin(MOST_PARTS, 1 + (double)band_start(n) / WORTH_A_THREAD);
  lanczos l = {.kernel = kernel,
               .simd = fg_supported_kernels(0),
               .products = FG_TABLE_LIKE(fg_supported_kernels(0), fg_products),
               .n = n,
               .parts = parts,
               .shares = fg_take_dirty(arena, sweeps ? n + 1 : n * parts, sizeof(double)),
               .basis = fg_take_dirty(arena, n * (most + 1), sizeof(double)),
               .diagonal = fg_doubles(arena, most),
               .off = fg_doubles(arena, most),
               .values = fg_doubles(arena, most),
               .vectors = fg_take_dirty(arena, (size_t)most * most, sizeof(double)),
               .overlaps = fg_doubles(arena, (size_t)most * MOST_PARTS)};
  FG_TRY(fg_arena_status(arena));
  if (!sweeps) FG_TRY(fill_triangle(&l, arena));

  const int interval = (int)fmax(1, fmin(floor(count / 10.0), fmax(10, floor(k / 2.0))));
  int positive = 0;
  int converged = 0;
  memset(l.basis, 0, sizeof(double) * n);
  memcpy(l.basis, rule->start, sizeof(double) * count);
  normalise(&l, l.basis, sqrt(fg_dot(n, l.basis, l.basis)));
  while (!converged && l.steps < most) {
    FG_TRY(fg_poll(context));
    extend(&l);
    if ((l.steps > k && (l.steps - 1) % interval == 0) || l.steps == most) {
      FG_TRY(ritz(&l, rule, &positive, &converged));
    }
  }
  if (!converged && most < count) {
    return fg_fail(context, FG_NUMERICAL, "The eigenvectors of a radial basis did not converge.");
  }
  const size_t m = l.steps;
  double *chosen = fg_take_dirty(arena, m * k, sizeof(double));
  FG_TRY(fg_arena_status(arena));
  for (size_t j = 0; j < (size_t)k; j++) {
    const size_t i = (int)j < positive ? m - 1 - j : k - 1 - j;
    values[j] = l.values[i];
    memcpy(chosen + j * m, l.vectors + i * m, sizeof *chosen * m);
  }
  fg_gemm("NN", count, k, l.steps, 1, l.basis, (int)n, chosen, l.steps, 0, vectors, count);
  return FG_OK;
}
