#include "exact.h"

#include <string.h>

#include "dense.h"

/* The adjoint's share of the gradient shrinks as n grows, so on large data one pass serves. */
static fg_status refresh_adjoint(fg_fitter *f) {
  fg_criterion *c = &f->pirls.criterion;
  const int p = f->pirls.model->p;
  const int m = f->pirls.model->n_outer;
  if (f->pirls.model->constant_weights) return FG_OK;

  /* With levels these are costly, and the last search's are near enough to judge by. */
  if (c->model->design->n_levels == 0 || !isfinite(f->drift)) fg_criterion_derivatives(c);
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
  if (isfinite(f->drift) && fmax(share, f->old_share) * staleness < sqrt(f->tolerance))
    return FG_OK;
  f->old_share = isfinite(f->drift) ? share : 0;
  memcpy(f->adjoint_traces, c->traces, sizeof(double) * m);
  f->drift = 0;
  return fg_pirls_adjoint(&f->pirls);
}

/* What the criterion's step adds to log|H|, to first order. */
static double adjoint_term(const fg_fitter *f) {
  return fabs(fg_dot(f->pirls.model->p, f->pirls.expansion.adjoint, f->pirls.criterion.step));
}

fg_status fg_make_exact(fg_fitter *f) {
  /* The first value is compared with no other, and its doubt widens the next comparison. Each of
     many levels adds to that doubt, but also to what the first round gains. */
  const double size = fmax(1, f->pirls.model->design->n_levels / 1e3);
  FG_TRY(fg_settle(f, fg_step_doubt, isfinite(f->best_value) ? 1e-3 : 3e-2 * size * size));
  for (int i = 0; i < 5 && fg_saturated_is_stale(f, 1e-4); i++)
    FG_TRY(fg_pirls_saturated(&f->pirls));
  FG_TRY(refresh_adjoint(f));
  /* Near the flexible model's barrier, log|H| moves sharply over a slight step. */
  if (fg_has_adjoint(&f->pirls) || adjoint_term(f) < 3e-3) return FG_OK;
  FG_TRY(fg_settle(f, adjoint_term, 1e-4));
  return refresh_adjoint(f);
}

double fg_value_doubt(const fg_fitter *f) {
  /* An adjoint that is not fresh serves the gradient, but its term in the value may be wrong. One
     from differences is right only along the Jacobian, so the first order in log|H| is in doubt. */
  const double unseen = fg_has_adjoint(&f->pirls) ? 0 : f->pirls.model->p * fg_step_change(f);
  return fg_step_doubt(f) + (unseen + (f->drift > 0 ? adjoint_term(f) : 0)) / 10;
}
