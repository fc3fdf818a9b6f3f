/* A sample of distinct points that depends only on which points there are. */
#ifndef FG_SKETCH_H
#define FG_SKETCH_H

#include <stdint.h>

#include "core/arena.h"

/* Writes one row number for each of the `most` distinct points whose hashes are least, in order of
   hash, and their count. The sketch of several sketches is the sketch of all their points. `rows`
   has room for `most`. */
fg_status fg_sketch(const double *const *x, int dimension, int64_t n, int64_t most, fg_arena *arena,
                    int64_t *rows, int64_t *count);

#endif
