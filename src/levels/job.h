/* What a back end adds to a pass whose last columns repeat for each level of a factor.

   It runs an ordinary pass on the pooled design, in which all levels share those `width` columns
   and their coefficients are zero. From each row of that pass it then works out the part that
   belongs to the row's level. engine.h describes the arrays. */
#ifndef FG_LEVELS_JOB_H
#define FG_LEVELS_JOB_H

#include <stddef.h>

#include "core/engine.h"

typedef struct {
  int margin; /* the factor */
  int n_levels, width;
  int rows;       /* of a matrix: the pooled design's columns */
  size_t columns; /* of the whole design */
  /* A pass with scores or Gram matrices runs on an engine whose rows are in order of level, level l
   * starting at starts[l]. It covers all of them, or on the CPU a batch of whole levels. */
  const int64_t *starts;
  const double *coef, *form;
  double *scores, *grams;
  int skipped; /* the levels before a batch, for which `grams` has no columns */
} fg_level_job;

/* The first of a level's columns, counting levels from 0. */
static inline size_t fg_level_column(const fg_level_job *job, int level) {
  return (size_t)(job->rows - job->width) + (size_t)level * job->width;
}

/* Overwrites the results of the pooled pass, and those of each level that has rows. */
typedef fg_status fg_pooled_run(fg_engine *engine, fg_context *context, const fg_pass *pooled,
                                const fg_level_job *job);

#endif
