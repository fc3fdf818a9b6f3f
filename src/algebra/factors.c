/* Cholesky factors and triangles. All but a thin band of the work is products. */
#include <string.h>

#include "tiles.h"

enum { SMALL = 128, BAND = 32 };

/* b = b op(a)^-1, for an upper triangle op(a) of n by n and `rows` rows of b. */
static void divide_tile(const char *op, int n, const double *a, int lda, int rows, double *b,
                        int ldb) {
  const int transposed = *op == 'T';
  for (int left = 0; left < n; left += BAND) {
    const int width = n - left < BAND ? n - left : BAND;
    F77_CALL(dtrsm)
    ("R", transposed ? "L" : "U", op, "N", &rows, &width, &(double){1},
     a + (size_t)left * (lda + 1), &lda, b + (size_t)left * ldb, &ldb FCONE FCONE FCONE FCONE);
    /* As in halving the triangle again and again: a finished half is taken from the next. */
    const int end = left + width;
    const int half = end & -end;
    const size_t from = end - half;
    const fg_product update = {transposed ? "NT" : "NN",
                               half,
                               -1,
                               1,
                               b + from * ldb,
                               a + (transposed ? from * lda : from),
                               b,
                               ldb,
                               lda,
                               ldb};
    if (end < n) fg_product_tile(&update, 0, rows, end, n - end < half ? n - end : half);
  }
}

static void divide_rows(const char *op, int n, const double *a, int lda, int rows, double *b,
                        int ldb) {
  const fg_cuts cuts = fg_cut(rows, SMALL);
  FG_PARALLEL_FOR(fg_algebra_threads(cuts.count), schedule(dynamic))
  for (int i = 0; i < cuts.count; i++) {
    const int count = fg_span_of(cuts, i);
    double *own = b + (size_t)i * cuts.step;
    const size_t lead = fg_lead(own, count, 1, ldb, n - 1);
    divide_tile(op, n - (int)lead, a + lead * (lda + 1), lda, count, own + lead * ldb, ldb);
  }
}

void fg_divide_by_upper(int n, const double *triangle, int rows, double *b) {
  if (n > 0) divide_rows("N", n, triangle, n, rows, b, rows);
}

/* Each panel takes its share from all those before it. Threads would spend the time waiting. */
static int small_cholesky(int n, double *a) {
  const fg_cuts cuts = fg_cut(n, n <= SMALL ? SMALL : 48);
  for (int j = 0; j < cuts.count; j++) {
    const int left = j * cuts.step;
    const int width = fg_span_of(cuts, j);
    const int rest = n - left - width;
    double *corner = a + (size_t)left * (n + 1);
    int info = 0;
    if (j > 0)
      fg_product_tile(&(fg_product){"NT", left, -1, 1, a, a, a, n, n, n}, left, n - left, left,
                      width);
    F77_CALL(dpotrf)("L", &width, corner, &n, &info FCONE);
    if (info != 0) return 0;
    if (rest > 0) divide_tile("T", width, corner, n, rest, corner + width, n);
  }
  return 1;
}

int fg_cholesky(int n, double *a) {
  if (n <= 4 * SMALL) return small_cholesky(n, a);
  const fg_cuts cuts = fg_cut(n, SMALL);
  for (int j = 0; j < cuts.count; j++) {
    const int width = fg_span_of(cuts, j);
    const int rest = n - j * cuts.step - width;
    double *corner = a + (size_t)j * cuts.step * (n + 1);
    double *below = corner + width;
    int info = 0;
    F77_CALL(dpotrf)("L", &width, corner, &n, &info FCONE);
    if (info != 0) return 0;
    if (rest == 0) break;
    divide_rows("T", width, corner, n, rest, below, n);
    fg_product_lower(
        &(fg_product){"NT", width, -1, 1, below, below, below + (size_t)width * n, n, n, n}, rest);
  }
  return 1;
}

