/* The distinct values of a column that is spread over processes: see basis/census.h. */
#include <limits.h>
#include <string.h>

#include "basis/census.h"
#include "cpu/threads.h"
#include "ffi.h"

static fg_grid read_grid(SEXP from) {
  SEXP breaks = ffi_field(from, "breaks");
  const double blocks = ffi_number(from, "blocks");
  const int segments = Rf_length(breaks) - 1;
  ffi_require(segments > 0 && blocks >= 1 && blocks * segments < INT_MAX, "A grid is malformed.");
  return (fg_grid){ffi_doubles(breaks, -1), segments, (int)blocks};
}

/* The first `count` of the `values`. */
static const double *read_sorted(SEXP from, int *n) {
  SEXP values = ffi_field(from, "values");
  const double count = ffi_number(from, "count");
  ffi_require(count >= 0 && count <= (double)Rf_xlength(values) && count < INT_MAX,
              "A column is malformed.");
  *n = (int)count;
  return ffi_doubles(values, -1);
}

/* A code travels as bytes: the number of `blocks`, `before`, and then the `cells`. */
static R_xlen_t code_bytes(int blocks, int64_t n) {
  return (R_xlen_t)(sizeof(int) * (blocks + 2L) + sizeof(uint16_t) * n);
}

static fg_occupancy code_at(SEXP bytes) {
  int *start = (int *)RAW(bytes);
  return (fg_occupancy){start[0], start + 1, (uint16_t *)(start + 2 + start[0])};
}

static SEXP new_code(int blocks, int64_t n) {
  SEXP bytes = Rf_allocVector(RAWSXP, code_bytes(blocks, n));
  memcpy(RAW(bytes), &blocks, sizeof blocks);
  return bytes;
}

static fg_occupancy read_code(SEXP from) {
  ffi_require(TYPEOF(from) == RAWSXP && XLENGTH(from) >= code_bytes(0, 0), "Expected a code.");
  const fg_occupancy code = code_at(from);
  ffi_require(code.blocks >= 0 && XLENGTH(from) >= code_bytes(code.blocks, 0) &&
                  XLENGTH(from) == code_bytes(code.blocks, code.before[code.blocks]),
              "A code is malformed.");
  return code;
}

static fg_census read_census(SEXP reports, SEXP threads) {
  ffi_require(TYPEOF(reports) == VECSXP && XLENGTH(reports) > 0, "Expected a list of codes.");
  const int holders = Rf_length(reports);
  fg_occupancy *codes = (fg_occupancy *)R_alloc(holders, sizeof *codes);
  for (int h = 0; h < holders; h++) {
    codes[h] = read_code(VECTOR_ELT(reports, h));
    ffi_require(codes[h].blocks == codes[0].blocks, "The codes are of different blocks.");
  }
  return (fg_census){codes, holders, codes[0].blocks, Rf_asInteger(threads)};
}

static SEXP ffi_encode_cells(SEXP on, SEXP column) {
  const fg_grid grid = read_grid(on);
  int n = 0;
  const double *sorted = read_sorted(column, &n);
  SEXP result = new_code(grid.segments * grid.blocks, n);
  fg_encode_cells(&grid, sorted, n, code_at(result));
  return result;
}

/* `blocks` count from 0. */
static SEXP ffi_pick_blocks(SEXP report, SEXP blocks) {
  const fg_occupancy code = read_code(report);
  const int count = Rf_length(blocks);
  const int *picked = ffi_ints(blocks, count);
  ffi_require_range(picked, count, 0, code.blocks - 1);
  int64_t n = 0;
  for (int b = 0; b < count; b++) n += code.before[picked[b] + 1] - code.before[picked[b]];
  ffi_require(n < INT_MAX, "A code is too long.");
  SEXP result = new_code(count, n);
  fg_pick_blocks(code, picked, code_at(result));
  return result;
}

/* How many of a code's values are in each block. */
static SEXP ffi_block_sizes(SEXP report) {
  const fg_occupancy code = read_code(report);
  SEXP result = Rf_allocVector(INTSXP, code.blocks);
  int *sizes = INTEGER(result);
  for (int b = 0; b < code.blocks; b++) sizes[b] = code.before[b + 1] - code.before[b];
  return result;
}

static SEXP ffi_values_in_cells(SEXP column, SEXP report, SEXP wanted) {
  const fg_occupancy code = read_code(report);
  const int blocks = code.blocks;
  int n = 0;
  const double *sorted = read_sorted(column, &n);
  const double *cells = ffi_doubles(wanted, -1);
  const R_xlen_t count = XLENGTH(wanted);
  ffi_require(n == code.before[blocks], "A code is not that of its column.");
  for (R_xlen_t c = 0; c < count; c++)
    ffi_require(cells[c] >= 0 && cells[c] < (double)blocks * FG_BLOCK_CELLS,
                "There is no such cell.");
  SEXP result = Rf_allocVector(REALSXP, fg_values_in_cells(code, sorted, cells, count, NULL));
  fg_values_in_cells(code, sorted, cells, count, REAL(result));
  return result;
}

typedef struct {
  SEXP result;
  double *cells;
  int64_t count;
} crowd;

static SEXP keep_crowd(void *data) {
  const crowd *own = data;
  double *cells = ffi_new_doubles(own->result, 1, own->count, -1);
  if (own->count > 0) memcpy(cells, own->cells, sizeof *cells * own->count);
  return R_NilValue;
}

/* How many values of each block are `alone`, and the cells that are `crowded`. */
static SEXP ffi_take_census(SEXP reports, SEXP threads) {
  const fg_census census = read_census(reports, threads);
  const char *names[] = {"alone", "crowded", ""};
  crowd found = {.result = PROTECT(Rf_mkNamed(VECSXP, names))};
  int *alone = INTEGER(SET_VECTOR_ELT(found.result, 0, Rf_allocVector(INTSXP, census.blocks)));
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  const fg_status status = fg_take_census(&census, &call.arena, alone, &found.cells, &found.count);
  ffi_end(&call, status == FG_OK ? ffi_guard(&call.context, keep_crowd, &found) : status);
  UNPROTECT(1);
  return found.result;
}

/* An fg_place in a column for each of the `blocks` and the `ranks` within them, both from 0. */
static SEXP ffi_find_ranks(SEXP reports, SEXP crowded, SEXP blocks, SEXP ranks, SEXP threads) {
  const fg_census census = read_census(reports, threads);
  const fg_occupancy code = read_code(crowded);
  ffi_require(code.blocks == census.blocks, "The codes are of different blocks.");
  const int count = Rf_length(blocks);
  const int *block = ffi_ints(blocks, count);
  const int *rank = ffi_ints(ranks, count);
  ffi_require_range(block, count, 0, census.blocks - 1);
  SEXP result = Rf_allocMatrix(REALSXP, 3, count);
  fg_place *places = (fg_place *)REAL(result);
  FG_PARALLEL_FOR(fg_threads_for(census.threads, count / 256), schedule(static))
  for (int i = 0; i < count; i++) places[i] = fg_find_rank(&census, code, block[i], rank[i]);
  return result;
}

const R_CallMethodDef ffi_census_entries[] = {FFI_ENTRY(ffi_encode_cells, 2),
                                              FFI_ENTRY(ffi_pick_blocks, 2),
                                              FFI_ENTRY(ffi_block_sizes, 1),
                                              FFI_ENTRY(ffi_values_in_cells, 3),
                                              FFI_ENTRY(ffi_take_census, 2),
                                              FFI_ENTRY(ffi_find_ranks, 5),
                                              {0}};
