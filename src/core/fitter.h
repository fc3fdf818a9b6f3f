/* What the stages of a fit share: its state, measures of the next step, and ways to take it. */
#ifndef FG_FITTER_H
#define FG_FITTER_H

#include "fit.h"
#include "pirls.h"
#include "search.h"
#include "secant.h"

typedef struct {
  fg_pirls pirls;
  fg_search search;
  fg_secant secant;
  const fg_control *control;
  fg_arena *arena;
  double tolerance; /* on fg_step_movement() */
  double *safe_beta;
  double *trial;      /* n_outer */
  double most_weight; /* the largest total that the rows have had */
  double last_length; /* squared, of the last step's unpenalised part */
  double last_movement;
  int may_hold; /* see fg_hold_drift() */
  int rough;    /* a few rows have been seen to sway the criterion */
  int careful;  /* rounds trust the frozen model only where it was frozen */

  /* The last point whose criterion was accepted. */
  double *best_beta, *best_outer;
  double best_value, best_doubt;

  /* How far the model has moved since the adjoint pass. */
  double *adjoint_traces;
  double drift;
  double old_share; /* in the gradient, of the adjoint that the pass replaced */

  /* The rounds since the criterion last fell below `value`, and the range of their gradients. */
  struct {
    double value;
    int rounds;
    double *low, *high;
  } calm;

  /* The best optimum so far, while another is tried. */
  double *home_beta, *home_outer;
} fg_fitter;

/* `start` holds the first guess at the outer parameters, and must outlast the fitter. */
fg_status fg_fitter_init(fg_fitter *f, fg_engine *engine, fg_context *context,
                         const fg_model *model, const fg_control *control, const double *start,
                         fg_arena *arena);

/* step' G step / scale, for the step that the criterion proposes. */
double fg_step_movement(const fg_fitter *f);

double fg_step_in_theta(const fg_fitter *f);

/* How much the criterion's step would change the weights: its weighted root mean square in eta, in
   units over which they bend, or its length in theta. */
double fg_step_change(const fg_fitter *f);

/* What the step adds to log|H|, to first order. */
double fg_step_in_log_det(const fg_fitter *f);

/* The part of that which the mean change in the weights cannot explain. It is the change in a few
   rows, far out in some covariate, that have little weight and yet pin a coefficient. */
double fg_step_in_few_rows(const fg_fitter *f);

/* The size of the terms that the frozen model leaves out of the criterion's value: the third
   order in the deviance and the second in log|H|. */
double fg_step_doubt(const fg_fitter *f);

/* Whether the scale or theta is further than `limit` from where the saturated pass was made. */
int fg_saturated_is_stale(const fg_fitter *f, double limit);

/* `moved` is 0 if no part of the step helps. */
fg_status fg_take_step(fg_fitter *f, int *moved);

/* The first step after a search, which may also take back part of its move in rho. */
fg_status fg_follow_search(fg_fitter *f);

/* Takes steps that make no Gram matrix, while the one after the next is expected to move by more
   than `limit` and the ratio of two steps stays below `slowest`. `rate` is a first guess at that.
 */
fg_status fg_coast(fg_fitter *f, double rate, double slowest, double limit);

/* Takes Newton steps at the current rho until `measure` is below `limit`. */
fg_status fg_settle(fg_fitter *f, double (*measure)(const fg_fitter *), double limit);

/* Moves the criterion to `outer`, or towards best_outer until the system can be factored. */
fg_status fg_move_to(fg_fitter *f, double *outer);

#endif
