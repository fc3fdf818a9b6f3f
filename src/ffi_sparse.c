/* Solves with sparse QR factors. */
#include "ffi.h"

const R_CallMethodDef ffi_sparse_entries[] = {{0}};
