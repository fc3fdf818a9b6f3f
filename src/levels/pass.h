/* Passes on a design with levels, for any back end that can run the pooled pass of job.h. */
#ifndef FG_LEVELS_PASS_H
#define FG_LEVELS_PASS_H

#include "job.h"
#include "sorted.h"

/* A back end keeps one, which starts as {0}. A fit goes back and forth between all the rows and
   some of them. */
typedef struct {
  fg_sorted all, some;
} fg_level_cache;

/* Runs any pass, with levels or without. */
fg_status fg_run_with_levels(fg_engine *engine, fg_context *context, const fg_pass *pass,
                             fg_level_cache *cache, fg_pooled_run *run);

void fg_level_cache_release(fg_level_cache *cache);

#endif
