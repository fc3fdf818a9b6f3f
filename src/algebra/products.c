#include "tiles.h"

/* The same as fg_lead(), but `deeper` may be negative. */
static int zeros(const double *x, int count, size_t step, ptrdiff_t deeper, int length) {
  if (step == 1) {
    for (int k = 0; k < length; k++) {
      int any = 0;
      for (int i = 0; i < count; i++) any |= x[k * deeper + i] != 0;
      if (any) return k;
    }
    return length;
  }
  for (size_t i = 0; i < (size_t)count && length > 0; i++) {
    /* Of a triangle's lines, one of the outer two is the longest. */
    const double *line = x + (i % 2 ? count - 1 - i / 2 : i / 2) * step;
    int k = 0;
    while (k < length && line[k * deeper] == 0) k++;
    length = k;
  }
  return length;
}

int fg_lead(const double *x, int count, size_t step, size_t deeper, int length) {
  return zeros(x, count, step, (ptrdiff_t)deeper, length);
}

int fg_reach(const double *x, int count, size_t step, size_t deeper, int length) {
  if (length == 0) return 0;
  return length - zeros(x + (length - 1) * deeper, count, step, -(ptrdiff_t)deeper, length);
}

/* Leaves out the terms at either end of the sums that are zero throughout the tile, which makes
   triangular and block-diagonal operands cheap. A dense one is known by its first entries. */
static void trimmed_tile(fg_product p, size_t top, int rows, size_t left, int columns) {
  const size_t steps[] = {p.ops[0] == 'T' ? p.lda : 1, p.ops[1] == 'T' ? 1 : p.ldb};
  const size_t deeper[] = {p.ops[0] == 'T' ? 1 : p.lda, p.ops[1] == 'T' ? p.ldb : 1};
  for (int side = 0; side < 2; side++) {
    const double *x = side ? p.b + left * steps[1] : p.a + top * steps[0];
    const int count = side ? columns : rows;
    p.k = fg_reach(x, count, steps[side], deeper[side], p.k);
    const int lead = fg_lead(x, count, steps[side], deeper[side], p.k);
    p.a += lead * deeper[0];
    p.b += lead * deeper[1];
    p.k -= lead;
  }
  fg_product_tile(&p, top, rows, left, columns);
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
    trimmed_tile(*product, (size_t)i * rows.step, fg_span_of(rows, i), (size_t)j * columns.step,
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
