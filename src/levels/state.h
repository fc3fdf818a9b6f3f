/* What system.c and inverse.c share.

   G has a corner for the shared columns, the levels' rows B beside it, and a block D for each
   level. With E the inverse of D plus its penalty and K = E B, the Schur complement C is the
   penalised corner less B'K. With W its inverse and Z = [I; -K], the inverse of H is diag(0, E) + Z
   W Z'. */
#ifndef FG_LEVELS_STATE_H
#define FG_LEVELS_STATE_H

#include "change.h"
#include "core/system.h"
#include "edf.h"
#include "strips.h"

enum { SPARE_BUFFERS = 4, BUFFERS_PER_PART = 2 };

typedef struct {
  fg_system base;
  fg_model corner_model;
  fg_level_shape shape;
  size_t p, pitch;
  fg_level_change to_working, to_raw;
  fg_strips strips;
  double *gram, *own;      /* `own` repeats each D, for speed */
  double *eliminated;      /* the levels' penalty in the next two; NaN after a load */
  double *inverses;        /* E */
  double *schur;           /* B'K, pitch by pitch, and then the levels' log determinant */
  double *factor;          /* of C */
  double *reduced;         /* the factor whose determinant counts: `factor`, except under ML */
  double *inverse;         /* W */
  fg_strip_map by_inverse; /* -W */
  int *penalised;
  int *touches; /* whether each part of a trace has entries for the levels */
  int inverted;
  int taken; /* how many levels the next traces have in `trace_sums` */
  double *trace_sums;
  fg_edf_work edf;
  double *totals, *vectors, *products, *square, *scratch;
} level_system;

typedef struct {
  const level_system *system;
  const double *in;
  double *out;
  int count;
  int skipped; /* the levels for which `in` has no columns */
  const fg_penalty *parts;
} task;

static inline void add_penalty(const level_system *s, const fg_strip *strip, const double *penalty,
                               double *blocks) {
  const size_t k = s->shape.width;
  penalty += fg_shape_column(s->shape, strip->first);
  for (size_t a = 0; a < k; a++) {
    for (size_t r = a; r < strip->count * k; r += k) blocks[r * k + a] += penalty[r];
  }
}

static inline void add_corner_penalty(const level_system *s, const fg_penalty *penalty,
                                      double *corner) {
  fg_penalty own = *penalty;
  own.model = &s->corner_model;
  fg_penalty_add_to(&own, corner);
}

static inline size_t trace_totals(size_t pitch, size_t count) {
  return count * (pitch * pitch + 1 + count);
}

/* As core/system.h's `take_levels` and `traces`. */
void fg_take_levels(fg_system *system, int count, const fg_penalty *parts, const double *raw_grams,
                    int first_level, int n_levels);
void fg_level_traces(fg_system *system, int count, const fg_penalty *parts, double *raw_grams,
                     double *single, double *pairs);
/* The entries of the inverse that a row can meet, in the raw basis. */
void fg_level_raw_inverse(fg_system *system, double *raw);

#endif
