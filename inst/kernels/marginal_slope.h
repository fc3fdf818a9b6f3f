/* The marginal-slope model: P(y = 1) = Phi(eta), with

     eta(z) = a + b z + b dh(z) + dw(a + b z)

   where the intercept a makes the risk average to Phi(q) over a standard normal score z. The
   notation follows docs/marginal-slope.md. */
#ifndef FG_MARGINAL_SLOPE_H
#define FG_MARGINAL_SLOPE_H

#include "families.h"
#include "joint_row.h"

/* Without deviations, eta = q c + b z for c = sqrt(1 + b^2). */
typedef struct {
  fg_row probit;
  fg_real first[2], second[3], third[4]; /* eta's derivatives, by how many of them are in b */
} fg_rigid;

FG_ROW fg_rigid fg_rigid_at(const fg_cursor *at) {
  const fg_real q = fg_get(at, at->rows->eta, 0);
  const fg_real b = fg_get(at, at->rows->eta, 1);
  const fg_real z = fg_get(at, at->rows->trials, 0);
  const fg_real c = fg_sqrt(1.0 + b * b);
  const fg_real r = 1.0 / c;
  const fg_real cube = r * r * r;
  const fg_real zero = fg_splat(0);
  const fg_rigid rigid = {fg_binomial_row(at->y, fg_probit(q * c + b * z)),
                          {c, q * b * r + z},
                          {zero, b * r, q * cube},
                          {zero, zero, cube, -3.0 * q * b * cube * r * r}};
  return rigid;
}

FG_ROW void fg_rigid_row(const fg_cursor *at, fg_depth depth, const fg_joint_row *out) {
  const fg_rigid e = fg_rigid_at(at);
  fg_set(out, 0, e.probit.deviance);
  for (int k = 0; k < 2; k++) {
    fg_set_score(out, k, e.probit.score * e.first[k]);
    for (int l = 0; l <= k; l++) {
      const fg_real outer = e.first[k] * e.first[l];
      fg_set_hessian(out, k, l,
                     depth == FG_EXPECTED ? e.probit.fisher * outer
                                          : e.probit.w * outer - e.probit.score * e.second[k + l]);
    }
  }
}

FG_ROW fg_real fg_rigid_third(const fg_rigid *e, int i, int j, int k) {
  return e->probit.w1 * e->first[i] * e->first[j] * e->first[k] -
         e->probit.score * e->third[i + j + k] +
         e->probit.w * (e->second[i + j] * e->first[k] + e->second[i + k] * e->first[j] +
                        e->second[j + k] * e->first[i]);
}

/* Uniform cubic B-splines that fade to zero outside their knots. */
enum { FG_PADDING = 4 };

typedef struct {
  const double *coef; /* with FG_PADDING zeros on either side */
  int count;
  int place; /* of the first among a row's coordinates */
  double low, rate;
} fg_deviation;

/* At any x four are nonzero, from number cell - 3. */
typedef struct {
  fg_real cell;
  fg_real basis[4], slope[4];
  fg_real value, d1, d2;
} fg_deviation_point;

FG_ROW fg_deviation_point fg_deviation_at(const fg_deviation *spline, fg_real x) {
  fg_deviation_point point;
  const double rate = spline->rate;
  const fg_real position = (x - spline->low) * rate;
  const fg_real inside =
      fg_select(position > -0.5, fg_at_most(position, spline->count + 3.5), fg_splat(-0.5));
  point.cell = fg_round(inside - 0.5);
  const fg_real t = inside - point.cell;
  const fg_real s = 1.0 - t;
  point.basis[0] = s * s * s * (1. / 6);
  point.basis[1] = 2. / 3 - t * t * (1.0 - 0.5 * t);
  point.basis[2] = 2. / 3 - s * s * (1.0 - 0.5 * s);
  point.basis[3] = t * t * t * (1. / 6);
  point.slope[0] = -0.5 * rate * s * s;
  point.slope[1] = rate * t * (1.5 * t - 2.0);
  point.slope[2] = rate * s * (2.0 - 1.5 * s);
  point.slope[3] = 0.5 * rate * t * t;
  const fg_real bend[4] = {s, 3.0 * t - 2.0, 3.0 * s - 2.0, t};
  point.value = point.d1 = point.d2 = fg_splat(0);
  FG_UNROLL
  for (int m = 0; m < 4; m++) {
    const fg_real coef = fg_lookup(spline->coef + m - 3, point.cell);
    point.value += coef * point.basis[m];
    point.d1 += coef * point.slope[m];
    point.d2 += coef * bend[m] * (rate * rate);
  }
  return point;
}

