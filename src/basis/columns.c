#include "columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/threads.h"

enum { BUCKETS = 1024, FEW = 32, MAX_DEPTH = 12, ROWS_PER_THREAD = 16384 };

static int64_t part_start(int64_t n, int part) {
  return n / FG_PARTS * part + (part == FG_PARTS ? n % FG_PARTS : 0);
}

/* Adds x to the sum, and what that rounds off to the rest (Knuth's two-sum). */
static inline void accumulate(double *sum, double *rest, double x) {
  const double total = *sum + x;
  const double added = total - *sum;
  *rest += (*sum - (total - added)) + (x - added);
  *sum = total;
}

static fg_summary merge(fg_summary a, fg_summary b) {
  accumulate(&a.sum, &a.rest, b.sum);
  return (fg_summary){b.low < a.low ? b.low : a.low, b.high > a.high ? b.high : a.high, a.sum,
                      a.rest + b.rest, a.missing + b.missing};
}

static fg_summary summarise_each(const double *x, int64_t n) {
  fg_summary all = {INFINITY, -INFINITY, 0, 0, 0};
  for (int64_t i = 0; i < n; i++) {
    const int missing = isnan(x[i]) != 0;
    all = merge(all, (fg_summary){x[i], x[i], missing ? 0 : x[i], 0, missing});
  }
  return all;
}

/* In lanes that the compiler can vectorise. A missing value shows in the sum. */
static fg_summary summarise(const double *x, int64_t n) {
  enum { LANES = 4 };
  double low[LANES] = {INFINITY, INFINITY, INFINITY, INFINITY};
  double high[LANES] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
  double sum[LANES] = {0};
  double rest[LANES] = {0};
  const int64_t whole = n - n % LANES;
  for (int64_t i = 0; i < whole; i += LANES) {
    FG_OMP(simd)
    for (int j = 0; j < LANES; j++) {
      low[j] = x[i + j] < low[j] ? x[i + j] : low[j];
      high[j] = x[i + j] > high[j] ? x[i + j] : high[j];
      accumulate(&sum[j], &rest[j], x[i + j]);
    }
  }
  fg_summary all = summarise_each(x + whole, n - whole);
  for (int j = 0; j < LANES; j++)
    all = merge(all, (fg_summary){low[j], high[j], sum[j], rest[j], 0});
  return isnan(all.sum) ? summarise_each(x, n) : all;
}

