/* What set-up needs to know about whole columns, faster than R finds it. */
#ifndef FG_COLUMNS_H
#define FG_COLUMNS_H

#include <stdint.h>

#include "core/arena.h"

/* Over the values that are not NaN; `low` exceeds `high` if there are none. `rest` is what
   rounding took from the sum. */
typedef struct {
  double low, high, sum, rest;
  int64_t missing;
} fg_summary;

fg_summary fg_summarise(const double *x, int64_t n, int threads);

/* Writes the sum over `divisor`, correctly rounded, and then what that rounding took. Which values
   become equal when they are centred depends on the last bit of their mean. */
void fg_divide_sum(fg_summary summary, double divisor, double *quotient);

/* Sorts finite values into `sorted`. */
fg_status fg_sort(const double *x, int64_t n, int threads, fg_arena *arena, double *sorted);

/* The rank, from 0, of the median of n values. */
int64_t fg_median_rank(int64_t n);

/* The value at `rank`, from 0, among finite values and NaN, which comes last. */
fg_status fg_select(const double *x, int64_t n, int64_t rank, int threads, fg_arena *arena,
                    double *value);

enum { FG_PARTS = 64 };

/* Distinct values in ascending order. Part k of them starts at values + starts[k], and before[k]
   come before it. */
typedef struct {
  const double *values;
  int64_t starts[FG_PARTS], before[FG_PARTS + 1];
} fg_distinct;

/* Subtracts `shift` from sorted values and drops repeats, in place. */
void fg_find_distinct(double *sorted, int64_t n, double shift, int threads, fg_distinct *distinct);

/* `rank` counts from 0, up to before[FG_PARTS]. */
double fg_distinct_at(const fg_distinct *distinct, int64_t rank);

/* Moves the parts together, at the start of the `values` in which they lie. */
void fg_close_gaps(const fg_distinct *distinct, double *values);

/* mgcv orders the points of a thin-plate spline in two or more dimensions by their coordinates
   as text, and its knots are a sample from that order. Writes one row number, from 1, for each
   distinct point, in that order, and their count. `scipen` is R's option. */
fg_status fg_text_order(const double *const *x, const double *shift, int dimension, int64_t n,
                        int scipen, int threads, fg_arena *arena, double *rows, int64_t *count);

#endif
