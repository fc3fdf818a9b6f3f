#include "columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/threads.h"
#include "pair.h"

enum { BUCKETS = 1024, FEW = 31, MAX_DEPTH = 12, ROWS_PER_THREAD = 4096 };

static int64_t part_start(int64_t n, int part) {
  return n / FG_PARTS * part + (part == FG_PARTS ? n % FG_PARTS : 0);
}

/* Two summaries side by side. */
typedef struct {
  fg_pair low, high, sum, rest;
} lanes;

/* Adds x to the sum, and what that rounds off to the rest (Knuth's two-sum). */
static inline void accumulate(lanes *to, fg_pair x) {
  const fg_pair total = to->sum + x;
  const fg_pair added = total - to->sum;
  to->rest += (to->sum - (total - added)) + (x - added);
  to->sum = total;
}

static inline void include(lanes *to, fg_pair x) {
  to->low = fg_pair_min(x, to->low);
  to->high = fg_pair_max(x, to->high);
  accumulate(to, x);
}

static inline fg_summary merge(fg_summary a, fg_summary b) {
  lanes both = {.sum = {a.sum}, .rest = {a.rest + b.rest}};
  accumulate(&both, fg_both(b.sum));
  return (fg_summary){b.low < a.low ? b.low : a.low, b.high > a.high ? b.high : a.high, both.sum[0],
                      both.rest[0], a.missing + b.missing};
}

static const fg_summary nothing = {INFINITY, -INFINITY, 0, 0, 0};

static fg_summary summarise_each(const double *x, int64_t n) {
  fg_summary all = nothing;
  for (int64_t i = 0; i < n; i++) {
    const int missing = isnan(x[i]) != 0;
    all = merge(all, (fg_summary){x[i], x[i], missing ? 0 : x[i], 0, missing});
  }
  return all;
}

static fg_summary merge_lanes(fg_summary all, lanes own) {
  for (int j = 0; j < 2; j++)
    all = merge(all, (fg_summary){own.low[j], own.high[j], own.sum[j], own.rest[j], 0});
  return all;
}

/* A missing value shows in the sum of its stretch, which is then taken again with more care. */
static fg_summary summarise(const double *x, int64_t n) {
  enum { STRETCH = 256 };
  fg_summary all = summarise_each(x + n - n % STRETCH, n % STRETCH);
  for (int64_t start = 0; start + STRETCH <= n; start += STRETCH) {
    lanes even = {.low = fg_both(INFINITY), .high = fg_both(-INFINITY)};
    lanes odd = even;
    for (int64_t i = start; i < start + STRETCH; i += 4) {
      include(&even, fg_load_pair(x + i));
      include(&odd, fg_load_pair(x + i + 2));
    }
    const fg_summary own = merge_lanes(merge_lanes(nothing, even), odd);
    all = merge(all, isnan(own.sum) ? summarise_each(x + start, STRETCH) : own);
  }
  return all;
}

void fg_divide_sum(fg_summary summary, double divisor, double *quotient) {
  const double rough = summary.sum / divisor;
  const double rest = (fma(-rough, divisor, summary.sum) + summary.rest) / divisor;
  quotient[0] = isfinite(rest) ? rough + rest : rough;
  quotient[1] = isfinite(rest) ? rest - (quotient[0] - rough) : 0;
}

fg_summary fg_summarise(const double *x, int64_t n, int threads) {
  fg_summary parts[FG_PARTS];
  FG_PARALLEL_FOR(fg_threads_for(threads, n / ROWS_PER_THREAD), schedule(static))
  for (int part = 0; part < FG_PARTS; part++) {
    parts[part] = summarise(x + part_start(n, part), part_start(n, part + 1) - part_start(n, part));
  }
  for (int part = 1; part < FG_PARTS; part++) parts[0] = merge(parts[0], parts[part]);
  return parts[0];
}

/* Equal slices of a range, the two at the ends also taking whatever lies beyond. Halving first
   keeps the width finite. */
