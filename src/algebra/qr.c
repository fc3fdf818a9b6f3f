/* Triangular factors of matrices that may lack full rank. */
#include <math.h>
#include <string.h>

#include "tiles.h"

enum { WIDEST_PANEL = FG_QR_WORK, COLUMNS = 64 };

/* Reflectors I - v t v', with v of `height` by `count`. */
typedef struct {
  int height, count, ld;
  double *v;
  double tau[WIDEST_PANEL];
} reflectors;

/* Applies the transpose to `columns` columns of c. */
static void reflect(const reflectors *r, int columns, double *c, double *work) {
  const int count = r->count;
  const size_t ld = r->ld;
  const double one = 1;
  double t[WIDEST_PANEL * WIDEST_PANEL];
  double kept[WIDEST_PANEL * WIDEST_PANEL];
  /* The top of v has the triangle where its own zeros and ones belong. */
  for (size_t j = 0; j < (size_t)count; j++) {
    memcpy(kept + j * count, r->v + j * ld, sizeof(double) * (j + 1));
    memset(r->v + j * ld, 0, sizeof(double) * j);
    r->v[j + j * ld] = 1;
  }
  F77_CALL(dlarft)("F", "C", &r->height, &count, r->v, &r->ld, r->tau, t, &count FCONE FCONE);
  const fg_cuts cuts = fg_cut(columns, COLUMNS);
  FG_PARALLEL_FOR(fg_algebra_threads(cuts.count), schedule(dynamic))
  for (int j = 0; j < cuts.count; j++) {
    const int width = fg_span_of(cuts, j);
    const size_t left = (size_t)j * cuts.step;
    double *own = c + left * ld;
    double *w = work + left * count;
    fg_product_tile(&(fg_product){"TN", r->height, 1, 0, own, r->v, w, r->ld, r->ld, width}, 0,
                    width, 0, count);
    F77_CALL(dtrmm)
    ("R", "U", "N", "N", &width, &count, &one, t, &count, w, &width FCONE FCONE FCONE FCONE);
    fg_product_tile(&(fg_product){"NT", count, -1, 1, r->v, w, own, r->ld, width, r->ld}, 0,
                    r->height, 0, width);
  }
  for (size_t j = 0; j < (size_t)count; j++)
    memcpy(r->v + j * ld, kept + j * count, sizeof(double) * (j + 1));
}

/* dgeqrf() would leave the last 128 columns to unblocked code, and most designs have few more. */
int fg_qr_in_order(int m, int n, double *a, int ld, double *work, double *floors) {
  const int panel = n > 400 ? WIDEST_PANEL : (n > 50 ? 16 : 8);
  const int one = 1;
  int rank = 0;
  for (int left = 0; left < n; left += panel) {
    const int end = n - left < panel ? n : left + panel;
    const int top = rank;
    /* Zeros beneath a panel stay, so a matrix that is triangular by blocks is quickly done. */
    const int filled = fg_reach(a + (size_t)left * ld, end - left, ld, 1, m);
    const int bottom = (int)fmin(m, fmax(filled, top + end - left));
    reflectors r = {bottom - top, 0, ld, a + top + (size_t)top * ld, {0}};
    for (int j = left; j < end; j++) {
      const int length = bottom - rank;
      const int rest = end - j - 1;
      double *column = a + (size_t)j * ld;
      double *v = a + rank + (size_t)rank * ld;
      if (floors && !(F77_CALL(dnrm2)(&length, column + rank, &one) > floors[j])) {
        floors[j] = -1;
        continue;
      }
      if (j > rank) memcpy(v - rank, column, sizeof(double) * m);
      double *tau = &r.tau[r.count++];
      F77_CALL(dlarfg)(&length, v, v + 1, &one, tau);
      const double diagonal = *v;
      *v = 1;
      if (rest > 0)
        F77_CALL(dlarf)("L", &length, &rest, v, &one, tau, column + ld + rank, &ld, work FCONE);
      *v = diagonal;
      rank++;
    }
    if (end < n && r.count > 0) reflect(&r, n - end, a + top + (size_t)end * ld, work);
  }
  return rank;
}

void fg_qr(int m, int n, double *a, int ld, double *work) {
  fg_qr_in_order(m, n, a, ld, work, NULL);
}