enum { FG_NODES = 57 };

/* Equally spaced on [-7, 7], with normal weights that sum to 1. */
FG_ROW double fg_node(int k) { return 0.25 * k - 7; }

FG_ROW double fg_node_weight(int k) {
  FG_TABLE weights[] = {0.09973557010044914,    0.09666702920080048,    0.08801633169115516,
                        0.07528435803876977,    0.06049268112984102,    0.045662271347297126,
                        0.03237939891650247,    0.021569329706647555,   0.013497741628309325,
                        0.007934912958924092,   0.004382075123396132,   0.0022733906253998367,
                        0.0011079621029855124,  0.0005072620143254047,  0.00021817067376163902,
                        8.814892059194176e-05,  3.3457556441251855e-05, 1.1929659135312117e-05,
                        3.9959352767300134e-06, 1.2573768221492582e-06, 3.7167987868391344e-07,
                        1.032117747158441e-07,  2.6924400106382748e-08, 6.598108008932452e-09,
                        1.518970712457207e-09,  3.285004545392706e-10,  6.673891536913217e-11,
                        1.2737344897120828e-11, 2.2836801020932313e-12};
  return weights[k < 28 ? 28 - k : k - 28];
}

typedef struct {
  fg_deviation warp, link;
  fg_real q, b, a;
  double coef[FG_MAX_SHAPES + 3 * FG_PADDING];
} fg_flex;

FG_ROW fg_real fg_normal_density(fg_real x) { return 0.3989422804014327 * fg_exp(-0.5 * x * x); }

/* Solves for a by Halley's method on the logarithm of the smaller tail, within a bracket. */
FG_LONG_ROW fg_real fg_calibrate(const fg_flex *flex) {
  double warped[FG_NODES + FG_LANES];
  for (int k = 0; k < FG_NODES; k += FG_LANES) {
    for (int lane = 0; lane < FG_LANES; lane++) warped[k + lane] = fg_node(k + lane);
    fg_store(warped + k, fg_deviation_at(&flex->warp, fg_load(warped + k)).value);
  }
  const fg_real sign = fg_select(flex->q > 0.0, fg_splat(-1), fg_splat(1));
  const fg_real target = fg_probit(sign * flex->q).success.log_p;
  const fg_real unit = fg_sqrt(1.0 + flex->b * flex->b);
  fg_real a = flex->q * unit;
  fg_real low = a - 50.0 * unit, high = a + 50.0 * unit;
  fg_mask going = unit > 0.0;
  for (int i = 0; i < 60 && fg_any(going); i++) {
    fg_real tail = fg_splat(0), first = tail, second = tail;
    /* Short loops let the processor overlap several nodes' chains of dependent operations. */
    fg_real etas[FG_NODES], rates[FG_NODES], bends[FG_NODES], densities[FG_NODES];
    for (int k = 0; k < FG_NODES; k++) {
      const fg_real u = a + flex->b * fg_node(k);
      const fg_deviation_point link = fg_deviation_at(&flex->link, u);
      etas[k] = u + flex->b * warped[k] + link.value;
      rates[k] = 1.0 + link.d1;
      bends[k] = link.d2;
    }
    for (int k = 0; k < FG_NODES; k++) {
      densities[k] = fg_node_weight(k) * fg_normal_density(etas[k]);
      first += densities[k] * rates[k];
      second += densities[k] * (bends[k] - etas[k] * rates[k] * rates[k]);
    }
    for (int k = 0; k < FG_NODES; k++) {
      const fg_real beyond = densities[k] * fg_mills(fg_abs(etas[k]));
      tail += fg_select(sign * etas[k] > 0.0, fg_node_weight(k) - beyond, beyond);
    }
    const fg_real newton = sign * (target - fg_log(tail)) * tail / first;
    const fg_real bend = second / first - sign * first / tail;
    const fg_real step = newton / fg_at_least(1.0 + 0.5 * newton * bend, 0.5);
    low = fg_select(step > 0.0, a, low);
    high = fg_select(step < 0.0, a, high);
    const fg_mask within = (a + step >= low) & (a + step <= high);
    /* A finished lane stands still, so that no row depends on its neighbours. */
    a = fg_select(going, fg_select(within, a + step, 0.5 * (low + high)), a);
    going &= fg_abs(step) > 3e-5;
  }
  return a;
}

