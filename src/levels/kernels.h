/* The inner loops of the algebra on levels, written once (loops.h) and compiled for each
   instruction set. A strip is row-major, with a row for each coefficient of a few levels. Its pitch
   is a multiple of FG_WIDEST, and it has room for a multiple of FG_WIDEST rows. */
#ifndef FG_LEVELS_KERNELS_H
#define FG_LEVELS_KERNELS_H

#include "cpu/kernels.h"

/* A column-major matrix of `rows` by `columns` for each of `count` levels, `step` apart. */
typedef struct {
  const double *values;
  int rows, columns, count;
  size_t step;
} fg_level_blocks;

typedef struct {
  /* sum += a'b, which is pitch by pitch; if `upper`, its upper triangle alone is complete. */
  void (*add_cross)(const double *a, const double *b, int rows, int pitch, int upper, double *sum);
  /* out = a b, for b row-major with `depth` rows. */
  void (*times)(const double *a, int rows, int a_pitch, int depth, const double *b, int pitch,
                double *out);
  /* Each level's rows of `out` are its block times its rows of `a`. */
  void (*combine)(const fg_level_blocks *blocks, const double *a, int pitch, double *out);
  /* Each level's block of `out` is its rows of `a` times the transpose of its rows of `b`. */
  void (*block_dots)(int count, int width, const double *a, const double *b, int pitch,
                     double *out);
  /* out = a v and sum += a'u, for rows of `a` that are only `ld` apart. Both read `pitch` entries
     of each row, so `v` must end in zeros and the end of `sum` means nothing. */
  void (*times_vector)(const double *a, int rows, size_t ld, const double *v, int pitch,
                       double *out);
  void (*add_rows)(const double *a, int rows, size_t ld, const double *u, int pitch, double *sum);
  /* Copies the first `length` entries of such rows into a strip, with zeros after them. */
  void (*load)(const double *a, int rows, size_t ld, int length, int pitch, double *out);
  double (*dot)(size_t n, const double *x, const double *y);
} fg_level_kernels;

extern const fg_level_kernels fg_level_baseline, fg_level_avx2, fg_level_avx512;

#endif