typedef struct {
  double half_low, scale, last;
} slicer;

static slicer slice_range(double low, double high, int count) {
  const double scale = (count - 0.5) / (high / 2 - low / 2);
  return (slicer){low / 2, isfinite(scale) ? scale : 0, count - 1};
}

/* Slices are found a run at a time, so that the arithmetic is vectorised. */
enum { RUN = 256 };

static inline void slice_pair(slicer by, fg_pair x, int *slices) {
  typedef int int_pair __attribute__((vector_size(8)));
  const fg_pair place = (x * 0.5 - by.half_low) * by.scale;
  const fg_pair clamped = fg_pair_max(fg_pair_min(place, fg_both(by.last)), fg_both(0));
  const int_pair whole = __builtin_convertvector(clamped, int_pair);
  memcpy(slices, &whole, sizeof whole);
}

static inline int find_slices(slicer by, const double *x, int64_t left, int *slices) {
  const int count = left < RUN ? (int)left : RUN;
  for (int i = 0; i + 1 < count; i += 2) slice_pair(by, fg_load_pair(x + i), slices + i);
  if (count % 2) slice_pair(by, fg_both(x[count - 1]), slices + count - 1);
  return count;
}

static void insertion_sort(double *x, int64_t n) {
  for (int64_t i = 1; i < n; i++) {
    const double value = x[i];
    if (x[i - 1] <= value) continue;
    int64_t j = i;
    for (; j > 0 && x[j - 1] > value; j--) x[j] = x[j - 1];
    x[j] = value;
  }
}

static inline double lesser(double a, double b) { return a < b ? a : b; }
static inline double greater(double a, double b) { return a > b ? a : b; }

/* Copies n >= 3 values, moving each back by up to three places where that puts it in order. It has
   no branches, and leaves an insertion sort next to nothing to do. */
