/* A back end that hands each of a fit's passes to an R function, in the form that ffi_pass() takes,
   and takes back what that returns. */
#include <string.h>

#include "ffi.h"

typedef struct {
  const fg_engine *engine;
  const fg_pass *pass;
} errand;

static SEXP matrix_copy(const double *from, int rows, int columns) {
  if (!from || columns == 0) return R_NilValue;
  SEXP x = Rf_allocMatrix(REALSXP, rows, columns);
  if (rows > 0) memcpy(REAL(x), from, sizeof(double) * rows * columns);
  return x;
}

static SEXP describe_blocks(const fg_design *design) {
  SEXP blocks = PROTECT(Rf_allocVector(VECSXP, design->n_blocks));
  for (int b = 0; b < design->n_blocks; b++) {
    const fg_block *block = &design->blocks[b];
    const int repeats = block->first >= fg_matrix_rows(design) - design->level_width;
    int *margins =
        INTEGER(SET_VECTOR_ELT(blocks, b, Rf_allocVector(INTSXP, block->n_margins + repeats)));
    for (int m = 0; m < block->n_margins; m++) margins[m] = block->margins[m] + 1;
    if (repeats) margins[block->n_margins] = -design->level_margin - 1;
  }
  UNPROTECT(1);
  return blocks;
}

static void take(SEXP result, const char *name, R_xlen_t count, double *to) {
  if (count > 0) memcpy(to, ffi_doubles(ffi_field(result, name), count), sizeof(double) * count);
}

static SEXP run_in_r(void *data) {
  const errand *own = data;
  const fg_pass *pass = own->pass;
  const int q = pass->design->columns;
  const char *names[] = {"mode",  "blocks",   "coef",   "form",    "theta", "gram", "stride",
                         "scale", "in_theta", "fisher", "barrier", "pair",  ""};
  SEXP request = PROTECT(Rf_mkNamed(VECSXP, names));
  SET_VECTOR_ELT(request, 0, Rf_mkString(ffi_mode_name(pass->mode)));
  SET_VECTOR_ELT(request, 1, describe_blocks(pass->design));
  SET_VECTOR_ELT(request, 2, matrix_copy(pass->coef, q, pass->n_coef));
  SET_VECTOR_ELT(request, 3, matrix_copy(pass->form, fg_matrix_rows(pass->design), q));
  SET_VECTOR_ELT(request, 4, matrix_copy(pass->theta, 1, own->engine->data.family.n_theta));
  SET_VECTOR_ELT(request, 5, Rf_ScalarLogical(pass->n_grams > 0));
  SET_VECTOR_ELT(request, 6, Rf_ScalarReal((double)pass->stride));
  SET_VECTOR_ELT(request, 7, Rf_ScalarReal(pass->scale));
  SET_VECTOR_ELT(request, 8, Rf_ScalarLogical(pass->in_theta));
  SET_VECTOR_ELT(request, 9, Rf_ScalarLogical(pass->fisher));
  SET_VECTOR_ELT(request, 10, Rf_ScalarReal(pass->barrier));
  memcpy(INTEGER(SET_VECTOR_ELT(request, 11, Rf_allocVector(INTSXP, 2))), pass->pair,
         sizeof pass->pair);
  SEXP result = PROTECT(Rf_eval(PROTECT(Rf_lang2(own->engine->state, request)), R_GlobalEnv));
  take(result, "sums", pass->n_sums, pass->sums);
  take(result, "scores", (R_xlen_t)q * pass->n_scores, pass->scores);
  take(result, "gram", (R_xlen_t)fg_matrix_size(pass->design) * pass->n_grams, pass->grams);
  UNPROTECT(3);
  return R_NilValue;
}

static fg_status run(fg_engine *engine, fg_context *context, const fg_pass *pass) {
  errand own = {engine, pass};
  return ffi_guard(context, run_in_r, &own);
}

fg_engine ffi_relayed(const fg_engine *engine, SEXP relay) {
  static const fg_backend backend = {.run = run};
  if (relay == R_NilValue) return *engine;
  return (fg_engine){.backend = &backend, .data = engine->data, .state = relay};
}
