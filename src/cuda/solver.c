#include "solver.h"

void *fg_solver;

fg_status fg_solver_status(fg_context *context, int code, const char *doing) {
  if (code == 0) return FG_OK;
  return fg_fail(context, FG_DEVICE, "cuSOLVER failed while %s (error %d).", doing, code);
}

fg_status fg_solver_start(const char *home, fg_context *context) {
  if (fg_solver) return FG_OK;
  void *created = NULL;
  FG_TRY(fg_open_cusolver(home, context));
  FG_SOLVER(create(&created), "starting");
  fg_solver = created;
  return FG_OK;
}
