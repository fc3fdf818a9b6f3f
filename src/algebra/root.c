/* Cholesky's factor with pivoting. */
#include <float.h>
#include <math.h>

#include "tiles.h"

static void swap(double *x, double *y) {
  const double kept = *x;
  *x = *y;
  *y = kept;
}

/* Exchanges variables j < pivot, in the lower triangle from column `left` on. */
static void exchange(size_t n, double *a, size_t left, size_t j, size_t pivot) {
  for (size_t k = left; k < j; k++) swap(a + j + k * n, a + pivot + k * n);
  for (size_t i = j + 1; i < pivot; i++) swap(a + i + j * n, a + pivot + i * n);
  for (size_t i = pivot + 1; i < n; i++) swap(a + i + j * n, a + i + pivot * n);
}

typedef struct {
  size_t n;
  double *a;    /* the scaled matrix, less the panels that are done */
  double *rest; /* its diagonal, less the columns that are done */
  int *order;
  double least;
} pivoting;

/* Factors columns from `left`, and returns the first that it did not. */
static size_t factor_panel(const pivoting *s, size_t left, size_t end) {
  const size_t n = s->n;
  for (size_t j = left; j < end; j++) {
    size_t pivot = j;
    for (size_t i = j + 1; i < n; i++) pivot = s->rest[i] > s->rest[pivot] ? i : pivot;
    if (!(s->rest[pivot] > s->least)) return j;
    if (pivot > j) exchange(n, s->a, left, j, pivot);
    swap(s->rest + j, s->rest + pivot);
    const int variable = s->order[pivot];
    s->order[pivot] = s->order[j];
    s->order[j] = variable;

    double *column = s->a + j * n;
    const double *earlier = s->a + j + left * n;
    const int below = (int)(n - j - 1);
    const int done = (int)(j - left);
    const int ld = (int)n;
    F77_CALL(dgemv)
    ("N", &below, &done, &(double){-1}, earlier + 1, &ld, earlier, &ld, &(double){1},
     column + j + 1, &(int){1} FCONE);
    column[j] = sqrt(s->rest[j]);
    const double inverse = 1 / column[j];
    for (size_t i = j + 1; i < n; i++) {
      column[i] *= inverse;
      s->rest[i] -= column[i] * column[i];
    }
  }
  return end;
}

int fg_gram_root(size_t n, const double *gram, double tolerance, double *root, double *work,
                 int *order) {
  enum { WIDTH = 64 };
  double *sizes = work + n * n;
  pivoting s = {n, work, sizes + n, order, tolerance < 0 ? (double)n * DBL_EPSILON / 2 : tolerance};
  for (size_t j = 0; j < n; j++) {
    sizes[j] = gram[j * (n + 1)] > 0 ? sqrt(gram[j * (n + 1)]) : 1;
    s.rest[j] = gram[j * (n + 1)] / (sizes[j] * sizes[j]);
    order[j] = (int)j;
  }
  FG_PARALLEL_FOR(fg_sweep_threads(n), schedule(static))
  for (size_t j = 0; j < n; j++) {
    for (size_t i = 0; i < n; i++) s.a[i + j * n] = gram[i + j * n] / (sizes[i] * sizes[j]);
  }
  size_t rank = 0;
  for (size_t left = 0; left < n; left += WIDTH) {
    rank = factor_panel(&s, left, n - left < WIDTH ? n : left + WIDTH);
    /* A panel's rows go to their own variables at once, so later exchanges need not reach it. */
    FG_PARALLEL_FOR(fg_sweep_threads(n), schedule(static))
    for (size_t i = 0; i < n; i++) {
      double *to = root + order[i] * n;
      for (size_t j = left; j < rank; j++) to[j] = i < j ? 0 : s.a[i + j * n] * sizes[order[i]];
    }
    if (rank < left + WIDTH) break;
    const double *below = s.a + rank + left * n;
    double *corner = s.a + rank * (n + 1);
    fg_product_lower(
        &(fg_product){"NT", WIDTH, -1, 1, below, below, corner, (int)n, (int)n, (int)n},
        (int)(n - rank));
  }
  return (int)rank;
}
