#include <R_ext/Utils.h>
#include <string.h>

#include "ffi.h"

static SEXP check_in(void *data) {
  const ffi_call *call = data;
  R_CheckUserInterrupt();
  if (call->progress != R_NilValue) {
    Rf_eval(PROTECT(Rf_lang1(call->progress)), R_GlobalEnv);
    UNPROTECT(1);
  }
  return R_NilValue;
}

static void stop_jump(void *data, Rboolean jumping) {
  if (jumping) longjmp(((ffi_call *)data)->resume, 1);
}

/* The engine then unwinds by returning. */
static fg_status guard(ffi_call *call, SEXP (*body)(void *), void *data) {
  if (setjmp(call->resume)) return FG_INTERRUPTED;
  R_UnwindProtect(body, data, stop_jump, call, call->unwinding);
  return FG_OK;
}

fg_status ffi_guard(const fg_context *context, SEXP (*body)(void *), void *data) {
  return guard(context->caller, body, data);
}

static fg_status poll(void *call) { return guard(call, check_in, call); }

void ffi_begin(ffi_call *call, SEXP progress) {
  call->context = (fg_context){.poll = poll, .caller = call};
  call->arena = (fg_arena){0};
  call->progress = progress;
  call->unwinding = PROTECT(R_MakeUnwindCont());
}

void ffi_raise(const char *class, const char *message) {
  SEXP package = PROTECT(R_FindNamespace(PROTECT(Rf_mkString("fastgam"))));
  SEXP name = PROTECT(Rf_mkString(class));
  SEXP text = PROTECT(Rf_mkString(message));
  Rf_eval(PROTECT(Rf_lang3(Rf_install("engine_failure"), name, text)), package);
  UNPROTECT(5);
}

void ffi_end(ffi_call *call, fg_status status) {
  static const char *const classes[] = {"", "", "memory", "numerical", "device", "internal"};
  fg_arena_free(&call->arena);
  if (status == FG_INTERRUPTED) R_ContinueUnwind(call->unwinding);
  if (status != FG_OK) ffi_raise(classes[status], call->context.message);
  UNPROTECT(1);
}

void ffi_require(int condition, const char *what) {
  if (!condition) ffi_raise("internal", what);
}

SEXP ffi_field(SEXP list, const char *name) {
  SEXP names = Rf_getAttrib(list, R_NamesSymbol);
  ffi_require(TYPEOF(list) == VECSXP, "Expected a list.");
  for (R_xlen_t i = 0; i < Rf_xlength(names); i++) {
    if (strcmp(CHAR(STRING_ELT(names, i)), name) == 0) return VECTOR_ELT(list, i);
  }
  return R_NilValue;
}

const double *ffi_doubles(SEXP x, R_xlen_t length) {
  ffi_require(TYPEOF(x) == REALSXP && (length < 0 || XLENGTH(x) == length),
              "A double vector has the wrong type or length.");
  return REAL_RO(x);
}

const int *ffi_ints(SEXP x, R_xlen_t length) {
  ffi_require(TYPEOF(x) == INTSXP && (length < 0 || XLENGTH(x) == length),
              "An integer vector has the wrong type or length.");
  return INTEGER_RO(x);
}

const double *ffi_optional_doubles(SEXP x, R_xlen_t length) {
  return x == R_NilValue ? NULL : ffi_doubles(x, length);
}

double ffi_number(SEXP list, const char *name) {
  const double value = Rf_asReal(ffi_field(list, name));
  ffi_require(!isnan(value), name);
  return value;
}

const char *ffi_string(SEXP x) {
  ffi_require(TYPEOF(x) == STRSXP && XLENGTH(x) == 1, "Expected a string.");
  return CHAR(STRING_ELT(x, 0));
}

static SEXP advised(SEXP x) {
  if (TYPEOF(x) == REALSXP)
    fg_advise_huge_pages(REAL(x), sizeof(double) * XLENGTH(x));
  else
    fg_advise_huge_pages(INTEGER(x), sizeof(int) * XLENGTH(x));
  return x;
}

SEXP ffi_new_vector(SEXPTYPE type, R_xlen_t length) {
  return advised(Rf_allocVector(type, length));
}

SEXP ffi_new_array(R_xlen_t rows, int columns) {
  if (columns < 0) return ffi_new_vector(REALSXP, rows);
  return advised(Rf_allocMatrix(REALSXP, (int)rows, columns));
}

double *ffi_new_doubles(SEXP list, int index, R_xlen_t rows, int columns) {
  return REAL(SET_VECTOR_ELT(list, index, ffi_new_array(rows, columns)));
}

void ffi_require_memory(int granted) {
  if (granted) return;
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, FG_NO_MEMORY);
}

void ffi_require_range(const int *x, R_xlen_t n, int low, int high) {
  int inside = 1;
  for (R_xlen_t i = 0; i < n; i++) inside &= (x[i] >= low) & (x[i] <= high);
  ffi_require(inside, "An index is out of range.");
}

int ffi_position(const char *name, const char *const *names, int count) {
  int i = 0;
  while (i < count && strcmp(name, names[i]) != 0) i++;
  ffi_require(i < count, name);
  return i;
}
