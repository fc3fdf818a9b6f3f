#include "joint.h"

#include <stdlib.h>
#include <string.h>

#include "arena.h"

/* The weight of the barrier that keeps each spline monotone, in log-likelihood for each cell. */
static const double BARRIER = 0.1;

typedef struct {
  fg_engine *engine;
  fg_context *context;
  const fg_pass *stacked;
  const fg_family *family;
  fg_design flat;
  size_t own;             /* the stacked columns that are not theta */
  int *owner, *column;    /* each one's predictor, and its place in the flat design */
  double *offsets, *coef; /* flat, for each predictor */
  double *sums, *scores, *grams, *point;
} layer;

static int same_block(const fg_block *a, const fg_block *b) {
  return a->n_margins == b->n_margins &&
         memcmp(a->margins, b->margins, sizeof(int) * a->n_margins) == 0;
}

static fg_status flatten(layer *l, fg_arena *arena) {
  const fg_design *design = l->stacked->design;
  const size_t count = l->family->n_predictors;
  fg_block *blocks = fg_take(arena, design->n_blocks, sizeof *blocks);
  l->own = design->columns - l->family->n_theta;
  l->owner = fg_take(arena, l->own, sizeof(int));
  l->column = fg_take(arena, l->own, sizeof(int));
  FG_TRY(fg_arena_status(arena));
  l->flat = (fg_design){.blocks = blocks};
  for (int b = 0; b < design->n_blocks; b++) {
    const fg_block *block = &design->blocks[b];
    int found = 0;
    while (found < l->flat.n_blocks && !same_block(&blocks[found], block)) found++;
    if (found == l->flat.n_blocks) {
      blocks[found] = *block;
      fg_design_append(&l->flat, &blocks[found], l->engine->data.margins);
    }
    for (int i = 0; i < block->columns; i++) {
      l->owner[block->first + i] = abs(design->predictors[b]) - 1;
      l->column[block->first + i] = blocks[found].first + i;
    }
  }

  const size_t q = l->flat.columns;
  l->offsets = fg_doubles(arena, q * count);
  l->coef = fg_doubles(arena, q * count);
  l->sums = fg_doubles(arena, fg_joint_terms(l->family));
  l->scores = fg_doubles(arena, q * count * (1 + l->family->n_theta));
  l->grams = fg_take_dirty(arena, q * q * count * (count + 1) / 2, sizeof(double));
  l->point = fg_doubles(arena, design->columns);
  FG_TRY(fg_arena_status(arena));
  for (int b = 0; b < design->n_blocks; b++) {
    const int i = design->blocks[b].first;
    if (design->predictors[b] < 0) l->offsets[l->column[i] + l->owner[i] * q] = 1;
  }
  return FG_OK;
}

static fg_status run_flat(const layer *l, fg_pass *pass, const double *coef) {
  const size_t q = l->flat.columns;
  memcpy(l->coef, l->offsets, sizeof(double) * q * l->family->n_predictors);
  for (size_t i = 0; i < l->own; i++) l->coef[l->column[i] + l->owner[i] * q] += coef[i];
  pass->design = &l->flat;
  pass->stride = l->stacked->stride;
  pass->theta = coef + l->own;
  pass->n_coef = l->family->n_predictors;
  pass->coef = l->coef;
  pass->sums = l->sums;
  pass->scores = l->scores;
  fg_pass_shape(pass, &l->engine->data, pass->grams != NULL);
  return l->engine->backend->run(l->engine, l->context, pass);
}

/* x + spline(x) increases if 1 + slope > 0 between each pair of adjacent coefficients, with zeros
   beyond the ends. This returns the barrier's share of the deviance, which is NaN past it, and adds
   its share to a score and a Gram matrix that start at theta. It is flat at zero. */
static double monotone_barrier(const layer *l, const double *theta, double *score, double *gram) {
  const size_t ld = l->stacked->design->columns;
  double total = 0;
  for (int link = 0; link < 2; link++) {
    const int start = link ? l->family->n_warp : 0;
    const int end = link ? l->family->n_theta : l->family->n_warp;
    for (int j = start; j <= end && start < end; j++) {
      const double rate = fg_spline_rate(l->family, link);
      const int places[2] = {j > start ? j - 1 : -1, j < end ? j : -1};
      const double signs[2] = {-rate, rate};
      const double slope = rate * ((j < end ? theta[j] : 0) - (j > start ? theta[j - 1] : 0));
      total += 2 * BARRIER * (slope - log1p(slope));
      for (int a = 0; a < 2 && score; a++) {
        if (places[a] < 0) continue;
        score[places[a]] -= BARRIER * signs[a] * slope / (1 + slope);
        for (int b = 0; b < 2 && gram; b++) {
          if (places[b] >= 0)
            gram[places[a] + places[b] * ld] +=
                BARRIER * signs[a] * signs[b] / ((1 + slope) * (1 + slope));
        }
      }
    }
  }
  return total;
}

