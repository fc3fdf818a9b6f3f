/* The boundary with R. R validates and coerces; an entry point checks types and lengths, makes
   its R objects, calls the engine, and only then raises any error. */
#ifndef FG_FFI_H
#define FG_FFI_H

#define R_NO_REMAP
#include <R_ext/Rdynload.h>
#include <Rinternals.h>
#include <setjmp.h>

#include "core/arena.h"
#include "core/engine.h"
#include "cpu/kernels.h"
#include "cuda/compile.h"

/* One guarded call into the engine. No R function may be called between begin and end. */
typedef struct {
  fg_context context;
  fg_arena arena;
  SEXP progress; /* a function of no arguments, or NULL */
  SEXP unwinding;
  jmp_buf resume;
} ffi_call;

/* Leaves one object protected, which ffi_end() unprotects. */
void ffi_begin(ffi_call *call, SEXP progress);
/* Frees the arena, then raises the status or resumes an interrupted jump. */
void ffi_end(ffi_call *call, fg_status status);

/* Calls `body`, which may use R, from within the engine. An error or an interrupt becomes a status.
 */
fg_status ffi_guard(const fg_context *context, SEXP (*body)(void *), void *data);
/* Raises an error of class fastgam_error_<class>. */
void ffi_raise(const char *class, const char *message);

/* Readers. A negative length accepts any; a mismatch is an internal error. */
void ffi_require(int condition, const char *what);
void ffi_require_memory(int granted);
/* Indices that kernels follow without looking are checked with this, once. */
void ffi_require_range(const int *x, R_xlen_t n, int low, int high);
int ffi_position(const char *name, const char *const *names, int count);
SEXP ffi_field(SEXP list, const char *name);
const double *ffi_doubles(SEXP x, R_xlen_t length);
const int *ffi_ints(SEXP x, R_xlen_t length);
const double *ffi_optional_doubles(SEXP x, R_xlen_t length);
double ffi_number(SEXP list, const char *name);
const char *ffi_string(SEXP x);

/* A vector of doubles, integers or logicals that may be long, not yet protected. */
SEXP ffi_new_vector(SEXPTYPE type, R_xlen_t length);
/* A matrix of doubles, not yet protected. A negative `columns` gives a vector. */
SEXP ffi_new_array(R_xlen_t rows, int columns);
/* The same as element `index` of a list. Returns its data. */
double *ffi_new_doubles(SEXP list, int index, R_xlen_t rows, int columns);

fg_engine *ffi_engine_of(SEXP handle);
SEXP ffi_progress_of(SEXP handle);
/* `blocks` is a list of vectors of margin numbers. The result lasts until .Call() returns. */
fg_design ffi_design(const fg_engine *engine, SEXP blocks);
fg_family ffi_family(SEXP from);
fg_mode ffi_mode(SEXP name);
const char *ffi_mode_name(fg_mode mode);
/* An engine like `engine`, whose passes are run by the R function `relay`, if that is not NULL. */
fg_engine ffi_relayed(const fg_engine *engine, SEXP relay);
const fg_margin *ffi_margins(SEXP list, R_xlen_t n, int threads, fg_arena *arena);
fg_radial_function ffi_radial_function(SEXP from);
/* The instruction set that the field `simd` numbers. */
const fg_kernels *ffi_simd(SEXP settings);
/* The strings stay R's. NULL gives no options. */
fg_cuda_options ffi_cuda_options(SEXP from);

/* Registers the classes of vectors that are held in scratch files. */
void ffi_shards_init(DllInfo *dll);

/* Casting through a function of no arguments tells the compiler that the mismatch is meant. */
#define FFI_ENTRY(name, arguments)                                                                 \
  { #name, (DL_FUNC)(void (*)(void))(name), arguments }

#endif
