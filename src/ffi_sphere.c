/* Kernels and centres on the sphere. */
#include "ffi.h"

const R_CallMethodDef ffi_sphere_entries[] = {{0}};