/* eta at one score, with its gradient D in (a, b) and the splines that give the rest of it. */
typedef struct {
  fg_real z, eta, d[2];
  fg_deviation_point warp, link;
} fg_index;

FG_ROW fg_index fg_index_at(const fg_flex *flex, fg_real z) {
  const fg_real u = flex->a + flex->b * z;
  fg_index index;
  index.z = z;
  index.warp = fg_deviation_at(&flex->warp, z);
  index.link = fg_deviation_at(&flex->link, u);
  index.eta = u + flex->b * index.warp.value + index.link.value;
  index.d[0] = 1.0 + index.link.d1;
  index.d[1] = z * index.d[0] + index.warp.value;
  return index;
}

/* The entries of D that belong to one cell of a spline, with the coordinate of each, or -1. Lanes
   differ in their cell, but by little, so the code visits each cell under a mask. On the GPU that
   is one visit. */
typedef struct {
  fg_real d[4];
  fg_mask here;
  int place[4];
} fg_cell;

FG_ROW fg_cell fg_cell_of(const fg_deviation *spline, const fg_deviation_point *point, int cell,
                          fg_real factor) {
  fg_cell own;
  own.here = point->cell == (double)cell;
  FG_UNROLL
  for (int m = 0; m < 4; m++) {
    const int j = cell - 3 + m;
    own.place[m] = j >= 0 && j < spline->count ? spline->place + j : -1;
    own.d[m] = fg_select(own.here, factor * point->basis[m], fg_splat(0));
  }
  return own;
}

/* Adds weight times the products of two cells' entries. The first's coordinates are the later. */
FG_ROW void fg_add_products(const fg_joint_row *out, const fg_cell *later, const fg_cell *earlier,
                            fg_real weight) {
  FG_UNROLL
  for (int m = 0; m < 4; m++) {
    if (later->place[m] < 0) continue;
    const fg_real scaled = weight * later->d[m];
    FG_UNROLL
    for (int n = 0; n < 4; n++) {
      if (earlier->place[n] < 0 || earlier->place[n] > later->place[m]) continue;
      fg_add_hessian(out, later->place[m], earlier->place[n], scaled * earlier->d[n]);
    }
  }
}

/* Adds D times `linear` to `sum`, and to the Hessian D D' times `outer` and eta's own Hessian E
   times `curved`. All are in the coordinates (a, b, warp, deviation). */
FG_ROW void fg_add_index(const fg_flex *flex, const fg_index *index, fg_real linear, fg_real outer,
                         fg_real curved, fg_real *sum, const fg_joint_row *out) {
  const int first_warp = (int)fg_lane_least(index->warp.cell);
  const int last_warp = flex->warp.count ? -(int)fg_lane_least(-index->warp.cell) : -2;
  const int first_link = (int)fg_lane_least(index->link.cell);
  const int last_link = flex->link.count ? -(int)fg_lane_least(-index->link.cell) : -2;
  const fg_real by_a = outer * index->d[0];
  const fg_real by_b = outer * index->d[1];
  const fg_real bend = curved * index->link.d2;
  sum[0] += linear * index->d[0];
  sum[1] += linear * index->d[1];
  fg_add_hessian(out, 0, 0, by_a * index->d[0] + bend);
  fg_add_hessian(out, 1, 0, by_a * index->d[1] + bend * index->z);
  fg_add_hessian(out, 1, 1, by_b * index->d[1] + bend * index->z * index->z);

  for (int h = first_warp; h <= last_warp; h++) {
    const fg_cell warp = fg_cell_of(&flex->warp, &index->warp, h, flex->b);
    FG_UNROLL
    for (int m = 0; m < 4; m++) {
      if (warp.place[m] < 0) continue;
      sum[warp.place[m]] += linear * warp.d[m];
      fg_add_hessian(out, warp.place[m], 0, by_a * warp.d[m]);
      fg_add_hessian(out, warp.place[m], 1,
                     by_b * warp.d[m] +
                         fg_select(warp.here, curved * index->warp.basis[m], fg_splat(0)));
    }
    fg_add_products(out, &warp, &warp, outer);
  }
  for (int w = first_link; w <= last_link; w++) {
    const fg_cell link = fg_cell_of(&flex->link, &index->link, w, fg_splat(1));
    FG_UNROLL
    for (int m = 0; m < 4; m++) {
      if (link.place[m] < 0) continue;
      const fg_real tilt = fg_select(link.here, curved * index->link.slope[m], fg_splat(0));
      sum[link.place[m]] += linear * link.d[m];
      fg_add_hessian(out, link.place[m], 0, by_a * link.d[m] + tilt);
      fg_add_hessian(out, link.place[m], 1, by_b * link.d[m] + tilt * index->z);
    }
    fg_add_products(out, &link, &link, outer);
    for (int h = first_warp; h <= last_warp; h++) {
      const fg_cell warp = fg_cell_of(&flex->warp, &index->warp, h, flex->b);
      fg_add_products(out, &link, &warp, outer);
    }
  }
}

