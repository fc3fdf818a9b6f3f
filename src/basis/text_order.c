/* Orders points as R would order their pasted coordinates, without making any strings. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "columns.h"
#include "cpu/threads.h"

/* The characters of a number, in ASCII order. Zero ends the text. */
enum { PLUS = 1, MINUS, POINT, DIGIT, EXPONENT = DIGIT + 10 };
enum { DIGITS = 15, WORDS = 2, PER_WORD = 16, EXACT_POWERS = 28, FEW = 24, TASK_POINTS = 2048 };

/* Four bits to a character, the first in the highest: words compare as the text does. Only one word
   is wanted, and `length` counts from its start. */
typedef struct {
  uint64_t word;
  int length;
} text;

/* Appends the last `count` characters, from 1 to 15, of `run`. */
static inline void append(text *t, uint64_t run, int count) {
  const uint64_t own = run << (64 - 4 * count);
  if (t->length > -PER_WORD && t->length < PER_WORD)
    t->word |= t->length < 0 ? own << -4 * t->length : own >> 4 * t->length;
  t->length += count;
}

static void append_zeros(text *t, int count) {
  for (int i = 0; i < count; i++) append(t, DIGIT, 1);
}

static long double power_of_ten(int exponent) {
  static const long double exact[EXACT_POWERS] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,
                                                  1e7L,  1e8L,  1e9L,  1e10L, 1e11L, 1e12L, 1e13L,
                                                  1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L, 1e20L,
                                                  1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L, 1e27L};
  if (exponent < EXACT_POWERS) return exact[exponent];
  long double result = 1;
  long double square = 10;
  for (int rest = exponent; rest > 0; rest /= 2) {
    if (rest % 2) result *= square;
    square *= square;
  }
  return result;
}

/* Four bits for each digit of x < 10,000. Each quotient adds what hexadecimal carries need. */
static inline uint64_t four_digits(uint32_t x) {
  return x + 6 * (x / 10) + 96 * (x / 100) + 1536 * (x / 1000);
}

static inline uint64_t eight_digits(uint32_t x) {
  return four_digits(x / 10000) << 16 | four_digits(x % 10000);
}

/* The 15 significant digits of x > 0, in four bits each. */
static uint64_t decimal_digits(double x, int *exponent) {
  uint64_t whole = 0;
  for (*exponent = (int)floor(log10(x) - 1e-9);; ++*exponent) {
    const int places = DIGITS - 1 - *exponent;
    whole = (uint64_t)llrintl(places < 0 ? x / power_of_ten(-places) : x * power_of_ten(places));
    if (whole < 1000000000000000ULL || places > 400) break;
  }
  return eight_digits((uint32_t)(whole / 100000000)) << 32 |
         eight_digits((uint32_t)(whole % 100000000));
}

/* Word `which` of the text of x. */
static uint64_t encode(double x, int scipen, int which) {
  text t = {0, -PER_WORD * which};
  int exponent = 0;
  const uint64_t digits = x == 0 ? 0 : decimal_digits(fabs(x), &exponent);
  const int count = digits ? DIGITS - __builtin_ctzll(digits) / 4 : 1;
  const uint64_t run = (digits + 0x111111111111111ULL * DIGIT) >> 4 * (DIGITS - count);
  const int top = exponent > 0 ? exponent : 0;
  const int decimals = count - 1 - exponent > 0 ? count - 1 - exponent : 0;
  const int size = abs(exponent);
  const int fixed =
      top + 1 + decimals + (decimals > 0) <= count + (count > 1) + 4 + (size > 99) + scipen;
  if (x < 0) append(&t, MINUS, 1);
  if (fixed && exponent < 0) {
    append(&t, DIGIT << 4 | POINT, 2);
    append_zeros(&t, -exponent - 1);
    append(&t, run, count);
    return t.word;
  }
  const int after_point = fixed ? decimals : count - 1;
  append(&t, run >> 4 * after_point, count - after_point);
  if (after_point > 0) {
    append(&t, POINT, 1);
    append(&t, run, after_point);
  }
  if (fixed) {
    append_zeros(&t, exponent + 1 - count);
  } else {
    append(&t, EXPONENT << 4 | (exponent < 0 ? MINUS : PLUS), 2);
    append(&t, four_digits(size) + 0x111ULL * DIGIT, size > 99 ? 3 : 2);
  }
  return t.word;
}

