/* The product of one tile. R comes with the reference BLAS, whose products take ten times as long
   as a tuned library's, or as our kernel's. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT: for dladdr() */
#endif
#include <dlfcn.h>

#include "cpu/variant.h"
#include "tiles.h"

/* NULL for the BLAS. */
static const fg_gemm_kernel *kernel;

static int blas_is_tuned(void) {
  static const char *const marks[] = {"openblas_get_config",
                                      "MKL_Get_Version",
                                      "bli_info_get_version_str",
                                      "appleblas_dgeadd",
                                      "flexiblas_get_version",
                                      "armplversion",
                                      NULL};
  void (*routine)(void) = (void (*)(void))F77_CALL(dgemm);
  Dl_info found;
  if (!dladdr(*(void **)&routine, &found)) return 0;
  void *library = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return 0;
  int i = 0;
  while (marks[i] && !dlsym(library, marks[i])) i++;
  dlclose(library);
  return marks[i] != NULL;
}

int fg_choose_products(int choice) {
  if (choice < 0) choice = !blas_is_tuned();
  const fg_kernels *simd = fg_supported_kernels(choice - 1);
  kernel = simd ? FG_TABLE_LIKE(simd, fg_gemm) : NULL;
  return choice;
}

void fg_product_tile(const fg_product *product, size_t top, int rows, size_t left, int columns) {
  fg_product p = *product;
  p.lda = p.lda > 0 ? p.lda : 1;
  p.ldb = p.ldb > 0 ? p.ldb : 1;
  p.a += p.ops[0] == 'T' ? top * p.lda : top;
  p.b += p.ops[1] == 'T' ? left : left * p.ldb;
  p.c += top + left * p.ldc;
  /* With so few columns, copying `a` would cost more than the kernel saves. */
  if (kernel && columns > 2) {
    kernel->run(&p, rows, columns);
    return;
  }
  F77_CALL(dgemm)
  (p.ops, p.ops + 1, &rows, &columns, &p.k, &p.alpha, p.a, &p.lda, p.b, &p.ldb, &p.beta, p.c,
   &p.ldc FCONE FCONE);
}
