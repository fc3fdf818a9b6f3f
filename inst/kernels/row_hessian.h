/* What the host and the device must agree on about H = sum P_i' H_i P_i.

   H_i is r by r. Its first m coordinates are linear predictors, each with a design; the others are
   coefficients themselves, and come last among the p. Their part of H_i is the same function of
   the coefficients in every row, so it is kept only as a sum, the corner.

   A row's fields are its design values, then H_i[k, k..r) for each k < m. Rows are stored in
   panels, [panel][field][FG_PANEL], and the last is padded with zeros. */
#ifndef FG_ROW_HESSIAN_H
#define FG_ROW_HESSIAN_H

#include "types.h"

enum { FG_PANEL = 16 };

typedef struct {
  int64_t n;
  int r, m, p;
  const int *starts; /* design k has the coefficients [starts[k], starts[k + 1]) */
  const double *panels;
  const double *corner; /* r - m by r - m */
} fg_row_hessian;

/* Added to H. At most one is not NULL. */
typedef struct {
  const double *matrix, *diagonal;
} fg_added_penalty;

FG_SHARED int fg_design_columns(const fg_row_hessian *h) { return h->p - (h->r - h->m); }

/* The field of H_i[k, l], for k <= l. */
FG_SHARED int64_t fg_block_field(const fg_row_hessian *h, int64_t k, int64_t l) {
  return fg_design_columns(h) + k * h->r - k * (k + 1) / 2 + l;
}

FG_SHARED int64_t fg_panel_size(const fg_row_hessian *h) {
  return FG_PANEL * fg_block_field(h, h->m, h->m);
}

FG_SHARED int64_t fg_panel_count(const fg_row_hessian *h) {
  return (h->n + FG_PANEL - 1) / FG_PANEL;
}

#endif
