#include "sweep.h"

#include <string.h>

#include "threads.h"

enum { CHUNKS_PER_POLL = 8 };

static void init_tile(fg_tile *tile, const fg_layout *layout, const fg_pass *pass,
                      fg_arena *arena) {
  const size_t rows = FG_TILE;
  const size_t radial_pitch =
      layout->radial_width + 2 * FG_WIDEST + layout->margin_width + FG_WIDEST;
  *tile = (fg_tile){.dense = fg_doubles(arena, rows * layout->ld),
                    .product = fg_doubles(arena, rows * layout->ld),
                    .columns = fg_take(arena, rows * layout->n_runs, sizeof(int)),
                    .values = fg_doubles(arena, rows * 4 * layout->n_runs),
                    .quads = fg_doubles(arena, rows * 4),
                    .margins = fg_doubles(arena, rows * layout->margin_width),
                    .firsts = fg_take(arena, rows * FG_MAX_MARGINS, sizeof(int)),
                    .radial = fg_doubles(arena, FG_WIDEST * radial_pitch),
                    .inputs = fg_doubles(arena, rows * (5 + pass->n_coef))};
  if (arena->failed) return;
  tile->rows = (fg_rows){.ld = FG_TILE,
                         .n_eta = pass->n_coef,
                         .n_grams = pass->n_grams,
                         .y = tile->inputs,
                         .prior = tile->inputs + rows,
                         .trials = tile->inputs + 2 * rows,
                         .offset = tile->inputs + 3 * rows,
                         .leverage = tile->inputs + 4 * rows,
                         .eta = tile->inputs + 5 * rows,
                         .terms = fg_doubles(arena, rows * pass->n_sums),
                         .score = fg_doubles(arena, rows * pass->n_scores),
                         .weight = fg_doubles(arena, rows * pass->n_grams),
                         .output = fg_doubles(arena, rows * pass->n_outputs)};
  memcpy(tile->rows.parameters, pass->parameters, sizeof pass->parameters);
}

/* Long enough to outweigh combining its totals, and short enough to share out and interrupt. */
static int64_t chunk_size(const fg_sweep *sweep, int64_t rows) {
  const double even_share = fmin((double)rows * sweep->row_cost / 128, 3e7);
  const double cycles = fmax(fmax(even_share, 2e5), 40 * (double)sweep->n_totals);
  return ((int64_t)(cycles / sweep->row_cost) / FG_TILE + 1) * FG_TILE;
}

static void run_chunk(const fg_sweep *sweep, fg_tile *tile, int64_t from, int64_t to,
                      double *totals) {
  const int64_t stride = sweep->pass->stride;
  for (int64_t first = from; first < to; first += FG_TILE) {
    tile->count = to - first < FG_TILE ? (int)(to - first) : FG_TILE;
    for (int r = 0; r < tile->count; r += 8) {
      const int64_t row = fg_sample_row(first + r, stride);
      for (int i = 0; i < 8; i++) tile->row[r + i] = row + i;
    }
    sweep->work(sweep->task, tile, first, totals);
  }
}

static void combine(const fg_sweep *sweep, double *restrict own, double *restrict totals) {
  const size_t count = sweep->n_totals;
  if (sweep->take_largest) {
    for (size_t i = 0; i < count; i++) totals[i] = fmax(totals[i], own[i]);
  } else {
    FG_OMP(simd)
    for (size_t i = 0; i < count; i++) totals[i] += own[i];
  }
}

fg_status fg_sweep_rows(const fg_sweep *sweep, fg_context *context, fg_arena *arena,
                        double *totals) {
  const int64_t rows = fg_sample_size(sweep->n, sweep->pass->stride);
  const int64_t size = chunk_size(sweep, rows);
  const int64_t chunks = (rows + size - 1) / size;
  const int threads = fg_threads_for(sweep->threads, chunks);
  const size_t pitch = (sweep->n_totals / FG_WIDEST + 2) * FG_WIDEST;
  fg_tile *tiles = fg_take(arena, threads, sizeof(fg_tile));
  double *shares = fg_doubles(arena, threads * pitch);
  for (int t = 0; !arena->failed && t < threads; t++) {
    init_tile(&tiles[t], sweep->layout, sweep->pass, arena);
  }
  FG_TRY(fg_arena_status(arena));

  const int64_t wave = (int64_t)threads * CHUNKS_PER_POLL;
  for (int64_t start = 0; start < chunks; start += wave) {
    const int64_t end = start + wave < chunks ? start + wave : chunks;
    FG_TRY(fg_poll(context));
    FG_PARALLEL_FOR(threads, ordered schedule(dynamic))
    for (int64_t chunk = start; chunk < end; chunk++) {
      double *own = shares + fg_thread_index() * pitch;
      const int64_t to = chunk + 1 < chunks ? (chunk + 1) * size : rows;
      memset(own, 0, sizeof(double) * sweep->n_totals);
      run_chunk(sweep, &tiles[fg_thread_index()], chunk * size, to, own);
      FG_OMP(ordered)
      combine(sweep, own, totals);
    }
  }
  return FG_OK;
}