void fg_divide_sum(fg_summary summary, double divisor, double *quotient) {
  const double rough = summary.sum / divisor;
  double rest = (fma(-rough, divisor, summary.sum) + summary.rest) / divisor;
  rest = isfinite(rest) ? rest : 0;
  quotient[0] = rough;
  quotient[1] = 0;
  accumulate(&quotient[0], &quotient[1], rest);
  quotient[1] = isfinite(quotient[1]) ? quotient[1] : 0;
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

/* Equal slices of a range. Halving first keeps its width finite. */
typedef struct {
  double half_low, scale;
} slicer;

static slicer slice_range(double low, double high, int count) {
  const double scale = (count - 0.5) / (high / 2 - low / 2);
  return (slicer){low / 2, isfinite(scale) ? scale : 0};
}

static inline int slice_of(slicer by, double x) { return (int)((x / 2 - by.half_low) * by.scale); }

static void insertion_sort(double *x, int64_t n) {
  for (int64_t i = 1; i < n; i++) {
    const double value = x[i];
    int64_t j = i;
    for (; j > 0 && x[j - 1] > value; j--) x[j] = x[j - 1];
    x[j] = value;
  }
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Deals the values into slices of their own range, so that skewed data costs only more depth.
   Slices of a few values are left to one insertion sort, which then has little to move. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void sort_bucket(double *x, double *scratch, int64_t n, int depth) {
  enum { MAX_SLICES = 4096 };
  double low = x[0];
  double high = x[0];
  for (int64_t i = 1; i < n; i++) {
    low = x[i] < low ? x[i] : low;
    high = x[i] > high ? x[i] : high;
  }
  if (low == high) return;
  if (depth == MAX_DEPTH) {
    qsort(x, n, sizeof *x, compare);
    return;
  }
  const int count = 2 * n < MAX_SLICES ? (int)(2 * n) : MAX_SLICES;
  const slicer by = slice_range(low, high, count);
  int64_t ends[MAX_SLICES + 1];
  int64_t fullest = 0;
  memset(ends, 0, sizeof *ends * (count + 1));
  for (int64_t i = 0; i < n; i++) ends[slice_of(by, x[i]) + 1]++;
  for (int s = 1; s <= count; s++) {
    fullest = ends[s] > fullest ? ends[s] : fullest;
    ends[s] += ends[s - 1];
  }
  for (int64_t i = 0; i < n; i++) scratch[ends[slice_of(by, x[i])]++] = x[i];
  memcpy(x, scratch, sizeof *x * n);
  for (int s = 0; fullest > FEW && s < count; s++) {
    const int64_t start = s ? ends[s - 1] : 0;
    if (ends[s] - start > FEW) sort_bucket(x + start, scratch, ends[s] - start, depth + 1);
  }
  insertion_sort(x, n);
}

/* The first cut of a column, by equal slices of its range. `next` has the place of each thread's
   first value in each bucket. */
typedef struct {
  slicer by;
  int count, threads;
  int64_t *next;
  int64_t starts[BUCKETS + 1];
} buckets;

static fg_status count_buckets(const double *x, int64_t n, const double *range, int threads,
                               fg_arena *arena, buckets *cut) {
  threads = cut->threads = fg_threads_for(threads, n / ROWS_PER_THREAD);
  cut->count = n / 256 < BUCKETS ? (int)(n / 256) + 1 : BUCKETS;
  const slicer by = cut->by = slice_range(range[0], range[1], cut->count);
  int64_t *next = cut->next = fg_take(arena, (size_t)threads * BUCKETS, sizeof(int64_t));
  FG_TRY(fg_arena_status(arena));

  FG_PARALLEL_FOR(threads, schedule(static))
  for (int64_t t = 0; t < threads; t++) {
    const int64_t end = n * (t + 1) / threads;
    for (int64_t i = n * t / threads; i < end; i++) next[t * BUCKETS + slice_of(by, x[i])]++;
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

fg_status fg_select(const double *x, int64_t n, const double *range, int64_t rank, int threads,
                    fg_arena *arena, double *value) {
  buckets cut;
  FG_TRY(count_buckets(x, n, range, threads, arena, &cut));
  int b = 0;
  while (cut.starts[b + 1] <= rank) b++;
  const int64_t size = cut.starts[b + 1] - cut.starts[b];
  double *own = fg_take_dirty(arena, 2 * size, sizeof(double));
  FG_TRY(fg_arena_status(arena));
  const slicer by = cut.by;
  FG_PARALLEL_FOR(cut.threads, schedule(static))
  for (int64_t t = 0; t < cut.threads; t++) {
    double *next = own + cut.next[t * BUCKETS + b] - cut.starts[b];
    const int64_t end = n * (t + 1) / cut.threads;
    for (int64_t i = n * t / cut.threads; i < end; i++) {
      if (slice_of(by, x[i]) == b) *next++ = x[i];
    }
  }
  sort_bucket(own, own + size, size, 0);
  *value = own[rank - cut.starts[b]];
  return FG_OK;
}

fg_status fg_sort(const double *x, int64_t n, const double *range, int threads, fg_arena *arena,
                  double *sorted) {
  buckets cut;
  FG_TRY(count_buckets(x, n, range, threads, arena, &cut));
  threads = cut.threads;
  const slicer by = cut.by;
  const int64_t *starts = cut.starts;
  FG_PARALLEL_FOR(threads, schedule(static))
  for (int64_t t = 0; t < threads; t++) {
    int64_t *next = cut.next + t * BUCKETS;
    const int64_t end = n * (t + 1) / threads;
    for (int64_t i = n * t / threads; i < end; i++) sorted[next[slice_of(by, x[i])]++] = x[i];
  }
  int64_t fullest = 0;
  for (int b = 0; b < cut.count; b++)
    fullest = starts[b + 1] - starts[b] > fullest ? starts[b + 1] - starts[b] : fullest;

  /* Each thread has room for the fullest bucket, unless sharing out n values takes less. */
  const int own_room = fullest * threads < n;
  double *scratch = fg_take_dirty(arena, own_room ? fullest * threads : n, sizeof(double));
  FG_TRY(fg_arena_status(arena));
  FG_PARALLEL_FOR(threads, schedule(dynamic, 4))
  for (int b = 0; b < cut.count; b++) {
    double *room = scratch + (own_room ? fullest * fg_thread_index() : starts[b]);
    if (starts[b + 1] > starts[b])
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
