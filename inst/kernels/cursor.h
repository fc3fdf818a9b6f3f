/* Reading and writing one row of a tile, or one vector of rows. */
#ifndef FG_CURSOR_H
#define FG_CURSOR_H

#include "pass.h"
#include "special.h"

/* The position in a tile, with the columns that nearly every mode reads. */
typedef struct {
  fg_variant variant;
  const fg_rows *rows;
  const fg_family *family;
  int64_t i;
  fg_real y, prior, offset;
} fg_cursor;

FG_ROW fg_real fg_get(const fg_cursor *at, const double *columns, int k) {
  return fg_load(columns + k * at->rows->ld + at->i);
}

FG_ROW void fg_put(const fg_cursor *at, double *columns, int k, fg_real value) {
  fg_store(columns + k * at->rows->ld + at->i, value);
}

FG_ROW void fg_put_weighted(const fg_cursor *at, double *columns, int k, fg_real value) {
  fg_put(at, columns, k, fg_weigh(at->prior, value));
}

/* For terms that already allow for the weight: a row of weight zero still counts for nothing. */
FG_ROW void fg_put_if_weighted(const fg_cursor *at, double *columns, int k, fg_real value) {
  fg_put(at, columns, k, fg_select(at->prior > 0.0, value, fg_splat(0)));
}

FG_ROW fg_real fg_eta(const fg_cursor *at, int k) {
  return fg_get(at, at->rows->eta, k) + at->offset;
}

#endif
