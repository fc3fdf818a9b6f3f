/* Transposes a square of vectors in registers, by exchanging ever larger blocks. */
#ifndef FG_TRANSPOSE_H
#define FG_TRANSPOSE_H

/* It uses what vector.h defines. */

#if FG_LANES == 2
#define FG_EACH_LANE(f, h) f(0, h), f(1, h)
#elif FG_LANES == 4
#define FG_EACH_LANE(f, h) f(0, h), f(1, h), f(2, h), f(3, h)
#else
#define FG_EACH_LANE(f, h) f(0, h), f(1, h), f(2, h), f(3, h), f(4, h), f(5, h), f(6, h), f(7, h)
#endif

#ifdef __clang__
#define FG_SHUFFLE(a, b, f, h) __builtin_shufflevector(a, b, FG_EACH_LANE(f, h))
#else
#define FG_SHUFFLE(a, b, f, h) __builtin_shuffle(a, b, (fg_bits){FG_EACH_LANE(f, h)})
#endif

#define FG_FROM_LOW(i, h) ((i) + ((i) & (h) ? FG_LANES - (h) : 0))
#define FG_FROM_HIGH(i, h) (FG_FROM_LOW(i, h) + (h))

/* A macro, since a shuffle's lanes must be literal. */
#define FG_EXCHANGE(rows, h)                                                                       \
  FG_UNROLL                                                                                        \
  for (int i = 0; i < FG_LANES; i++) {                                                             \
    if (i & (h)) continue;                                                                         \
    const fg_real a = (rows)[i];                                                                   \
    const fg_real b = (rows)[i + (h)];                                                             \
    (rows)[i] = FG_SHUFFLE(a, b, FG_FROM_LOW, h);                                                  \
    (rows)[i + (h)] = FG_SHUFFLE(a, b, FG_FROM_HIGH, h);                                           \
  }

FG_ROW void fg_transpose(fg_real *rows) {
  FG_EXCHANGE(rows, 1)
#if FG_LANES > 2
  FG_EXCHANGE(rows, 2)
#endif
#if FG_LANES > 4
  FG_EXCHANGE(rows, 4)
#endif
}

#define FG_ADD_ACROSS(rows, h)                                                                     \
  FG_UNROLL                                                                                        \
  for (int i = 0; i < FG_LANES; i += 2 * (h)) {                                                    \
    (rows)[i] = FG_SHUFFLE((rows)[i], (rows)[i + (h)], FG_FROM_LOW, h) +                           \
                FG_SHUFFLE((rows)[i], (rows)[i + (h)], FG_FROM_HIGH, h);                           \
  }

/* The sum of each vector's lanes, in the lane of its own number. It spoils `rows`. */
FG_ROW fg_real fg_lane_sums(fg_real *rows) {
  FG_ADD_ACROSS(rows, 1)
#if FG_LANES > 2
  FG_ADD_ACROSS(rows, 2)
#endif
#if FG_LANES > 4
  FG_ADD_ACROSS(rows, 4)
#endif
  return rows[0];
}

#endif