static void copy_nearly_sorted(const double *from, int64_t n, double *to) {
  double a = -INFINITY;
  double b = -INFINITY;
  double c = -INFINITY;
  for (int64_t i = 0; i < n; i++) {
    const double x = from[i];
    to[i < 3 ? 0 : i - 3] = lesser(a, x);
    a = greater(a, lesser(b, x));
    b = greater(b, lesser(c, x));
    c = greater(c, x);
  }
  to[n - 3] = a;
  to[n - 2] = b;
  to[n - 1] = c;
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Deals the values into slices of their own range, so that skewed data costs only more depth.
   Slices of a few values are left to one insertion sort, which then has little to move. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void sort_bucket(double *x, double *scratch, int64_t n, int depth) {
  enum { MAX_SLICES = 8192 };
  if (n <= FEW) {
    insertion_sort(x, n);
    return;
  }
  fg_pair lows = fg_both(x[n - 1]);
  fg_pair highs = lows;
  for (int64_t i = 0; i + 1 < n; i += 2) {
    lows = fg_pair_min(fg_load_pair(x + i), lows);
    highs = fg_pair_max(fg_load_pair(x + i), highs);
  }
  const double low = lesser(lows[0], lows[1]);
  const double high = greater(highs[0], highs[1]);
  if (low == high) return;
  if (depth == MAX_DEPTH || n > UINT32_MAX) {
    qsort(x, n, sizeof *x, compare);
    return;
  }
  /* Too many values for a slice each are cut twice. */
  const int count = n <= MAX_SLICES ? (int)n : n <= 2L * MAX_SLICES ? MAX_SLICES : RUN;
  const slicer by = slice_range(low, high, count);
  uint32_t ends[MAX_SLICES + 1];
  int slices[RUN];
  memset(ends, 0, sizeof *ends * (count + 1));
  for (int64_t i = 0; i < n; i += RUN) {
    const int run = find_slices(by, x + i, n - i, slices);
    for (int j = 0; j < run; j++) ends[slices[j] + 1]++;
  }
  uint32_t size_bits = 0;
  uint32_t before = 0;
  for (int s = 1; s <= count; s++) {
    size_bits |= ends[s];
    ends[s] = before += ends[s];
  }
  for (int64_t i = 0; i < n; i += RUN) {
    const int run = find_slices(by, x + i, n - i, slices);
    for (int j = 0; j < run; j++) scratch[ends[slices[j]]++] = x[i + j];
  }
  for (int s = 0; size_bits > FEW && s < count; s++) {
    const int64_t start = s ? ends[s - 1] : 0;
    if (ends[s] - start > FEW) sort_bucket(scratch + start, x + start, ends[s] - start, depth + 1);
  }
  copy_nearly_sorted(scratch, n, x);
  insertion_sort(x, n);
}

/* Slices that span all but the tails of a sample, so that outliers do not crowd the rest into one.
 */
static slicer slice_bulk(const double *x, int64_t n, int count) {
  enum { SAMPLE = 256 };
  double sample[2 * SAMPLE];
  int size = 0;
  for (int64_t i = 0; count > 1 && i < SAMPLE; i++) {
    sample[size] = x[(n - 1) * i / (SAMPLE - 1)];
    size += isfinite(sample[size]) != 0;
  }
  sort_bucket(sample, sample + SAMPLE, size, 0);
  const int tail = size / 128;
  return size ? slice_range(sample[tail], sample[size - 1 - tail], count)
              : slice_range(0, 0, count);
}

/* The first cut of a column. `next` has the place of each thread's first value in each bucket. */
typedef struct {
  slicer by;
  int count, threads;
  int64_t *next;
  int64_t starts[BUCKETS + 1];
} buckets;

static fg_status count_buckets(const double *x, int64_t n, int threads, fg_arena *arena,
                               buckets *cut) {
  threads = cut->threads = fg_threads_for(threads, n / ROWS_PER_THREAD);
  cut->count = n / 512 < BUCKETS ? (int)(n / 512) + 1 : BUCKETS;
  const slicer by = cut->by = slice_bulk(x, n, cut->count);
  int64_t *next = cut->next = fg_take(arena, (size_t)threads * BUCKETS, sizeof(int64_t));
  FG_TRY(fg_arena_status(arena));

  FG_PARALLEL_FOR(threads, schedule(static))
  for (int64_t t = 0; t < threads; t++) {
    int slices[RUN];
    const int64_t end = n * (t + 1) / threads;
    for (int64_t i = n * t / threads; i < end; i += RUN) {
      const int run = find_slices(by, x + i, end - i, slices);
      for (int j = 0; j < run; j++) next[t * BUCKETS + slices[j]]++;
    }
  }
  int64_t before = 0;
  for (int b = 0; b < cut->count; b++) {
    cut->starts[b] = before;
    for (int64_t t = 0; t < threads; t++) {
      const int64_t count = next[t * BUCKETS + b];
      next[t * BUCKETS + b] = before;
      before += count;
    }
  }
  cut->starts[cut->count] = n;
  return FG_OK;
}

/* As in quantile(x, 0.5, type = 3), a half is rounded to the even rank. */
int64_t fg_median_rank(int64_t n) { return (int64_t)fmax(nearbyint((double)n / 2), 1) - 1; }

fg_status fg_select(const double *x, int64_t n, int64_t rank, int threads, fg_arena *arena,
                    double *value) {
  buckets cut;
  FG_TRY(count_buckets(x, n, threads, arena, &cut));
  int b = 0;
  while (cut.starts[b + 1] <= rank) b++;
  double *own = fg_take_dirty(arena, 2 * (cut.starts[b + 1] - cut.starts[b]), sizeof(double));
  FG_TRY(fg_arena_status(arena));
  FG_PARALLEL_FOR(cut.threads, schedule(static))
  for (int64_t t = 0; t < cut.threads; t++) {
    int slices[RUN];
    double *next = own + cut.next[t * BUCKETS + b] - cut.starts[b];
    const int64_t end = n * (t + 1) / cut.threads;
    for (int64_t i = n * t / cut.threads; i < end; i += RUN) {
      const int run = find_slices(cut.by, x + i, end - i, slices);
      for (int j = 0; j < run; j++) {
        if (slices[j] == b) *next++ = isnan(x[i + j]) ? INFINITY : x[i + j];
      }
    }
  }
  const int64_t size = cut.starts[b + 1] - cut.starts[b];
  sort_bucket(own, own + size, size, 0);
  *value = own[rank - cut.starts[b]];
  return FG_OK;
}

fg_status fg_sort(const double *x, int64_t n, int threads, fg_arena *arena, double *sorted) {
  buckets cut;
  FG_TRY(count_buckets(x, n, threads, arena, &cut));
  threads = cut.threads;
  const int64_t *starts = cut.starts;
  FG_PARALLEL_FOR(threads, schedule(static))
  for (int64_t t = 0; t < threads; t++) {
    int slices[RUN];
    int64_t *next = cut.next + t * BUCKETS;
    const int64_t end = n * (t + 1) / threads;
    for (int64_t i = n * t / threads; i < end; i += RUN) {
      const int run = find_slices(cut.by, x + i, end - i, slices);
      for (int j = 0; j < run; j++) sorted[next[slices[j]]++] = x[i + j];
    }
  }
  int64_t fullest = 0;
  for (int b = 0; b < cut.count; b++)
    fullest = starts[b + 1] - starts[b] > fullest ? starts[b + 1] - starts[b] : fullest;

  /* Each thread has room for the fullest bucket, unless sharing out n values takes less. */
  const int own_room = fullest * threads < n;
  double *scratch = fg_take_dirty(arena, own_room ? fullest * threads : n, sizeof(double));
  FG_TRY(fg_arena_status(arena));
  FG_PARALLEL_FOR(threads, schedule(dynamic, 1))
  for (int b = 0; b < cut.count; b++) {
    double *room = scratch + (own_room ? fullest * fg_thread_index() : starts[b]);
    sort_bucket(sorted + starts[b], room, starts[b + 1] - starts[b], 0);
  }
  return FG_OK;
}

void fg_find_distinct(double *sorted, int64_t n, double shift, int threads, fg_distinct *distinct) {
  double lasts[FG_PARTS];
  *distinct = (fg_distinct){.values = sorted};
  for (int part = 0; part < FG_PARTS; part++) {
    const int64_t start = distinct->starts[part] = part_start(n, part);
    lasts[part] = start > 0 ? sorted[start - 1] - shift : NAN;
  }
  FG_PARALLEL_FOR(fg_threads_for(threads, n / ROWS_PER_THREAD), schedule(static))
  for (int part = 0; part < FG_PARTS; part++) {
    double *own = sorted + distinct->starts[part];
    const int64_t size = part_start(n, part + 1) - distinct->starts[part];
    double previous = lasts[part];
    int64_t count = 0;
    for (int64_t i = 0; i < size; i++) {
      const double value = own[i] - shift;
      own[count] = value;
      count += value != previous;
      previous = value;
    }
    distinct->before[part + 1] = count;
  }
  for (int part = 0; part < FG_PARTS; part++) distinct->before[part + 1] += distinct->before[part];
}

double fg_distinct_at(const fg_distinct *distinct, int64_t rank) {
  int part = 0;
  while (distinct->before[part + 1] <= rank) part++;
  return distinct->values[distinct->starts[part] + rank - distinct->before[part]];
}

void fg_close_gaps(const fg_distinct *distinct, double *values) {
  for (int part = 1; part < FG_PARTS; part++) {
    if (distinct->starts[part] == distinct->before[part]) continue;
    memmove(values + distinct->before[part], values + distinct->starts[part],
            sizeof *values * (distinct->before[part + 1] - distinct->before[part]));
  }
}
