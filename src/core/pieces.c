#include "pieces.h"

#include "dense.h"

/* Where a piece lies in t. */
typedef struct {
  size_t top, left;
  int rows, columns;
} place;

static place place_of(const fg_piece *piece, int transposed) {
  if (transposed) return (place){piece->first, piece->raw_first, piece->count, piece->raw_count};
  return (place){piece->raw_first, piece->first, piece->raw_count, piece->count};
}

void fg_pieces_times(fg_pieces t, int columns, const double *x, int ldx, double *out, int ld_out) {
  for (int i = 0; i < t.count; i++) {
    const fg_piece *piece = &t.pieces[i];
    const place at = place_of(piece, t.transposed);
    fg_gemm(t.transposed ? "TN" : "NN", at.rows, columns, at.columns, 1, piece->matrix,
            piece->raw_count, x + at.left, ldx, 0, out + at.top, ld_out);
  }
}

void fg_times_pieces(int rows, const double *x, fg_pieces t, int symmetric, double *out) {
  const char *ops = t.transposed ? "NN" : "NT";
  for (int i = 0; i < t.count; i++) {
    const fg_piece *piece = &t.pieces[i];
    const place at = place_of(piece, t.transposed);
    const double *from = x + at.left * rows;
    double *to = out + at.top * rows;
    const size_t below = symmetric ? at.top + at.rows : 0;
    if (symmetric) {
      fg_gemm_lower(ops, at.rows, at.columns, from + at.top, rows, piece->matrix, piece->raw_count,
                    to + at.top, rows);
    }
    fg_gemm(ops, rows - (int)below, at.rows, at.columns, 1, from + below, rows, piece->matrix,
            piece->raw_count, 0, to + below, rows);
  }
  if (symmetric) fg_mirror(rows, out, 0);
}
