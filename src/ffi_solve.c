/* Penalised least squares by QR. */
#include "ffi.h"

const R_CallMethodDef ffi_solve_entries[] = {{0}};
