#include "basis/radial.h"
#include "ffi.h"

#include <R_ext/Random.h>

/* The kernel matrix E as U diag(values) U', to rank k. With as many knots as k there is nothing
   to truncate, and `vectors` is E itself. */
static SEXP ffi_kernel_eigen(SEXP knots, SEXP radial, SEXP iteration, SEXP threads) {
  const int n = Rf_nrows(knots);
  const fg_knot_kernel kernel = {.basis = {.knots = ffi_doubles(knots, -1),
                                           .n_knots = n,
                                           .n_inputs = Rf_ncols(knots),
                                           .radial = ffi_radial_function(radial)},
                                 .constant = ffi_number(radial, "constant"),
                                 .threads = Rf_asInteger(threads)};
  const fg_iteration rule = {.k = (int)ffi_number(iteration, "k"),
                             .steps = (int)ffi_number(iteration, "steps"),
                             .tolerance = ffi_number(iteration, "tolerance"),
                             .start = ffi_doubles(ffi_field(iteration, "start"), n)};
  const int rank = rule.k;
  ffi_require(rank > 0 && rank <= rule.steps && rule.steps <= n &&
                  kernel.basis.n_inputs <= FG_MAX_MARGINS,
              "A radial basis is malformed.");
  const char *names[] = {"values", "vectors", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  double *values = ffi_new_doubles(result, 0, rank < n ? rank : 0, -1);
  double *vectors = ffi_new_doubles(result, 1, n, rank);
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, rank < n
                     ? fg_kernel_eigen(&kernel, &rule, &call.context, &call.arena, values, vectors)
                     : fg_kernel_matrix(&kernel, &call.arena, vectors));
  UNPROTECT(1);
  return result;
}

typedef struct {
  int place, number;
} moved;

static moved *slot_of(moved *table, size_t slots, int place) {
  size_t slot = (size_t)place * 2654435761U % slots;
  while (table[slot].place && table[slot].place != place) slot = (slot + 1) % slots;
  return table + slot;
}

/* sample.int(count, size) as it draws without hashing: each number drawn is replaced by the last.
   Only the places that have changed are held, in a hash table. */
static SEXP ffi_sample_ranks(SEXP count, SEXP size) {
  int left = Rf_asInteger(count);
  const int wanted = Rf_asInteger(size);
  ffi_require(wanted >= 0 && wanted <= left, "A sample is too large.");
  const size_t slots = 4 * (size_t)wanted + 1;
  moved *table = (moved *)S_alloc((long)slots, sizeof *table);
  SEXP result = PROTECT(Rf_allocVector(INTSXP, wanted));
  GetRNGstate();
  for (int i = 0; i < wanted; i++, left--) {
    const int place = (int)R_unif_index(left) + 1;
    const moved *last = slot_of(table, slots, left);
    moved *drawn = slot_of(table, slots, place);
    INTEGER(result)[i] = drawn->place ? drawn->number : place;
    *drawn = (moved){place, last->place ? last->number : left};
  }
  PutRNGstate();
  UNPROTECT(1);
  return result;
}

const R_CallMethodDef ffi_radial_entries[] = {
    FFI_ENTRY(ffi_kernel_eigen, 4), FFI_ENTRY(ffi_sample_ranks, 2), {0}};
