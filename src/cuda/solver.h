/* The process's cuSOLVER handle. */
#ifndef FG_CUDA_SOLVER_H
#define FG_CUDA_SOLVER_H

#include "api.h"

/* It lasts as long as the context does. */
extern void *fg_solver;

/* Opens cuSOLVER and sets fg_solver, inside the GPU's context. */
fg_status fg_solver_start(const char *home, fg_context *context);

fg_status fg_solver_status(fg_context *context, int code, const char *doing);

#define FG_SOLVER(call, doing) FG_TRY(fg_solver_status(context, fg_cusolver.call, doing))

#endif
