/* Two doubles at a time, which every processor has. Compilers will not vectorise a minimum or a
   clamp by themselves, because of what it does with NaN. */
#ifndef FG_PAIR_H
#define FG_PAIR_H

#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef double fg_pair __attribute__((vector_size(16)));

static inline fg_pair fg_load_pair(const double *x) {
  fg_pair pair;
  memcpy(&pair, x, sizeof pair);
  return pair;
}

static inline fg_pair fg_both(double x) { return (fg_pair){x, x}; }

/* Each gives b if a is NaN. */
#ifdef __SSE2__
static inline fg_pair fg_pair_min(fg_pair a, fg_pair b) { return _mm_min_pd(a, b); }
static inline fg_pair fg_pair_max(fg_pair a, fg_pair b) { return _mm_max_pd(a, b); }
#else
static inline fg_pair fg_pair_min(fg_pair a, fg_pair b) {
  return (fg_pair){a[0] < b[0] ? a[0] : b[0], a[1] < b[1] ? a[1] : b[1]};
}
static inline fg_pair fg_pair_max(fg_pair a, fg_pair b) {
  return (fg_pair){a[0] > b[0] ? a[0] : b[0], a[1] > b[1] ? a[1] : b[1]};
}
#endif

#endif