FG_ROW void fg_set_flex(const fg_cursor *at, fg_flex *flex) {
  const fg_family *family = at->family;
  const int n_warp = family->n_warp;
  const int n_link = family->n_theta - n_warp;
  double *warp_coef = flex->coef + FG_PADDING;
  double *link_coef = warp_coef + n_warp + FG_PADDING;
  for (int j = 0; j < family->n_theta + 3 * FG_PADDING; j++) flex->coef[j] = 0;
  for (int j = 0; j < n_warp; j++) warp_coef[j] = family->shape[j];
  for (int j = 0; j < n_link; j++) link_coef[j] = family->shape[n_warp + j];
  const fg_deviation warp = {warp_coef, n_warp, 2, -FG_WARP_REACH, fg_spline_rate(family, 0)};
  const fg_deviation link = {link_coef, n_link, 2 + n_warp, family->limits[0],
                             n_link ? fg_spline_rate(family, 1) : 0};
  flex->warp = warp;
  flex->link = link;
  flex->q = fg_get(at, at->rows->eta, 0);
  flex->b = fg_get(at, at->rows->eta, 1);
  flex->a = fg_calibrate(flex);
}

/* By the implicit function theorem, the Hessian is J'(w D D' - s E + kappa F2) J but for one term
   in q, where J is the identity with the gradient of a as its first row. So the nodes and the
   observed score all add into one matrix, which is transformed once. */
FG_LONG_ROW void fg_flex_row(const fg_cursor *at, fg_depth depth, const fg_joint_row *out) {
  const int r = out->count;
  fg_flex flex;
  fg_set_flex(at, &flex);
  const fg_index observed = fg_index_at(&flex, fg_get(at, at->rows->trials, 0));
  const fg_row probit = fg_binomial_row(at->y, fg_probit(observed.eta));
  fg_set(out, 0, probit.deviance);
  if (depth == FG_DEVIANCE_ONLY) return;

  fg_real slope[FG_MAX_COORDINATES], score[FG_MAX_COORDINATES], edge[FG_MAX_COORDINATES];
  for (int i = 0; i < FG_MAX_COORDINATES; i++) slope[i] = score[i] = fg_splat(0);
  for (int i = 0; i < r; i++) {
    for (int j = 0; j <= i; j++) fg_set_hessian(out, i, j, fg_splat(0));
  }
  for (int k = 0; k < FG_NODES; k++) {
    const fg_index node = fg_index_at(&flex, fg_splat(fg_node(k)));
    const fg_real f = fg_node_weight(k) * fg_normal_density(node.eta);
    fg_add_index(&flex, &node, f, -f * node.eta, f, slope, out);
  }
  const fg_real inverse = 1.0 / slope[0];
  const fg_real s = depth == FG_EXPECTED ? fg_splat(0) : probit.score;
  const fg_real kappa = s * observed.d[0] * inverse;
  for (int i = 0; i < r; i++) {
    for (int j = 0; j <= i; j++) fg_set_hessian(out, i, j, kappa * fg_hessian(out, i, j));
  }
  fg_add_index(&flex, &observed, probit.score, depth == FG_EXPECTED ? probit.fisher : probit.w, -s,
               score, out);

  const fg_real density = fg_normal_density(flex.q);
  const fg_real corner = fg_hessian(out, 0, 0);
  for (int i = 0; i < r; i++) {
    slope[i] = (i == 0 ? density : -slope[i]) * inverse;
    edge[i] = 0.5 * corner * slope[i] + (i == 0 ? fg_splat(0) : fg_hessian(out, i, 0));
    fg_set_score(out, i, score[0] * slope[i] + (i == 0 ? fg_splat(0) : score[i]));
    for (int j = 0; j <= i; j++) {
      fg_set_hessian(out, i, j,
                     (j == 0 ? fg_splat(0) : fg_hessian(out, i, j)) + slope[i] * edge[j] +
                         edge[i] * slope[j]);
    }
  }
  fg_add_hessian(out, 0, 0, kappa * flex.q * density);
}

#endif
