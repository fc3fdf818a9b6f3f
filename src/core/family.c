#include "family.h"

fg_family fg_family_at(const fg_family *family, double scale, const double *theta) {
  fg_family at = *family;
  double *shape = at.shape;
  const double *limits = at.limits;
  at.scale = scale;
  switch (at.distribution) {
  /* The power of the variance function. */
  case FG_POISSON: shape[0] = 1; break;
  case FG_GAMMA: shape[0] = 2; break;
  case FG_INVERSE_GAUSSIAN: shape[0] = 3; break;
  case FG_TWEEDIE: { /* and its derivative */
    const double logit = at.n_theta ? theta[0] : 0;
    const double up = 1 / (1 + exp(-logit));
    const double down = 1 / (1 + exp(logit));
    shape[0] = limits[0] + (limits[1] - limits[0]) * up;
    shape[1] = (limits[1] - limits[0]) * up * down;
    at.bend = down - up;
    break;
  }
  case FG_NEGATIVE_BINOMIAL:
  case FG_BETA: shape[0] = exp(theta[0]); break;
  case FG_SCALED_T: /* the degrees of freedom, their excess over the least, and sigma */
    shape[1] = exp(theta[0]);
    shape[0] = limits[0] + shape[1];
    shape[2] = exp(theta[1]);
    break;
  case FG_ORDERED: /* the cut points */
    shape[0] = -1;
    for (int k = 0; k < at.n_theta; k++) shape[k + 1] = shape[k] + exp(theta[k]);
    at.bend = 1;
    break;
  case FG_MARGINAL_SLOPE: /* the splines' coefficients */
    for (int k = 0; k < at.n_theta; k++) shape[k] = theta[k];
    break;
  default: break;
  }
  return at;
}
