/* What this machine has to compute with. */
#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cpu/kernels.h"
#include "cpu/threads.h"
#include "cuda/gpu.h"
#include "ffi.h"

static SEXP ffi_cpu_info(void) {
  const char *names[] = {"threads", "simd", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  SET_VECTOR_ELT(result, 0, Rf_ScalarInteger(fg_threads_for(fg_default_threads(), INT32_MAX)));
  int count = 0;
  while (fg_supported_kernels(count)) count++;
  SEXP simd = Rf_allocVector(STRSXP, count);
  SET_VECTOR_ELT(result, 1, simd);
  for (int i = 0; i < count; i++) SET_STRING_ELT(simd, i, Rf_mkChar(fg_supported_kernels(i)->name));
  UNPROTECT(1);
  return result;
}

/* In bytes: the machine's memory, or the process's address space if that is limited to less. */
static SEXP ffi_memory_limit(void) {
  const double physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
  struct rlimit space = {RLIM_INFINITY, RLIM_INFINITY};
  (void)getrlimit(RLIMIT_AS, &space);
  return Rf_ScalarReal(fmin(physical, (double)space.rlim_cur));
}

static SEXP ffi_make_room(SEXP bytes) {
  (void)Rf_allocVector(RAWSXP, (R_xlen_t)Rf_asReal(bytes));
  return R_NilValue;
}

static SEXP ffi_blas_threads(SEXP threads) {
  return Rf_ScalarInteger(fg_set_blas_threads(Rf_asInteger(threads)));
}

static SEXP ffi_algebra_threads(SEXP threads) {
  return Rf_ScalarInteger(fg_set_algebra_threads(Rf_asInteger(threads)));
}

static SEXP ffi_gpu_info(SEXP home) {
  const char *folder = ffi_string(home);
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, fg_gpu_find(folder, &call.context));

  int version[2] = {0, 0};
  fg_nvrtc.version(&version[0], &version[1]);
  const char *names[] = {"name", "memory", "architecture", "driver", "nvrtc", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  SET_VECTOR_ELT(result, 0, Rf_mkString(fg_gpu.name));
  SET_VECTOR_ELT(result, 1, Rf_ScalarReal((double)fg_gpu.memory));
  SET_VECTOR_ELT(result, 2, Rf_ScalarInteger(fg_gpu.architecture));
  SET_VECTOR_ELT(result, 3, Rf_ScalarInteger(fg_gpu.driver_version));
  SET_VECTOR_ELT(result, 4, Rf_ScalarInteger(1000 * version[0] + 10 * version[1]));
  UNPROTECT(1);
  return result;
}

static SEXP ffi_gpu_choose(SEXP rank) {
  ffi_require(Rf_asInteger(rank) >= 0, "A rank is negative.");
  fg_gpu_choose(Rf_asInteger(rank));
  return R_NilValue;
}

static SEXP ffi_gpu_counters(void) {
  const char *names[] = {"started", "allocations", "compilations", ""};
  SEXP result = Rf_mkNamed(INTSXP, names);
  INTEGER(result)[0] = fg_gpu.started;
  INTEGER(result)[1] = fg_gpu.allocations;
  INTEGER(result)[2] = fg_cuda_compilations();
  return result;
}

/* Sets the arenas' countdown to a failure. Returns their live requests, and what was left of it. */
static SEXP ffi_arena_account(SEXP countdown) {
  const char *names[] = {"live", "countdown", ""};
  SEXP result = PROTECT(Rf_mkNamed(INTSXP, names));
  INTEGER(result)[0] = fg_arenas.live;
  INTEGER(result)[1] = fg_arenas.countdown;
  fg_arenas.countdown = Rf_asInteger(countdown);
  UNPROTECT(1);
  return result;
}

const fg_kernels *ffi_simd(SEXP settings) {
  const fg_kernels *simd = fg_supported_kernels((int)ffi_number(settings, "simd") - 1);
  ffi_require(simd != NULL, "This processor lacks that instruction set.");
  return simd;
}

fg_cuda_options ffi_cuda_options(SEXP from) {
  if (from == R_NilValue) return (fg_cuda_options){0};
  SEXP sources = ffi_field(from, "sources");
  SEXP names = Rf_getAttrib(sources, R_NamesSymbol);
  fg_cuda_options options = {.home = ffi_string(ffi_field(from, "home")),
                             .cache = ffi_string(ffi_field(from, "cache")),
                             .memory = ffi_number(from, "memory"),
                             .n_sources = Rf_length(names)};
  ffi_require(TYPEOF(sources) == STRSXP && options.n_sources <= FG_MAX_SOURCES,
              "Expected named sources.");
  for (int i = 0; i < options.n_sources; i++) {
    options.names[i] = CHAR(STRING_ELT(names, i));
    options.texts[i] = CHAR(STRING_ELT(sources, i));
  }
  return options;
}

/* Compiles one module without loading it, which needs no GPU. */
static SEXP ffi_cuda_compile(SEXP settings, SEXP key) {
  const fg_cuda_options options = ffi_cuda_options(settings);
  const fg_module_key module = {ffi_string(ffi_field(key, "source")),
                                ffi_string(ffi_field(key, "definitions")),
                                (int)ffi_number(key, "architecture")};
  const void *image = NULL;
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  fg_status status = fg_open_nvrtc(options.home, &call.context);
  if (status == FG_OK)
    status = fg_cuda_compile(&options, &module, 1, &call.context, &call.arena, &image);
  ffi_end(&call, status);
  return R_NilValue;
}

const R_CallMethodDef ffi_devices_entries[] = {FFI_ENTRY(ffi_cpu_info, 0),
                                               FFI_ENTRY(ffi_blas_threads, 1),
                                               FFI_ENTRY(ffi_gpu_info, 1),
                                               FFI_ENTRY(ffi_gpu_counters, 0),
                                               FFI_ENTRY(ffi_arena_account, 1),
                                               FFI_ENTRY(ffi_cuda_compile, 2),
                                               FFI_ENTRY(ffi_gpu_choose, 1),
                                               FFI_ENTRY(ffi_algebra_threads, 1),
                                               FFI_ENTRY(ffi_memory_limit, 0),
                                               FFI_ENTRY(ffi_make_room, 1),
                                               {0}};
