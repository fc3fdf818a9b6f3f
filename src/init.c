#include <R_ext/Visibility.h>

#include "core/dense.h"
#include "cpu/threads.h"
#include "ffi.h"

/* Each ffi_*.c file ends with a table of its own entry points. */
#define TABLES(X)                                                                                  \
  X(algebra)                                                                                       \
  X(census)                                                                                        \
  X(columns)                                                                                       \
  X(devices)                                                                                       \
  X(engine)                                                                                        \
  X(frame)                                                                                         \
  X(fit) X(pass) X(radial) X(sphere) X(solve) X(sparse) X(operator) X(shards) X(nodes) X(levels)

#define DECLARE(topic) extern const R_CallMethodDef ffi_##topic##_entries[];
#define MENTION(topic) ffi_##topic##_entries,
TABLES(DECLARE)

attribute_visible void R_init_fastgam(DllInfo *dll);

void R_init_fastgam(DllInfo *dll) {
  enum { MOST_ENTRIES = 128 };
  static R_CallMethodDef entries[MOST_ENTRIES + 1];
  const R_CallMethodDef *const tables[] = {TABLES(MENTION) NULL};
  int count = 0;
  for (int t = 0; tables[t]; t++) {
    for (int i = 0; tables[t][i].name && count < MOST_ENTRIES; i++) entries[count++] = tables[t][i];
  }
  fg_threads_init();
  fg_choose_products(-1);
  ffi_shards_init(dll);
  R_registerRoutines(dll, NULL, entries, NULL, NULL);
  R_useDynamicSymbols(dll, FALSE);
  R_forceSymbols(dll, TRUE);
}
