/* The kernel of gemm.h. The including file sets FG_LANES and the instruction set. */
#include "cpu/tile_multiply.h"
#include "gemm.h"

/* The registers hold STRIP rows by PANEL columns of c. HEIGHT rows by DEPTH terms of op(a) are
   copied at a time, in strips, and stay in the cache while every column of op(b) goes by. */
enum { STRIP = 3 * FG_LANES, HEIGHT = 96, DEPTH = 96 };

static int least(int a, int b) { return a < b ? a : b; }

/* Copies `count` lines of `depth` terms, whose entries lie `step` and `deeper` apart, so that each
   term has `width` entries together. */
FG_ROW void pack(const double *from, size_t step, size_t deeper, int count, int depth, int width,
                 double factor, double *restrict to) {
  if (count < width) memset(to, 0, sizeof(double) * width * depth);
  for (size_t k = 0; k < (size_t)depth; k++, from += deeper, to += width) {
    if (step == 1 && count == width) {
      FG_UNROLL
      for (int i = 0; i < width; i += FG_LANES) fg_store(to + i, factor * fg_load(from + i));
    } else {
      for (size_t i = 0; i < (size_t)count; i++) to[i] = factor * from[i * step];
    }
  }
}

/* Adds a product of which only `rows` by `columns` lie within c. */
FG_LONG_ROW void add_edge(panel m, int rows, int columns) {
  double *c = m.c;
  const size_t ldc = m.ldc;
  double edge[PANEL * STRIP] = {0};
  m.c = edge;
  m.ldc = STRIP;
  multiply_panel(&m, 0, (rows + FG_LANES - 1) / FG_LANES * FG_LANES);
  for (size_t j = 0; j < (size_t)columns; j++) {
    for (size_t i = 0; i < (size_t)rows; i++) c[i + j * ldc] += edge[i + j * STRIP];
  }
}

static void add_block(const fg_product *p, size_t top, int rows, int columns, size_t from,
                      int depth) {
  const size_t a_step = p->ops[0] == 'T' ? p->lda : 1;
  const size_t a_deeper = p->ops[0] == 'T' ? 1 : p->lda;
  const size_t b_step = p->ops[1] == 'T' ? 1 : p->ldb;
  const size_t b_deeper = p->ops[1] == 'T' ? p->ldb : 1;
  _Alignas(64) double strips[HEIGHT * DEPTH];
  _Alignas(64) double right[PANEL * DEPTH];
  for (int i = 0; i < rows; i += STRIP) {
    pack(p->a + (top + i) * a_step + from * a_deeper, a_step, a_deeper, least(STRIP, rows - i),
         depth, STRIP, p->alpha, strips + (size_t)i * depth);
  }
  for (int j = 0; j < columns; j += PANEL) {
    const int count = least(PANEL, columns - j);
    panel m = {p->b + j * b_step + from * b_deeper, b_step, 1, NULL, STRIP, NULL, p->ldc, depth};
    if (b_deeper > 1 || count < PANEL) {
      pack(m.a, b_step, b_deeper, count, depth, PANEL, 1, right);
      m = (panel){right, 1, PANEL, NULL, STRIP, NULL, p->ldc, depth};
    }
    for (int i = 0; i < rows; i += STRIP) {
      m.b = strips + (size_t)i * depth;
      m.c = p->c + top + i + (size_t)j * p->ldc;
      if (rows - i >= STRIP && count == PANEL)
        multiply_widest(&m, 0);
      else
        add_edge(m, least(STRIP, rows - i), count);
    }
  }
}

static void product_tile(const fg_product *p, int rows, int columns) {
  for (size_t j = 0; p->beta != 1 && j < (size_t)columns; j++) {
    double *c = p->c + j * p->ldc;
    if (p->beta == 0) memset(c, 0, sizeof(double) * rows);
    for (int i = 0; p->beta != 0 && i < rows; i++) c[i] *= p->beta;
  }
  for (int from = 0; from < p->k; from += DEPTH) {
    for (int top = 0; top < rows; top += HEIGHT)
      add_block(p, top, least(HEIGHT, rows - top), columns, from, least(DEPTH, p->k - from));
  }
}
