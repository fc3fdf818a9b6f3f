#include "conjugate_gradients.h"

/* The team is one thread: p is small beside the cost of a product. */
#define FG_EACH(j, p) for (int j = 0; j < (p); j++) /* NOLINT: j is a name */
static double fg_team_sum(double value) { return value; }
#include "pcg_steps.h"

fg_status fg_pcg_solve(const fg_operator *a, const double *b, fg_context *context, fg_arena *arena,
                       fg_pcg_state *state, double *x) {
  const fg_pcg_vectors vectors = {.p = a->p,
                                  .b = b,
                                  .diagonal = a->diagonal,
                                  .x = x,
                                  .r = fg_doubles(arena, a->p),
                                  .inverse = fg_doubles(arena, a->p),
                                  .direction = fg_doubles(arena, a->p),
                                  .product = fg_doubles(arena, a->p)};
  FG_TRY(fg_arena_status(arena));
  for (fg_pcg_start(state, &vectors); state->phase != FG_PCG_FINISHED;
       fg_pcg_step(state, &vectors)) {
    FG_TRY(fg_poll(context));
    FG_TRY(a->multiply(a->data, context, vectors.direction, vectors.product));
  }
  return FG_OK;
}
