/* The R factor of a tall matrix, by Householder QR of one tile of rows at a time beneath the
   triangle so far. The matrix is never copied whole. */
#ifndef FG_TRIANGLE_H
#define FG_TRIANGLE_H

#include <stdint.h>

#include "core/arena.h"

/* sqrt(weights) times the columns. `weights` may be NULL. */
typedef struct {
  int64_t n;
  int columns;
  const double *const *x;
  const double *weights;
  int threads;
} fg_tall;

/* `r` is columns by columns, with zeros below its diagonal. */
fg_status fg_triangle(const fg_tall *tall, fg_context *context, fg_arena *arena, double *r);

#endif