void fg_cholesky_solve(int n, const double *factor, int n_rhs, double *b) {
  const fg_cuts cuts = fg_cut(n_rhs, SMALL);
  FG_PARALLEL_FOR(fg_algebra_threads(cuts.count), schedule(dynamic))
  for (int j = 0; j < cuts.count; j++) {
    const int count = fg_span_of(cuts, j);
    int info = 0;
    F77_CALL(dpotrs)("L", &n, &count, factor, &n, b + (size_t)j * cuts.step * n, &n, &info FCONE);
  }
}

/* Fills the lower tiles of x with those of the factor's inverse. Once the diagonal ones are known,
   a column of tiles needs only products, and no other column. */
static void invert_factor(fg_cuts cuts, const double *factor, double *x) {
  const int n = cuts.size;
  const double minus_one = -1;
  FG_PARALLEL_FOR(fg_algebra_threads(cuts.count), schedule(dynamic))
  for (int j = 0; j < cuts.count; j++) {
    const int width = fg_span_of(cuts, j);
    const size_t corner = (size_t)j * cuts.step * (n + 1);
    int info = 0;
    for (size_t k = 0; k < (size_t)width; k++) {
      memset(x + corner + k * n, 0, sizeof(double) * k);
      memcpy(x + corner + k * (n + 1), factor + corner + k * (n + 1), sizeof(double) * (width - k));
    }
    F77_CALL(dtrtri)("L", "N", &width, x + corner, &n, &info FCONE FCONE);
  }
  FG_PARALLEL_FOR(fg_algebra_threads(cuts.count - 1), schedule(dynamic))
  for (int j = 0; j < cuts.count - 1; j++) {
    const size_t left = (size_t)j * cuts.step;
    for (int i = j + 1; i < cuts.count; i++) {
      const size_t top = (size_t)i * cuts.step;
      const int height = fg_span_of(cuts, i);
      const fg_product sum = {"NN", (int)(top - left), 1, 0, factor + left * n, x + left, x, n, n,
                              n};
      fg_product_tile(&sum, top, height, left, cuts.step);
      F77_CALL(dtrmm)
      ("L", "L", "N", "N", &height, &cuts.step, &minus_one, x + top * (n + 1), &n,
       x + top + left * n, &n FCONE FCONE FCONE FCONE);
    }
  }
}

/* The inverse is x'x. Its tiles go above the diagonal, where x has none, and those on it last. */
void fg_cholesky_invert(int n, const double *factor, double *inverse) {
  const fg_cuts cuts = fg_cut(n, n > 1000 ? SMALL : 48);
  double *x = inverse;
  invert_factor(cuts, factor, x);
  FG_PARALLEL_FOR(fg_algebra_threads(n < SMALL ? 1 : cuts.count * cuts.count / 4),
                  schedule(dynamic))
  for (int t = 0; t < cuts.count * cuts.count; t++) {
    const int i = t % cuts.count;
    const int j = t / cuts.count;
    const size_t left = (size_t)j * cuts.step;
    const fg_product sum = {"TN", n - (int)left, 1, 0, x + left, x + left, inverse, n, n, n};
    if (i < j) fg_product_tile(&sum, (size_t)i * cuts.step, cuts.step, left, fg_span_of(cuts, j));
  }
  FG_PARALLEL_FOR(fg_algebra_threads(n < SMALL ? 1 : cuts.count), schedule(dynamic))
  for (int j = 0; j < cuts.count; j++) {
    const int width = fg_span_of(cuts, j);
    const int rest = n - j * cuts.step - width;
    double *corner = x + (size_t)j * cuts.step * (n + 1);
    int info = 0;
    F77_CALL(dlauum)("L", &width, corner, &n, &info FCONE);
    const double *below = corner + width;
    fg_product_tile(&(fg_product){"TN", rest, 1, 1, below, below, corner, n, n, n}, 0, width, 0,
                    width);
    for (size_t a = 1; a < (size_t)width; a++) {
      for (size_t b = 0; b < a; b++) corner[b + a * n] = corner[a + b * n];
    }
  }
  fg_mirror(n, inverse, 1);
}
