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

/* A row-major matrix of `depth` rows that multiplies strips. Unless `bands` is NULL, the nonzeros
   of each FG_WIDEST columns lie from row bands[i][0] up to bands[i][1]. */
typedef struct {
  double *values;
  int depth, pitch;
  int (*bands)[2];
} fg_strip_map;

/* Rows as a matrix with levels holds them, end to end. */
typedef struct {
  const double *values;
  int count, length;
} fg_packed_rows;

typedef struct {
  /* sum += a'b, which is pitch by pitch; if `upper`, its upper triangle alone is complete. */
  void (*add_cross)(const double *a, const double *b, int rows, int pitch, int upper, double *sum);
  /* out = a b. */
  void (*times)(const double *a, int rows, int a_pitch, const fg_strip_map *b, double *out);
  /* Each level's rows of `out` are its block times its rows of `a`. */
  void (*combine)(const fg_level_blocks *blocks, const double *a, int pitch, double *out);
  /* Each level's block of `out` is its rows of `a` times the transpose of its rows of `b`. */
  void (*block_dots)(int count, int width, const double *a, const double *b, int pitch,
                     double *out);
  /* out = a v and sum += a'u, over whole rows. */
  void (*times_vector)(const fg_packed_rows *a, const double *v, double *out);
  void (*add_rows)(const fg_packed_rows *a, const double *u, double *sum);
  /* Into a strip, with zeros after each row, combining them unless `blocks` is NULL; and back. */
  void (*load)(const fg_packed_rows *a, const fg_level_blocks *blocks, int pitch, double *out);
  void (*store)(const double *a, int rows, int pitch, int length, double *out);
  /* y -= b, and then b = y - b, over whole vectors. */
  void (*subtract_twice)(size_t n, double *y, double *b);
  double (*dot)(size_t n, const double *x, const double *y);
} fg_level_kernels;

extern const fg_level_kernels fg_level_baseline, fg_level_avx2, fg_level_avx512;

#endif
