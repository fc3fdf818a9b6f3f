/* The boundary between the fitting algorithm and whatever holds the rows. */
#ifndef FG_ENGINE_H
#define FG_ENGINE_H

#include <stddef.h>

#include "pass.h"
#include "pcg.h"
#include "status.h"

typedef void fg_row_loop(fg_mode mode, const fg_rows *rows, int count);

/* The rows, in host memory that outlives the engine. */
typedef struct {
  int64_t n;
  int n_margins;
  const fg_margin *margins;
  fg_family family;
  const double *theta;       /* the family's parameters, unless a pass has others */
  const char *custom_source; /* FG_CUSTOM: see custom.h */
  fg_row_loop *custom_loop;  /* that source compiled, on the CPU */
  const double *y;           /* NULL: 0 */
  const double *prior;       /* NULL: 1 */
  const double *trials;      /* NULL: the prior weights */
  const double *offset;      /* NULL: 0 */
} fg_data;

/* A raw model matrix X: blocks side by side. A joint model's design is `stacked`: it has each
   predictor's blocks in turn, and then a column for each of the family's theta. */
typedef struct {
  int n_blocks;
  const fg_block *blocks;
  int columns;
  /* NULL unless stacked. For each block, its predictor counted from 1, negated for an offset. */
  const int *predictors;
  /* The last `level_width` columns of the blocks may repeat for each of the `n_levels` of the
     factor `level_margin`, and `columns` counts them all. A row has nonzeros only in its own
     level's. */
  int n_levels, level_width, level_margin;
} fg_design;

/* Levels never meet, so a symmetric matrix over a design has rows only for the shared columns and
   for one level: in each level's columns, its own. In the shared columns those rows mean nothing.
 */
static inline int fg_matrix_rows(const fg_design *design) {
  return design->columns - (design->n_levels - 1) * design->level_width;
}

static inline size_t fg_matrix_size(const fg_design *design) {
  return (size_t)fg_matrix_rows(design) * design->columns;
}

/* Takes the columns of Gram matrices that belong to `count` levels from `first`. They lie where the
   first levels' would, and the levels come in order. */
typedef struct {
  void (*take)(void *owner, int first, int count);
  void *owner;
} fg_level_sink;

/* One sweep over the rows. Apart from `outputs` the results are sums, so passes over disjoint
   rows add. Matrices are column-major, in host memory, and vectors have design->columns.

   Each coefficient vector gives every row one linear predictor, and the mode decides what they
   mean: separate fits, a point and a direction, or the several predictors of one model. */
typedef struct {
  fg_mode mode;
  const fg_design *design;
  int64_t stride;       /* 1 for all rows, or see fg_sample_row() */
  int64_t first, count; /* a range of that subsample, from a multiple of 8; a count of 0 stands for
                           all of it */
  double scale;
  const double *theta; /* NULL for the data's */
  int in_theta;        /* derivatives in theta are wanted too */
  int fisher;          /* see fg_rows */
  int pair[2];         /* likewise */
  double barrier;      /* likewise */
  int n_table;
  const double *table; /* likewise: n_table columns, over the range */
  int n_coef;
  const double *coef;
  const double *form; /* the symmetric A of the leverages x'Ax, or NULL */
  /* Unless it is NULL, a back end may choose to hand every level's part of `grams` to this, a batch
     at a time, so that most of that memory is never touched. */
  const fg_level_sink *sink;

  /* Set by fg_pass_shape(). */
  fg_rows rows; /* all but its arrays */
  int n_sums, n_scores, n_grams, n_outputs;

  double *sums;
  double *scores;
  double *grams;          /* symmetric, stored whole: see fg_matrix_rows() */
  double *const *outputs; /* each one value per row of the range, or NULL if unwanted */
} fg_pass;

typedef struct fg_engine fg_engine;

typedef struct {
  /* Prepares engine->data for passes, keeping whatever it needs in engine->state. */
  fg_status (*attach)(fg_engine *engine, fg_context *context);
  /* Overwrites the pass's results. Equal inputs give equal bits, at any thread count. */
  fg_status (*run)(fg_engine *engine, fg_context *context, const fg_pass *pass);
  /* The infinity norm of a block, after its margin m is multiplied by the matrix whose
     transpose is maps[m], of sizes[m] rows. mgcv scales penalties by it. */
  fg_status (*extent)(fg_engine *engine, fg_context *context, const fg_block *block,
                      const double *const *maps, const int *sizes, double *norm);
  /* Safe after a failed attach, and when repeated. */
  void (*release)(fg_engine *engine);
  /* Conjugate gradients on a dense matrix of p by p, or NULL to leave them to the host. */
  fg_status (*iterate)(const fg_engine *engine, fg_context *context, int p, const double *matrix,
                       const double *diagonal, const double *b, fg_pcg_state *state, double *x);
} fg_backend;

struct fg_engine {
  const fg_backend *backend;
  fg_data data;
  int threads;
  double cache_bytes;  /* what may be spent on keeping costly margins between passes */
  const void *options; /* the back end's own, which outlive the engine */
  void *state;
};

/* Completes a request: its range, its family's shapes and the counts of its results. */
void fg_pass_shape(fg_pass *pass, const fg_data *data, int want_grams);

/* Runs a pass that has its shape. A back end never sees a stacked design. */
fg_status fg_run(fg_engine *engine, fg_context *context, const fg_pass *pass);

/* Gives a block its place at the right of a design. */
void fg_design_append(fg_design *design, fg_block *block, const fg_margin *margins);

/* Makes the last `width` columns of a design repeat for each level of a factor. */
void fg_design_repeat(fg_design *design, int width, int margin, const fg_margin *margins);

/* For a matrix over the design: adds to its diagonal, and adds alpha times its product with v to
   `out`. */
void fg_matrix_add_diagonal(const fg_design *design, const double *diagonal, double *matrix);
void fg_matrix_add_product(const fg_design *design, double alpha, const double *matrix,
                           const double *v, double *out);

#endif
