/* A second engine that holds a pass's rows in order of level. There each level's sums come from
   adjacent rows, so one thread can take them and memory is read and written in order. */
#ifndef FG_LEVELS_SORTED_H
#define FG_LEVELS_SORTED_H

#include "core/arena.h"
#include "core/engine.h"

/* Starts as {0}. */
typedef struct {
  int ready;
  int margin;
  int64_t stride, first, count;
  int64_t *starts;    /* of each level, and then the count */
  int64_t *positions; /* of its rows in the pass's range */
  fg_engine engine;
  fg_arena arena;
} fg_sorted;

/* Makes `sorted` hold the rows of `pass`, unless it already does. */
fg_status fg_sort_rows(fg_sorted *sorted, const fg_engine *engine, fg_context *context,
                       const fg_pass *pass, int margin);

/* Safe when repeated. */
void fg_sorted_release(fg_sorted *sorted);

#endif
