/* What the host and the device must agree on about a pass: families, modes and rows. */
#ifndef FG_PASS_H
#define FG_PASS_H

#include "types.h"

enum { FG_MAX_PARAMETERS = 4, FG_LADDER_STEPS = 7 };

/* Each family with its link, and the name by which R asks for it. */
#define FG_FAMILIES(X)                                                                             \
  X(FG_GAUSSIAN_IDENTITY, "gaussian identity")                                                     \
  X(FG_POISSON_LOG, "poisson log")                                                                 \
  X(FG_GAMMA_LOG, "Gamma log")                                                                     \
  X(FG_BINOMIAL_LOGIT, "binomial logit")                                                           \
  X(FG_BINOMIAL_PROBIT, "binomial probit")                                                         \
  X(FG_BINOMIAL_CLOGLOG, "binomial cloglog")

/* What a pass computes from each row: see modes.h. */
#define FG_MODES(X)                                                                                \
  X(FG_MOMENTS, "moments")                                                                         \
  X(FG_START, "start")                                                                             \
  X(FG_NEWTON, "newton")                                                                           \
  X(FG_FISHER, "fisher")                                                                           \
  X(FG_LADDER, "ladder")                                                                           \
  X(FG_ADJOINT, "adjoint")                                                                         \
  X(FG_CURVATURE, "curvature")                                                                     \
  X(FG_SATURATED, "saturated")                                                                     \
  X(FG_FITTED, "fitted")                                                                           \
  X(FG_PREDICT, "predict")                                                                         \
  X(FG_DETAIL, "detail")

#define FG_ENUMERATOR(id, name) id,
typedef enum { FG_FAMILIES(FG_ENUMERATOR) FG_N_FAMILIES } fg_family;
typedef enum { FG_MODES(FG_ENUMERATOR) FG_N_MODES } fg_mode;

/* A tile of rows as a mode sees it. Column k of each array starts at k * ld. */
typedef struct {
  int64_t ld;
  int n_eta;
  int n_grams;
  double parameters[FG_MAX_PARAMETERS]; /* the scale, then the family's own */
  const double *y;
  const double *prior;  /* prior weights */
  const double *trials; /* binomial totals */
  const double *offset;
  const double *eta;      /* X times each coefficient vector, without the offset */
  const double *leverage; /* x'Ax, or 0 if the pass has no A */
  double *terms;          /* to be summed over rows */
  double *score;          /* each s gives X's */
  double *weight;         /* each w gives X' diag(w) X */
  double *output;         /* returned row by row */
} fg_rows;

/* A subsample takes one run of 8 rows, a cache line, from every `stride` runs. The run is picked
   by a hash, since a fixed position would alias with periodic data. */
FG_SHARED int64_t fg_sample_size(int64_t n, int64_t stride) {
  return stride == 1 ? n : n / (8 * stride) * 8;
}

FG_SHARED int64_t fg_sample_row(int64_t i, int64_t stride) {
  const uint64_t run = (uint64_t)i / 8;
  uint64_t hash = (run + 1) * 0x9e3779b97f4a7c15ULL;
  hash = (hash ^ (hash >> 31)) * 0xbf58476d1ce4e5b9ULL;
  const uint64_t pick = ((hash >> 32) * (uint64_t)stride) >> 32;
  return (int64_t)(run * (uint64_t)stride + pick) * 8 + i % 8;
}

#endif