/* A point has one word of its text at a time. A repeat's row becomes -1. */
typedef struct {
  uint64_t word;
  int64_t row;
} point;

typedef struct {
  const double *const *x;
  const double *shift;
  int dimension, scipen;
} cloud;

/* The words of all the coordinates are numbered end to end. */
static uint64_t word_of(const cloud *all, int64_t row, int number) {
  const int j = number / WORDS;
  return encode(all->x[j][row] - all->shift[j], all->scipen, number % WORDS);
}

static void insertion_sort(point *points, int64_t n) {
  for (int64_t i = 1; i < n; i++) {
    const point own = points[i];
    int64_t j = i;
    for (; j > 0 && points[j - 1].word > own.word; j--) points[j] = points[j - 1];
    points[j] = own;
  }
}

/* Sorts by the eight bits from `shift` up. */
static void deal(point *points, point *spare, int64_t n, int shift) {
  int64_t starts[257] = {0};
  for (int64_t i = 0; i < n; i++) starts[(points[i].word >> shift & 255) + 1]++;
  for (int b = 1; b < 256; b++) starts[b] += starts[b - 1];
  for (int64_t i = 0; i < n; i++) spare[starts[points[i].word >> shift & 255]++] = points[i];
  memcpy(points, spare, sizeof *points * n);
}

/* Sorts points that agree before their word `number`. The sort is stable, so that of any repeats
   the first row is kept. Most points are told apart by their first word, and never need another. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void sort_points(const cloud *all, point *points, point *spare, int64_t n, int number) {
  uint64_t differences = 0;
  for (int64_t i = 1; i < n; i++) differences |= points[i].word ^ points[0].word;
  if (!differences) {
    const int ended = (points[0].word & 15) == 0;
    const int next = ended ? (number / WORDS + 1) * WORDS : number + 1;
    if (next == WORDS * all->dimension) {
      for (int64_t i = 1; i < n; i++) points[i].row = -1;
      return;
    }
    for (int64_t i = 0; i < n; i++) points[i].word = word_of(all, points[i].row, next);
    sort_points(all, points, spare, n, next);
    return;
  }
  const int highest = 63 - __builtin_clzll(differences);
  const int shift = n > FEW && highest > 7 ? highest - 7 : 0;
  if (n > FEW) {
    deal(points, spare, n, shift);
  } else {
    insertion_sort(points, n);
  }
  for (int64_t start = 0, end = 1; start < n; start = end++) {
    while (end < n && (points[end].word ^ points[start].word) >> shift == 0) end++;
    if (end - start < 2) continue;
    if (n >= TASK_POINTS) {
      FG_OMP(task)
      sort_points(all, points + start, spare + start, end - start, number);
      continue;
    }
    sort_points(all, points + start, spare + start, end - start, number);
  }
}

fg_status fg_text_order(const double *const *x, const double *shift, int dimension, int64_t n,
                        int scipen, int threads, fg_arena *arena, double *rows, int64_t *count) {
  const cloud all = {x, shift, dimension, scipen};
  point *points = fg_take_dirty(arena, 2 * n, sizeof(point));
  FG_TRY(fg_arena_status(arena));
  threads = fg_threads_for(threads, n / TASK_POINTS);
  FG_PARALLEL_FOR(threads, schedule(static))
  for (int64_t i = 0; i < n; i++) points[i] = points[n + i] = (point){word_of(&all, i, 0), i};
  if (n > 1) {
    FG_OMP(parallel num_threads(threads))
    FG_OMP(single)
    sort_points(&all, points, points + n, n, 0);
  }
  *count = 0;
  for (int64_t i = 0; i < n; i++) {
    if (points[i].row >= 0) rows[(*count)++] = (double)points[i].row + 1;
  }
  return FG_OK;
}
