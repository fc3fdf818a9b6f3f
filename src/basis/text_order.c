/* Orders points as R would order their pasted coordinates, without making any strings. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "columns.h"
#include "cpu/threads.h"

/* The characters of a number, in ASCII order. Zero ends the text. */
enum { PLUS = 1, MINUS, POINT, DIGIT, EXPONENT = DIGIT + 10 };
enum { DIGITS = 15, WORDS = 2, PER_WORD = 16, PREFIX_BITS = 20, PREFIXES_PER_TASK = 256 };

/* Four bits to a character, the first in the highest: words compare as the text does. */
typedef struct {
  uint64_t *words;
  int length;
} text;

static void append(text *t, int character) {
  if (t->length < WORDS * PER_WORD) {
    t->words[t->length / PER_WORD] |= (uint64_t)character << (60 - 4 * (t->length % PER_WORD));
  }
  t->length++;
}

static long double power_of_ten(int exponent) {
  long double result = 1;
  long double square = 10;
  for (int rest = exponent; rest > 0; rest /= 2) {
    if (rest % 2) result *= square;
    square *= square;
  }
  return result;
}

/* The 15 significant digits of x > 0 without trailing zeros. Returns their number. */
static int decimal_digits(double x, int *digits, int *exponent) {
  uint64_t whole = 0;
  for (*exponent = (int)floor(log10(x) - 1e-9);; ++*exponent) {
    const int places = DIGITS - 1 - *exponent;
    whole = (uint64_t)llrintl(places < 0 ? x / power_of_ten(-places) : x * power_of_ten(places));
    if (whole < 1000000000000000ULL || places > 400) break;
  }
  int count = 0;
  for (int i = DIGITS - 1; i >= 0; i--, whole /= 10) {
    digits[i] = (int)(whole % 10);
    if (count == 0 && digits[i] != 0) count = i + 1;
  }
  return count;
}

static void encode(double x, int scipen, uint64_t *words) {
  text t = {words, 0};
  int digits[DIGITS] = {0};
  int exponent = 0;
  const int count = x == 0 ? 1 : decimal_digits(fabs(x), digits, &exponent);
  const int top = exponent > 0 ? exponent : 0;
  const int decimals = count - 1 - exponent > 0 ? count - 1 - exponent : 0;
  const int size = abs(exponent);
  const int fixed =
      top + 1 + decimals + (decimals > 0) <= count + (count > 1) + 4 + (size > 99) + scipen;
  if (x < 0) append(&t, MINUS);
  if (fixed) {
    for (int place = top; place >= -decimals; place--) {
      const int i = exponent - place;
      if (place == -1) append(&t, POINT);
      append(&t, DIGIT + (i >= 0 && i < count ? digits[i] : 0));
    }
    return;
  }
  for (int i = 0; i < count; i++) {
    if (i == 1) append(&t, POINT);
    append(&t, DIGIT + digits[i]);
  }
  append(&t, EXPONENT);
  append(&t, exponent < 0 ? MINUS : PLUS);
  if (size > 99) append(&t, DIGIT + size / 100);
  append(&t, DIGIT + size / 10 % 10);
  append(&t, DIGIT + size % 10);
}

/* A point's words, ending with its row so that the first of any repeats comes first. */
typedef struct {
  uint64_t lead;
  const uint64_t *words;
  int n_words;
} point;

static int compare(const void *left, const void *right) {
  const point *a = left;
  const point *b = right;
  if (a->lead != b->lead) return a->lead < b->lead ? -1 : 1;
  for (int i = 1; i < a->n_words; i++) {
    if (a->words[i] != b->words[i]) return a->words[i] < b->words[i] ? -1 : 1;
  }
  return 0;
}

fg_status fg_text_order(const double *const *x, const double *shift, int dimension, int64_t n,
                        int scipen, int threads, fg_arena *arena, int64_t *rows, int64_t *count) {
  const int n_words = WORDS * dimension + 1;
  const int64_t prefixes = (int64_t)1 << PREFIX_BITS;
  uint64_t *words = fg_take(arena, n, sizeof(uint64_t) * n_words);
  point *points = fg_take(arena, n, sizeof(point));
  int64_t *ends = fg_take(arena, prefixes + 1, sizeof(int64_t));
  FG_TRY(fg_arena_status(arena));
  threads = fg_threads_for(threads, n / 2048);

  FG_PARALLEL_FOR(threads, schedule(static))
  for (int64_t i = 0; i < n; i++) {
    uint64_t *own = words + i * n_words;
    for (int64_t j = 0; j < dimension; j++) encode(x[j][i] - shift[j], scipen, own + WORDS * j);
    own[n_words - 1] = i;
  }
  /* Grouping by the first five characters leaves small sorts that can run side by side. */
  for (int64_t i = 0; i < n; i++) ends[(words[i * n_words] >> (64 - PREFIX_BITS)) + 1]++;
  for (int64_t b = 1; b <= prefixes; b++) ends[b] += ends[b - 1];
  for (int64_t i = 0; i < n; i++) {
    const uint64_t *own = words + i * n_words;
    points[ends[own[0] >> (64 - PREFIX_BITS)]++] = (point){own[0], own, n_words};
  }
  FG_PARALLEL_FOR(threads, schedule(dynamic, PREFIXES_PER_TASK))
  for (int64_t b = 1; b < prefixes; b++) {
    if (ends[b] > ends[b - 1])
      qsort(points + ends[b - 1], ends[b] - ends[b - 1], sizeof(point), compare);
  }

  *count = 0;
  for (int64_t i = 0; i < n; i++) {
    const point *p = &points[i];
    if (i == 0 || p->lead != p[-1].lead ||
        memcmp(p->words, p[-1].words, sizeof(uint64_t) * (n_words - 1)) != 0) {
      rows[(*count)++] = (p->words - words) / n_words;
    }
  }
  return FG_OK;
}
