#include "tiles.h"

/* The columns that are transposed together. */
enum { STRIP = 16 };

static int leading(int rows) { return rows > 0 ? rows : 1; }

void fg_product_tile(const fg_product *product, size_t top, int rows, size_t left, int columns) {
  const fg_product p = *product;
  const int lda = leading(p.lda);
  const int ldb = leading(p.ldb);
  const double *a = p.a + (p.ops[0] == 'T' ? top * lda : top);
  const double *b = p.b + (p.ops[1] == 'T' ? left : left * ldb);
  F77_CALL(dgemm)
  (p.ops, p.ops + 1, &rows, &columns, &p.k, &p.alpha, a, &lda, b, &ldb, &p.beta,
   p.c + top + left * p.ldc, &p.ldc FCONE FCONE);
}

static void run_tiles(const fg_product *product, int m, int n, int lower) {
  const double work = (double)m * n * product->k;
  if (m == 0 || n == 0) return;
  if (work < 1 << 20) {
    fg_product_tile(product, 0, m, 0, n);
    return;
  }
  const int side = fg_tile_side(m < n ? m : n);
  const fg_cuts rows = fg_cut(m, side);
  const fg_cuts columns = fg_cut(n, side);
  const int tiles = rows.count * columns.count;
  FG_PARALLEL_FOR(fg_algebra_threads(tiles), schedule(dynamic))
  for (int t = 0; t < tiles; t++) {
    const int i = t % rows.count;
    const int j = t / rows.count;
    if (lower && i < j) continue;
    fg_product_tile(product, (size_t)i * rows.step, fg_span_of(rows, i), (size_t)j * columns.step,
                    fg_span_of(columns, j));
  }
}

void fg_product_lower(const fg_product *product, int n) { run_tiles(product, n, n, 1); }

void fg_gemm(const char *ops, int m, int n, int k, double alpha, const double *a, int lda,
             const double *b, int ldb, double beta, double *c, int ldc) {
  run_tiles(&(fg_product){ops, k, alpha, beta, a, b, c, lda, ldb, ldc}, m, n, 0);
}

void fg_gemm_lower(const char *ops, int n, int k, const double *a, int lda, const double *b,
                   int ldb, double *c, int ldc) {
  fg_product_lower(&(fg_product){ops, k, 1, 0, a, b, c, lda, ldb, ldc}, n);
}

void fg_mirror(size_t n, double *a, int from_upper) {
  const size_t down = from_upper ? n : 1;
  const size_t across = from_upper ? 1 : n;
  FG_PARALLEL_FOR(fg_algebra_threads((int64_t)n / 128), schedule(dynamic))
  for (size_t left = 0; left < n; left += STRIP) {
    for (size_t i = left + 1; i < n; i++) {
      for (size_t j = left; j < left + STRIP && j < i; j++)
        a[j * down + i * across] = a[i * down + j * across];
    }
  }
}

void fg_traces_with(size_t n, const double *a, int count, const double *b, size_t step,
                    double *scratch, double *traces) {
  FG_PARALLEL_FOR(fg_algebra_threads((int64_t)n / 128), schedule(static))
  for (size_t left = 0; left < n; left += STRIP) {
    for (size_t i = 0; i < n; i++) {
      for (size_t j = left; j < left + STRIP && j < n; j++) scratch[j + i * n] = a[i + j * n];
    }
  }
  FG_PARALLEL_FOR(fg_algebra_threads(n < 128 ? 1 : count), schedule(static))
  for (int k = 0; k < count; k++) traces[k] = fg_dot(n * n, scratch, b + k * step);
}
