/* The distinct values of a column that is spread over processes: see basis/census.h. */
#include <limits.h>
#include <string.h>

#include "basis/census.h"
#include "ffi.h"

static fg_grid read_grid(SEXP from) {
  SEXP breaks = ffi_field(from, "breaks");
  const double blocks = ffi_number(from, "blocks");
  const int segments = Rf_length(breaks) - 1;
  ffi_require(segments > 0 && blocks >= 1 && blocks * FG_BLOCK_CELLS < UINT32_MAX &&
                  blocks * segments < INT_MAX,
              "A grid is malformed.");
  return (fg_grid){ffi_doubles(breaks, -1), segments, (int)blocks};
}

static R_xlen_t count_blocks(const fg_grid *grid) {
  return (R_xlen_t)grid->segments * grid->blocks;
}

/* The first `count` of the `values`. */
static const double *read_sorted(SEXP from, int64_t *n) {
  SEXP values = ffi_field(from, "values");
  *n = (int64_t)ffi_number(from, "count");
  ffi_require(*n >= 0 && *n <= Rf_xlength(values) && *n < INT_MAX, "A column is malformed.");
  return ffi_doubles(values, -1);
}

/* A code travels as bytes: its count of values, then `high`, `before` and `low`. */
static R_xlen_t code_bytes(const fg_grid *grid, int64_t n) {
  return 8 * (1 + fg_occupancy_words(grid, n)) + (R_xlen_t)sizeof(int) * (grid->segments + 1) + n;
}

static fg_occupancy read_code(SEXP from, const fg_grid *grid) {
  ffi_require(TYPEOF(from) == RAWSXP && XLENGTH(from) >= 8, "A code is malformed.");
  uint64_t *words = (uint64_t *)RAW(from);
  const int64_t n = (int64_t)words[0];
  ffi_require(words[0] < INT_MAX && XLENGTH(from) == code_bytes(grid, n), "A code is malformed.");
  int *before = (int *)(words + 1 + fg_occupancy_words(grid, n));
  return (fg_occupancy){n, before, (uint8_t *)(before + grid->segments + 1), words + 1};
}

static SEXP ffi_encode_cells(SEXP on, SEXP column) {
  const fg_grid grid = read_grid(on);
  int64_t n = 0;
  const double *sorted = read_sorted(column, &n);
  SEXP result = Rf_allocVector(RAWSXP, code_bytes(&grid, n));
  memcpy(RAW(result), &n, sizeof n);
  fg_occupancy code = read_code(result, &grid);
  fg_encode_cells(&grid, sorted, &code);
  return result;
}

/* `blocks` count from 0. */
static SEXP ffi_block_starts(SEXP on, SEXP column, SEXP blocks) {
  const fg_grid grid = read_grid(on);
  int64_t n = 0;
  const double *sorted = read_sorted(column, &n);
  const int *wanted = ffi_ints(blocks, -1);
  SEXP result = Rf_allocVector(INTSXP, XLENGTH(blocks));
  fg_block_starts(&grid, sorted, n, wanted, XLENGTH(blocks), INTEGER(result));
  return result;
}

/* `counts` plus the number of the column's values in each block. */
static SEXP ffi_count_blocks(SEXP on, SEXP column, SEXP counts) {
  const fg_grid grid = read_grid(on);
  int64_t n = 0;
  const double *sorted = read_sorted(column, &n);
  ffi_ints(counts, count_blocks(&grid));
  SEXP result = Rf_duplicate(counts);
  fg_count_blocks(&grid, sorted, n, INTEGER(result));
  return result;
}

/* The places of the set bits, from 1. */
static SEXP set_bits(const uint64_t *words, int64_t n_words) {
  R_xlen_t count = 0;
  for (int64_t w = 0; w < n_words; w++) count += __builtin_popcountll(words[w]);
  SEXP result = Rf_allocVector(INTSXP, count);
  int *next = INTEGER(result);
  for (int64_t w = 0; w < n_words; w++) {
    for (uint64_t word = words[w]; word; word &= word - 1)
      *next++ = (int)(64 * w + __builtin_ctzll(word) + 1);
  }
  return result;
}

/* How many values of each block are `alone`, and the places of each holder's `crowded` ones. */
static SEXP ffi_take_census(SEXP on, SEXP reports, SEXP threads) {
  const fg_grid grid = read_grid(on);
  ffi_require(TYPEOF(reports) == VECSXP, "Expected a list of codes.");
  const int holders = Rf_length(reports);
  const int wanted = Rf_asInteger(threads);
  fg_occupancy *codes = (fg_occupancy *)R_alloc(holders, sizeof *codes);
  uint64_t **crowded = (uint64_t **)R_alloc(holders, sizeof *crowded);
  for (int h = 0; h < holders; h++) {
    codes[h] = read_code(VECTOR_ELT(reports, h), &grid);
    crowded[h] = (uint64_t *)S_alloc(codes[h].n / 64 + 1, sizeof(uint64_t));
  }
  const char *names[] = {"alone", "crowded", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  int *alone = INTEGER(SET_VECTOR_ELT(result, 0, Rf_allocVector(INTSXP, count_blocks(&grid))));
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, fg_take_census(&grid, codes, holders, wanted, &call.arena, alone, crowded));
  SEXP places = SET_VECTOR_ELT(result, 1, Rf_allocVector(VECSXP, holders));
  for (int h = 0; h < holders; h++)
    SET_VECTOR_ELT(places, h, set_bits(crowded[h], codes[h].n / 64 + 1));
  UNPROTECT(1);
  return result;
}

const R_CallMethodDef ffi_census_entries[] = {FFI_ENTRY(ffi_encode_cells, 2),
                                              FFI_ENTRY(ffi_block_starts, 3),
                                              FFI_ENTRY(ffi_count_blocks, 3),
                                              FFI_ENTRY(ffi_take_census, 3),
                                              {0}};
