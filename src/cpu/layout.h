/* How the CPU holds a design's rows and sums.

   A block with no zeros is part of one dense, row-major tile. Any other block is a few runs per
   row: a column and the values of four adjacent columns (or of one, for factors). X'WX then
   costs what the nonzeros cost. Sums over runs are kept four lanes to a starting column, so that
   two rows update either the same vector or disjoint ones: partly overlapping vectors would
   stall the processor's store forwarding. Folding adds the lanes into the ordinary matrix.
   In a vector, a factor's four lanes take turns, so that rows of one level do not wait in line.

   The dense tile has one column of ones, at its right, for every constant column of the design.
   A pass with no matrix needs no row of a spline, only the row's cell and its place there. */
#ifndef FG_LAYOUT_H
#define FG_LAYOUT_H

#include "core/arena.h"
#include "core/engine.h"

enum { FG_TILE = 128, FG_WIDEST = 8 };

static inline int fg_round_up(int count, int multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

/* For equal buckets of a spline's input, the number of knots in earlier buckets. */
typedef struct {
  double low, rate, last;
  const uint16_t *below;
} fg_cell_guide;

/* A margin with what passes keep for it. */
typedef struct {
  fg_margin basis; /* its `coef` has rows of `pitch` */
  int padded;      /* the width in whole quads: evaluating a row writes this many values */
  int pitch;
  double *values; /* of a radial margin, by row, if the budget allows */

  /* The rest are a spline's. */
  const fg_margin *whole; /* with its table as given */
  uint16_t *cells;        /* by row */
  const double *origins;  /* by cell */
  fg_cell_guide guide;
  /* 2 if the last columns are `constant` and `slope` times the input. `coef` then lacks them. */
  int straight;
  double constant, slope;
  /* If these are given, the spline is a natural cubic one, and `coef` has two rows for each end of
     a cell: the values, and -1/6 of the second derivatives. That is half the table, for the caches.
   */
  const double *ends;
} fg_cpu_margin;

static inline int fg_curved_width(const fg_cpu_margin *margin) {
  return margin->basis.width - margin->straight;
}

typedef struct {
  const fg_block *block;
  int lanes;    /* 0 if dense, or else the length of its runs: 1 or 4 */
  int position; /* dense: its column in the tile; otherwise its first run */
  int width;    /* dense: how many columns it has from there */
  int line;     /* dense: the column for the input of a spline with `straight` ones, or 0 */
  int terms;    /* if its one run is a spline's cells and the rows' places in them: 1 or 4 */
  int n_runs;
  size_t span;        /* its columns, with room for a run that starts in the last */
  size_t in_vector;   /* where its [span][4] sums start in a vector */
  size_t with_dense;  /* where its [span][dense_padded] sums start in a matrix */
  size_t *with_slots; /* the same for [span][span of slot a][lanes], for each sparse a up to it */
} fg_slot;

/* A dense column of the design is `scale` times one of the tile's. */
typedef struct {
  int column, position;
  double scale;
} fg_dense_column;

typedef struct {
  const fg_design *design;
  const fg_cpu_margin *margins;
  int n_slots, first_sparse;
  fg_slot *slots; /* dense, then factors, then quads */
  int dense_width, dense_padded;
  int ld;                  /* of the dense tile, with room for a last overhanging store */
  int ones;                /* the column of ones, or -1 */
  int n_dense, n_adjacent; /* the latter come first, and are within the slots' widths */
  fg_dense_column *dense_columns;
  int n_runs;
  int margin_width; /* the most that the margins of one block need between them */
  int radial_width; /* the most centres and monomials of any margin without kept values */
  size_t vector_size, matrix_size;
} fg_layout;

/* Then a run meets the dense part in sums that are laid out as in a vector. */
static inline int fg_has_only_ones(const fg_layout *layout) { return layout->ones == 0; }

/* A spline with at most `most_cells` is held by cell. That must be 0 for a pass with a matrix. */
fg_status fg_layout_init(fg_layout *layout, const fg_design *design, const fg_cpu_margin *margins,
                         int64_t most_cells, fg_arena *arena);

/* Spreading prepares coefficients or a symmetric form for a pass; folding finishes its sums.
   All four add to their destination. */
void fg_spread_vector(const fg_layout *layout, const double *plain, double *laid_out);
void fg_fold_vector(const fg_layout *layout, const double *laid_out, double *plain);
void fg_spread_matrix(const fg_layout *layout, const double *plain, double *laid_out);
void fg_fold_matrix(const fg_layout *layout, const double *laid_out, double *plain);

#endif