static void stack_gram(const layer *l, double *gram) {
  const size_t size = l->stacked->design->columns;
  const size_t q = l->flat.columns;
  const int count = l->family->n_predictors;
  const double *corner = l->sums + FG_SOLVE_SUMS + count + l->family->n_theta;
  for (size_t j = 0; j < size; j++) {
    for (size_t i = 0; i <= j; i++) {
      double entry = 0;
      if (j < l->own) {
        entry =
            l->grams[l->column[i] + q * (l->column[j] + q * fg_packed(l->owner[i], l->owner[j]))];
      } else if (i < l->own) {
        entry = l->scores[l->column[i] + q * ((j - l->own + 1) * count + l->owner[i])];
      } else {
        entry = corner[fg_packed(count + (int)(i - l->own), count + (int)(j - l->own))];
      }
      gram[i + j * size] = gram[j + i * size] = entry;
    }
  }
}

static fg_status solve(const layer *l, size_t k) {
  const fg_pass *stacked = l->stacked;
  const size_t size = stacked->design->columns;
  const double *coef = stacked->coef + k * size;
  double *score = stacked->scores + k * size;
  double *gram = stacked->n_grams ? stacked->grams + k * size * size : NULL;
  double *sums = stacked->sums + k * FG_SOLVE_SUMS;
  sums[0] = monotone_barrier(l, coef + l->own, NULL, NULL);
  if (isnan(sums[0])) return FG_OK;

  fg_pass pass = {.mode = stacked->mode, .grams = gram ? l->grams : NULL};
  FG_TRY(run_flat(l, &pass, coef));
  memcpy(sums, l->sums, sizeof(double) * FG_SOLVE_SUMS);
  for (size_t i = 0; i < size; i++) {
    score[i] = i < l->own ? l->scores[l->column[i] + (size_t)l->owner[i] * l->flat.columns]
                          : l->sums[FG_SOLVE_SUMS + l->family->n_predictors + i - l->own];
  }
  if (gram) stack_gram(l, gram);
  sums[0] +=
      monotone_barrier(l, coef + l->own, score + l->own, gram ? gram + l->own * (size + 1) : NULL);
  return FG_OK;
}

/* theta changes along the ladder, so each step is a pass. */
static fg_status ladder(const layer *l) {
  const size_t size = l->stacked->design->columns;
  const double *coef = l->stacked->coef;
  double *const unwanted[FG_SOLVE_SUMS + FG_MAX_COORDINATES * (FG_MAX_COORDINATES + 3) / 2] = {0};
  for (int k = 0; k < FG_LADDER_STEPS; k++) {
    for (size_t i = 0; i < size; i++) l->point[i] = coef[i] + ldexp(coef[size + i], -k);
    l->stacked->sums[k] = monotone_barrier(l, l->point + l->own, NULL, NULL);
    if (isnan(l->stacked->sums[k])) continue;
    fg_pass pass = {.mode = FG_LADDER, .outputs = unwanted};
    FG_TRY(run_flat(l, &pass, l->point));
    l->stacked->sums[k] += l->sums[0];
  }
  return FG_OK;
}

/* The adjoint is linear in A, so each pair of predictors has a pass with its own part of A. */
static fg_status adjoint(const layer *l) {
  const size_t size = l->stacked->design->columns;
  const size_t q = l->flat.columns;
  double *form = l->grams;
  memset(l->stacked->scores, 0, sizeof(double) * size);
  for (int a = 0; a < l->family->n_predictors; a++) {
    for (int b = 0; b <= a; b++) {
      memset(form, 0, sizeof(double) * q * q);
      for (size_t j = 0; j < l->own; j++) {
        for (size_t i = 0; i < l->own; i++) {
          if (fg_packed(l->owner[i], l->owner[j]) != fg_packed(a, b)) continue;
          form[l->column[i] + l->column[j] * q] += l->stacked->form[i + j * size];
        }
      }
      fg_pass pass = {.mode = FG_ADJOINT, .form = form, .pair = {a, b}};
      FG_TRY(run_flat(l, &pass, l->stacked->coef));
      for (size_t i = 0; i < l->own; i++)
        l->stacked->scores[i] += l->scores[l->column[i] + l->owner[i] * q];
    }
  }
  return FG_OK;
}

static fg_status run_in(layer *l, fg_arena *arena) {
  const fg_mode mode = l->stacked->mode;
  FG_TRY(flatten(l, arena));
  if (mode == FG_LADDER) return ladder(l);
  if (mode == FG_ADJOINT && l->family->n_theta == 0) return adjoint(l);
  if (mode != FG_NEWTON && mode != FG_FISHER) {
    return fg_fail(l->context, FG_INTERNAL, "A joint model has no such pass.");
  }
  for (int k = 0; k < l->stacked->n_coef; k++) FG_TRY(solve(l, k));
  return FG_OK;
}

fg_status fg_run_stacked(fg_engine *engine, fg_context *context, const fg_pass *pass) {
  layer l = {.engine = engine, .context = context, .stacked = pass, .family = &engine->data.family};
  fg_arena arena = {0};
  const fg_status status = run_in(&l, &arena);
  fg_arena_free(&arena);
  return status;
}
