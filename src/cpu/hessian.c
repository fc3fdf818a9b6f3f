#include "hessian.h"

#include <string.h>

#include "threads.h"
#include "variant.h"

/* A chunk is worth a thread, and is long enough that adding up its partial sums costs little. */
enum { CHUNK_VALUES = 1 << 15, CHUNK_PANELS = 16, MOST_CHUNKS = 256 };

static int chunk_count(const fg_row_hessian *h, int64_t values_per_panel) {
  const int64_t panels = fg_panel_count(h);
  int64_t chunks = panels * values_per_panel / CHUNK_VALUES;
  if (chunks > panels / CHUNK_PANELS) chunks = panels / CHUNK_PANELS;
  return chunks < 1 ? 1 : chunks > MOST_CHUNKS ? MOST_CHUNKS : (int)chunks;
}

static int64_t chunk_start(const fg_row_hessian *h, int chunk, int chunks) {
  return fg_panel_count(h) * chunk / chunks;
}

static void add_chunks(const double *partial, int chunks, size_t stride, size_t count,
                       double *out) {
  for (size_t c = 0; c < (size_t)chunks; c++) {
    for (size_t j = 0; j < count; j++) out[j] += partial[c * stride + j];
  }
}

/* Takes the mean of the two triangles. `fields` is the row's place in its panel. */
static fg_flaw pack_block(const fg_row_hessian *h, const double *block, double *fields,
                          double *corner) {
  const size_t r = h->r;
  const size_t m = h->m;
  double size = 0;
  double gap = 0;
  for (size_t k = 0; k < r; k++) {
    double *to = k < m ? fields + FG_PANEL * fg_block_field(h, (int64_t)k, (int64_t)k) : NULL;
    for (size_t l = k; l < r; l++) {
      const double lower = block[l + k * r];
      const double upper = block[k + l * r];
      size += fabs(lower);
      gap += fabs(lower - upper);
      if (to) {
        to[FG_PANEL * (l - k)] = (lower + upper) / 2;
      } else {
        corner[l - m + (k - m) * (r - m)] += (lower + upper) / 2;
      }
    }
  }
  if (!isfinite(size) || !isfinite(gap)) return FG_BLOCK_NOT_FINITE;
  return gap > 1e-8 * size ? FG_BLOCK_ASYMMETRIC : FG_SOUND;
}

typedef struct {
  fg_flaw flaw;
  int64_t row;
} finding;

/* `sums` is the designs' part of the diagonal, then the corner's lower triangle. */
static finding pack_panel(const fg_row_hessian *h, const fg_packing *packing, int64_t index,
                          double *sums) {
  const int64_t first = index * FG_PANEL;
  const int rows = h->n - first < FG_PANEL ? (int)(h->n - first) : FG_PANEL;
  double *panel = packing->panels + index * fg_panel_size(h);
  fg_flaw flaws[FG_PANEL];
  if (rows < FG_PANEL) memset(panel, 0, sizeof(double) * fg_panel_size(h));
  for (int i = 0; i < rows; i++) {
    flaws[i] = pack_block(h, packing->blocks + (first + i) * h->r * h->r, panel + i,
                          sums + fg_design_columns(h));
  }
  for (int k = 0; k < h->m; k++) {
    const double *weights = panel + FG_PANEL * fg_block_field(h, k, k);
    for (int64_t j = h->starts[k]; j < h->starts[k + 1]; j++) {
      const double *x = packing->designs[k] + (j - h->starts[k]) * h->n + first;
      double sum = 0;
      for (int i = 0; i < rows; i++) {
        panel[j * FG_PANEL + i] = x[i];
        sum += weights[i] * x[i] * x[i];
        if (!isfinite(x[i])) flaws[i] = FG_DESIGN_NOT_FINITE;
      }
      sums[j] += sum;
    }
  }
  for (int i = 0; i < rows; i++) {
    if (flaws[i] != FG_SOUND) return (finding){flaws[i], first + i};
  }
  return (finding){FG_SOUND, 0};
}

