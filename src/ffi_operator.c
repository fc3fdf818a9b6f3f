/* Row Hessians and conjugate gradients. */
#include "ffi.h"

const R_CallMethodDef ffi_operator_entries[] = {{0}};
