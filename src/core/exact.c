#include "exact.h"

#include <string.h>

#include "dense.h"
#include "drift.h"

/* The adjoint's share of the gradient shrinks as n grows, so on large data one pass serves. */
static fg_status refresh_adjoint(fg_fitter *f, int always) {
  fg_criterion *c = &f->pirls.criterion;
  const int p = f->pirls.model->p;
  const int m = f->pirls.model->n_outer;
  if (f->pirls.model->constant_weights || (always && f->drift == 0)) return FG_OK;

  /* With levels these are costly, and the last search's are near enough to judge by. */
  if (c->model->design->n_levels == 0) fg_criterion_derivatives(c);
  double share = 0;
  double staleness = f->drift;
  for (int j = 0; j < m; j++) {
    share = fmax(share, fabs(fg_dot(p, f->pirls.expansion.adjoint, c->jacobian + (size_t)j * p)));
    staleness += fabs(c->traces[j] - f->adjoint_traces[j]) / sqrt(p);
  }
  for (int j = 0; j < fg_n_theta(c->model); j++) {
    const int own = c->model->n_rho + j;
    share = fmax(share, fabs(f->pirls.expansion.adjoint[p + j]) /
                            sqrt(1 + fabs(c->hessian[own + own * c->size])));
  }
  /* A share can be small by chance, as it changes sign. */
  if (!always && isfinite(f->drift) && fmax(share, f->old_share) * staleness < sqrt(f->tolerance))
    return FG_OK;
  f->old_share = isfinite(f->drift) ? share : 0;
  memcpy(f->adjoint_traces, c->traces, sizeof(double) * m);
  f->drift = 0;
  return fg_pirls_adjoint(&f->pirls);
}

/* Settled so far that even rows of next to no weight have stopped moving. */
static int is_settled(const fg_fitter *f) {
  return (fg_step_movement(f) < f->tolerance && fg_step_in_log_det(f) < 1e-4) || fg_is_adrift(f);
}

static double unsettled(const fg_fitter *f) { return !is_settled(f); }

static fg_status settle_fully(fg_fitter *f) {
  for (int i = 0; i < 5; i++) {
    FG_TRY(fg_settle(f, unsettled, 0));
    const int failed = !is_settled(f);
    FG_TRY(refresh_adjoint(f, 1));
    if (failed || is_settled(f)) break;
  }
  return FG_OK;
}

fg_status fg_make_exact(fg_fitter *f) {
  /* The first value is compared with no other, and its doubt widens the next comparison. Each of
     many levels adds to that doubt, but also to what the first round gains. */
  const double size = fmax(1, f->pirls.model->design->n_levels / 1e3);
  FG_TRY(fg_settle(f, fg_step_doubt, isfinite(f->best_value) ? 1e-3 : 3e-2 * size * size));
  for (int i = 0; i < 5 && fg_saturated_is_stale(f, 1e-4); i++)
    FG_TRY(fg_pirls_saturated(&f->pirls));
  if (f->careful) return settle_fully(f);
  FG_TRY(refresh_adjoint(f, 0));
  const int swayed = fg_step_in_few_rows(f) > 0.1;
  /* Near the flexible model's barrier, log|H| moves sharply over a slight step. */
  const int sharp = !fg_has_adjoint(&f->pirls) && fg_step_in_log_det(f) > 3e-3;
  f->rough |= swayed;
  return swayed || sharp ? settle_fully(f) : FG_OK;
}

double fg_value_doubt(const fg_fitter *f) {
  /* An adjoint that is not fresh serves the gradient, but its term in the value may be wrong. One
     from differences is right only along the Jacobian, so the first order in log|H| is in doubt. */
  const double unseen = fg_has_adjoint(&f->pirls) ? 0 : f->pirls.model->p * fg_step_change(f);
  return fg_step_doubt(f) + (unseen + (f->drift > 0 ? fg_step_in_log_det(f) : 0)) / 10;
}