fg_status fg_pack_hessian(const fg_row_hessian *h, int threads, fg_arena *arena,
                          fg_packing *packing) {
  const size_t d = fg_design_columns(h);
  const size_t e = h->p - d;
  const size_t stride = d + e * e + FG_PANEL; /* padded, so that chunks share no cache line */
  const int chunks = chunk_count(h, fg_panel_size(h) + (int64_t)(FG_PANEL * e * e));
  double *partial = fg_doubles(arena, chunks * stride);
  finding found[MOST_CHUNKS] = {0};
  FG_TRY(fg_arena_status(arena));
  FG_PARALLEL_FOR(fg_threads_for(threads, chunks), schedule(dynamic))
  for (int c = 0; c < chunks; c++) {
    const int64_t last = chunk_start(h, c + 1, chunks);
    finding own = {FG_SOUND, 0};
    for (int64_t i = chunk_start(h, c, chunks); i < last && own.flaw == FG_SOUND; i++)
      own = pack_panel(h, packing, i, partial + c * stride);
    found[c] = own;
  }
  packing->flaw = FG_SOUND;
  for (int c = 0; c < chunks && packing->flaw == FG_SOUND; c++) {
    packing->flaw = found[c].flaw;
    packing->flawed_row = found[c].row;
  }

  for (size_t j = 0; j < d; j++) packing->diagonal[j] = 0;
  for (size_t j = 0; j < e * e; j++) packing->corner[j] = 0;
  add_chunks(partial, chunks, stride, d, packing->diagonal);
  add_chunks(partial + d, chunks, stride, e * e, packing->corner);
  for (size_t k = 0; k < e; k++) {
    packing->diagonal[d + k] = packing->corner[k + k * e];
    for (size_t l = 0; l < k; l++) packing->corner[l + k * e] = packing->corner[k + l * e];
  }
  return FG_OK;
}

static size_t scratch_size(const fg_row_hessian *h) { return FG_PANEL * (h->p + 2 * (size_t)h->m); }

fg_status fg_cpu_hessian_prepare(fg_cpu_hessian *own, const fg_row_hessian *h,
                                 fg_added_penalty penalty, const fg_kernels *like, int threads,
                                 fg_arena *arena) {
  const int chunks = chunk_count(h, fg_panel_size(h));
  *own =
      (fg_cpu_hessian){*h, penalty, FG_TABLE_LIKE(like, fg_hessian), threads, chunks, NULL, NULL};
  own->scratch =
      fg_take_dirty(arena, fg_threads_for(threads, chunks) * scratch_size(h), sizeof(double));
  own->partial = fg_take_dirty(arena, (size_t)chunks * h->p, sizeof(double));
  return fg_arena_status(arena);
}

static void add_symmetric(const fg_cpu_hessian *own, int n, const double *matrix, const double *v,
                          double *out) {
  FG_PARALLEL_FOR(fg_threads_for(own->threads, (int64_t)n * n / CHUNK_VALUES), schedule(static))
  for (int j = 0; j < n; j++) out[j] += own->kernels->dot(n, matrix + (size_t)j * n, v);
}

fg_status fg_cpu_hessian_multiply(void *data, fg_context *context, const double *v, double *out) {
  const fg_cpu_hessian *own = data;
  const fg_row_hessian *h = &own->h;
  const int d = fg_design_columns(h);
  (void)context;
  FG_PARALLEL_FOR(fg_threads_for(own->threads, own->chunks), schedule(dynamic))
  for (int c = 0; c < own->chunks; c++) {
    own->kernels->multiply(h, chunk_start(h, c, own->chunks), chunk_start(h, c + 1, own->chunks), v,
                           own->scratch + fg_thread_index() * scratch_size(h),
                           own->partial + (size_t)c * h->p);
  }
  for (int j = 0; j < h->p; j++)
    out[j] = own->penalty.diagonal ? own->penalty.diagonal[j] * v[j] : 0;
  add_chunks(own->partial, own->chunks, h->p, h->p, out);
  add_symmetric(own, h->p - d, h->corner, v + d, out + d);
  if (own->penalty.matrix) add_symmetric(own, h->p, own->penalty.matrix, v, out);
  return FG_OK;
}
