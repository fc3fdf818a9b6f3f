/* What the host and the device must agree on about a pass: families, modes and rows. */
#ifndef FG_PASS_H
#define FG_PASS_H

#include "types.h"

enum {
  FG_MAX_SHAPES = 64,
  FG_MAX_COORDINATES = 64,
  FG_LADDER_STEPS = 7,
  FG_SOLVE_SUMS = 3,
  FG_TABLE_COLUMNS = 17
};

/* Each list pairs its members with the names by which R asks for them. */

/* The row functions that are compiled. The commonest families have one each; the other built-in
   ones are composed at run time from a distribution and a link; those with several
   linear predictors are joint; a family that R evaluates comes as a table. A custom family,
   FG_CUSTOM, brings its own. */
#define FG_VARIANTS(X)                                                                             \
  X(FG_GAUSSIAN_IDENTITY, "gaussian identity")                                                     \
  X(FG_POISSON_LOG, "poisson log")                                                                 \
  X(FG_GAMMA_LOG, "Gamma log")                                                                     \
  X(FG_BINOMIAL_LOGIT, "binomial logit")                                                           \
  X(FG_BINOMIAL_PROBIT, "binomial probit")                                                         \
  X(FG_BINOMIAL_CLOGLOG, "binomial cloglog")                                                       \
  X(FG_COMPOSED, "composed")                                                                       \
  X(FG_JOINT, "joint")                                                                             \
  X(FG_TABULATED, "tabulated")

#define FG_DISTRIBUTIONS(X)                                                                        \
  X(FG_GAUSSIAN, "gaussian")                                                                       \
  X(FG_BINOMIAL, "binomial")                                                                       \
  X(FG_POISSON, "poisson")                                                                         \
  X(FG_GAMMA, "Gamma")                                                                             \
  X(FG_INVERSE_GAUSSIAN, "inverse.gaussian")                                                       \
  X(FG_TWEEDIE, "tweedie")                                                                         \
  X(FG_NEGATIVE_BINOMIAL, "negative binomial")                                                     \
  X(FG_BETA, "beta")                                                                               \
  X(FG_SCALED_T, "scaled t")                                                                       \
  X(FG_ORDERED, "ordered")                                                                         \
  X(FG_GAULSS, "gaulss")                                                                           \
  X(FG_GAMMALS, "gammals")                                                                         \
  X(FG_MULTINOM, "multinom")                                                                       \
  X(FG_MARGINAL_SLOPE, "marginal slope")                                                           \
  X(FG_OTHER, "other")

#define FG_LINKS(X)                                                                                \
  X(FG_POWER, "power")                                                                             \
  X(FG_LOG, "log")                                                                                 \
  X(FG_LOGIT, "logit")                                                                             \
  X(FG_PROBIT, "probit")                                                                           \
  X(FG_CLOGLOG, "cloglog")                                                                         \
  X(FG_CAUCHIT, "cauchit")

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
typedef enum { FG_VARIANTS(FG_ENUMERATOR) FG_CUSTOM } fg_variant;
typedef enum { FG_DISTRIBUTIONS(FG_ENUMERATOR) FG_N_DISTRIBUTIONS } fg_distribution;
typedef enum { FG_LINKS(FG_ENUMERATOR) FG_N_LINKS } fg_link;
typedef enum { FG_MODES(FG_ENUMERATOR) FG_N_MODES } fg_mode;

typedef struct {
  fg_variant variant;
  fg_distribution distribution;
  fg_link link;
  int quasi;
  double power;     /* FG_POWER: mu = eta^power */
  double guess;     /* the least first guess at a positive mean */
  double limits[2]; /* of the Tweedie power, the degrees of freedom, a scale or a spline's knots */
  int n_theta;      /* the distribution's own parameters, on an unbounded scale */

  /* FG_JOINT: a row's coordinates are its linear predictors, then theta, which here is made of
     coefficients: the score warp's `n_warp`, and the link deviation's. */
  int n_predictors;
  int n_warp;

  /* Set by fg_family_at(), which says what each distribution's shapes are. */
  double scale;
  double shape[FG_MAX_SHAPES];
  double bend; /* a shape's second derivative in theta, over its first */
} fg_family;

/* The entries of a joint row: see joint_row.h. */
FG_SHARED int fg_joint_terms(const fg_family *family) {
  const int count = family->n_predictors + family->n_theta;
  return FG_SOLVE_SUMS + count * (count + 3) / 2;
}

/* The score warp's knots run this far either way. */
#define FG_WARP_REACH 5.0

/* Cells per unit, for the score warp or else the link deviation. */
FG_SHARED double fg_spline_rate(const fg_family *family, int link) {
  if (!link) return (family->n_warp + 3) / (2 * FG_WARP_REACH);
  return (family->n_theta - family->n_warp + 3) / (family->limits[1] - family->limits[0]);
}

/* A tile of rows as a mode sees it. Column k of each array starts at k * ld. */
typedef struct {
  int64_t ld;
  int n_eta;
  int n_grams;
  int n_theta;    /* how many derivatives in theta are wanted: none, or all */
  int fisher;     /* the adjoint and detail modes are to use expected weights */
  int pair[2];    /* the two predictors whose leverage a joint adjoint pass has */
  double barrier; /* how far to move responses at the edge of their range: see fg_row_at() */
  fg_family family;
  const double *table; /* rows that the caller has evaluated: see fg_row_at() */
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

/* The place of entry (i, j) in a lower triangle that is packed by rows. */
FG_SHARED int fg_packed(int i, int j) { return i > j ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i; }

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
