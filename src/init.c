#include <R_ext/Rdynload.h>
#include <R_ext/Visibility.h>

#include "cpu/threads.h"
#include "ffi.h"

/* Casting through a function of no arguments tells the compiler that the mismatch is meant. */
#define ENTRY(name, arguments)                                                                     \
  { #name, (DL_FUNC)(void (*)(void))(name), arguments }

static const R_CallMethodDef entries[] = {ENTRY(ffi_engine_open, 2),
                                          ENTRY(ffi_engine_close, 1),
                                          ENTRY(ffi_pass, 2),
                                          ENTRY(ffi_extent, 3),
                                          ENTRY(ffi_fit, 3),
                                          ENTRY(ffi_summarise, 2),
                                          ENTRY(ffi_order_statistics, 4),
                                          ENTRY(ffi_text_order, 4),
                                          ENTRY(ffi_constant, 3),
                                          ENTRY(ffi_kernel_eigen, 4),
                                          ENTRY(ffi_kernel_pieces, 4),
                                          ENTRY(ffi_cpu_info, 0),
                                          ENTRY(ffi_blas_threads, 1),
                                          ENTRY(ffi_gpu_info, 1),
                                          ENTRY(ffi_gpu_counters, 0),
                                          ENTRY(ffi_cuda_compile, 2),
                                          {NULL, NULL, 0}};

attribute_visible void R_init_fastgam(DllInfo *dll);

void R_init_fastgam(DllInfo *dll) {
  fg_threads_init();
  R_registerRoutines(dll, NULL, entries, NULL, NULL);
  R_useDynamicSymbols(dll, FALSE);
  R_forceSymbols(dll, TRUE);
}
