/* Products with a block-diagonal matrix T, whose rows are "raw" and whose columns are "working". */
#ifndef FG_PIECES_H
#define FG_PIECES_H

/* A diagonal block of T. */
typedef struct {
  int raw_first, raw_count;
  int first, count;
  const double *matrix; /* raw_count by count */
} fg_piece;

/* T, or its transpose. */
typedef struct {
  int count;
  const fg_piece *pieces;
  int transposed;
} fg_pieces;

/* out = t x, for x of `columns` columns. Rows that no piece covers are left as they were. */
void fg_pieces_times(fg_pieces t, int columns, const double *x, int ldx, double *out, int ld_out);

/* out = x t', for x of `rows` rows. A result that is known to be `symmetric` takes half the work,
   and is exactly so. */
void fg_times_pieces(int rows, const double *x, fg_pieces t, int symmetric, double *out);

#endif
