#include "sweep.h"

#include <string.h>

#include "threads.h"

/* Each parallel region can cost a scheduler's time slice on a busy machine, so waves are long. */
enum { CYCLES_PER_POLL = 200000000, WAVE_DOUBLES = 1 << 18 };

static void init_tile(fg_tile *tile, const fg_sweep *sweep, fg_arena *arena) {
  const fg_layout *layout = sweep->layout;
  const fg_pass *pass = sweep->pass;
  const size_t rows = FG_TILE;
  const size_t radial_pitch =
      layout->radial_width + 2 * FG_WIDEST + layout->margin_width + FG_WIDEST;
  *tile = (fg_tile){.dense = fg_doubles(arena, rows * layout->ld),
                    .strip = fg_doubles(arena, rows * 3 * FG_WIDEST),
                    .columns = fg_take(arena, rows * layout->n_runs, sizeof(int)),
                    .values = fg_doubles(arena, rows * 4 * layout->n_runs),
                    .partial = fg_doubles(arena, rows * FG_WIDEST),
                    .margins = fg_doubles(arena, rows * layout->margin_width),
                    .firsts = fg_take(arena, rows * FG_MAX_MARGINS, sizeof(int)),
                    .radial = fg_doubles(arena, FG_WIDEST * radial_pitch),
                    .inputs = fg_doubles(arena, rows * (5 + pass->n_coef + pass->n_table))};
  if (sweep->levels) {
    const size_t pitch = fg_flat_pitch(layout);
    const size_t width = sweep->levels->width;
    tile->flat = fg_doubles(arena, FG_FLAT_ROWS * pitch + (size_t)FG_FLAT_GROUP * FG_WIDEST);
    tile->own = fg_doubles(arena, rows * width + 4);
    tile->spare = fg_doubles(arena, pitch);
    tile->weights = fg_doubles(arena, FG_FLAT_ROWS * width);
  }
  if (arena->failed) return;
  fg_rows *own = &tile->rows;
  *own = pass->rows;
  own->ld = FG_TILE;
  own->y = tile->inputs;
  own->prior = own->y + rows;
  own->trials = own->prior + rows;
  own->offset = own->trials + rows;
  own->leverage = own->offset + rows;
  own->eta = own->leverage + rows;
  own->table = pass->n_table ? own->eta + rows * pass->n_coef : NULL;
  own->terms = fg_doubles(arena, rows * pass->n_sums);
  own->score = fg_doubles(arena, rows * pass->n_scores);
  own->weight = fg_doubles(arena, rows * pass->n_grams);
  own->output = fg_doubles(arena, rows * pass->n_outputs);
}

/* Long enough to outweigh combining its totals, and short enough to share out and interrupt. */
static int64_t chunk_size(const fg_sweep *sweep, int64_t rows) {
  const double even_share = fmin((double)rows * sweep->row_cost / 64, 3e7);
  const double cycles = fmax(fmax(even_share, 3e5), 40 * (double)sweep->n_totals);
  /* A multiple of 16 chunks, or a smaller power of two, shares out evenly on most machines. */
  const double count = fmax(1, (double)rows * sweep->row_cost / cycles);
  const double even = count < 16 ? exp2(round(log2(count))) : 16 * round(count / 16);
  return ((int64_t)((double)rows / even) / FG_TILE + 1) * FG_TILE;
}

/* Where a chunk that would start at `position` does. */
static int64_t chunk_edge(const fg_sweep *sweep, int64_t position) {
  const fg_level_job *levels = sweep->levels;
  if (position >= sweep->pass->count) return sweep->pass->count;
  if (!levels || !levels->starts) return position;
  const int64_t first = sweep->pass->first;
  const int level = sweep->layout->margins[levels->margin].basis.level[first + position] - 1;
  return levels->starts[level] - first;
}

static void run_chunk(const fg_sweep *sweep, fg_tile *tile, int64_t from, int64_t to,
                      double *totals) {
  const int64_t stride = sweep->pass->stride;
  for (int64_t first = from; first < to; first += FG_TILE) {
    tile->count = to - first < FG_TILE ? (int)(to - first) : FG_TILE;
    for (int r = 0; r < tile->count; r += 8) {
      const int64_t row = fg_sample_row(sweep->pass->first + first + r, stride);
      for (int i = 0; i < 8; i++) tile->row[r + i] = row + i;
    }
    sweep->work(sweep->task, tile, first, totals);
  }
}

/* Each total takes the chunks' shares in order, whichever thread does it. */
static void combine(const fg_sweep *sweep, const double *shares, size_t pitch, int64_t count,
                    double *totals) {
  const size_t piece = 2048;
  const int64_t pieces = (int64_t)((sweep->n_totals + piece - 1) / piece);
  FG_PARALLEL_FOR(fg_threads_for(sweep->threads, pieces), schedule(static))
  for (int64_t k = 0; k < pieces; k++) {
    const size_t end = k + 1 < pieces ? (k + 1) * piece : sweep->n_totals;
    for (int64_t chunk = 0; chunk < count; chunk++) {
      const double *share = shares + chunk * pitch;
      if (sweep->take_largest) {
        for (size_t i = k * piece; i < end; i++) totals[i] = fmax(totals[i], share[i]);
      } else {
        FG_OMP(simd)
        for (size_t i = k * piece; i < end; i++) totals[i] += share[i];
      }
    }
  }
}

fg_status fg_sweep_rows(const fg_sweep *sweep, fg_context *context, fg_arena *arena,
                        double *totals) {
  const int64_t rows = sweep->pass->count;
  const int64_t size = chunk_size(sweep, rows);
  const int64_t chunks = (rows + size - 1) / size;
  const int threads = fg_threads_for(sweep->threads, chunks);
  const size_t pitch = (sweep->n_totals / FG_WIDEST + 2) * FG_WIDEST;
  /* A wave of chunks runs between polls, each with totals of its own, so no thread waits. */
  const double affordable = WAVE_DOUBLES / (double)pitch;
  const int64_t each =
      (int64_t)fmax(1, fmin(CYCLES_PER_POLL / ((double)size * sweep->row_cost), affordable));
  const int64_t wave = threads * each < chunks ? threads * each : chunks;
  /* With fewer chunks than threads, a tile for each chunk is enough. */
  const int n_tiles = fg_busy_threads(threads, chunks);
  fg_tile *tiles = fg_take(arena, n_tiles, sizeof(fg_tile));
  double *shares = fg_take_dirty(arena, wave * pitch, sizeof(double));
  for (int t = 0; !arena->failed && t < n_tiles; t++) {
    init_tile(&tiles[t], sweep, arena);
  }
  FG_TRY(fg_arena_status(arena));

  for (int64_t start = 0; start < chunks; start += wave) {
    const int64_t count = start + wave < chunks ? wave : chunks - start;
    FG_TRY(fg_poll(context));
    FG_PARALLEL_FOR(threads, schedule(dynamic))
    for (int64_t i = 0; i < count; i++) {
      const int64_t from = (start + i) * size;
      fg_tile tile = tiles[n_tiles < threads ? i : fg_thread_index()];
      memset(shares + i * pitch, 0, sizeof(double) * sweep->n_totals);
      run_chunk(sweep, &tile, chunk_edge(sweep, from), chunk_edge(sweep, from + size),
                shares + i * pitch);
    }
    combine(sweep, shares, pitch, count, totals);
  }
  return FG_OK;
}
