#include "engine.h"

typedef struct {
  int sums, scores, grams, outputs;
} shape;

static shape shape_of(fg_mode mode, int n_coef) {
  switch (mode) {
  case FG_MOMENTS: return (shape){.scores = 1, .grams = 1};
  case FG_START: return (shape){.sums = 1, .scores = 1, .grams = 1};
  case FG_NEWTON:
  case FG_FISHER: return (shape){.sums = 2 * n_coef, .scores = n_coef, .grams = n_coef};
  case FG_LADDER: return (shape){.sums = FG_LADDER_STEPS};
  case FG_ADJOINT: return (shape){.scores = 1};
  case FG_CURVATURE: return (shape){.scores = n_coef - 2, .grams = n_coef - 2};
  case FG_SATURATED: return (shape){.sums = 3};
  case FG_FITTED: return (shape){.sums = 5, .outputs = 5};
  case FG_PREDICT: return (shape){.outputs = n_coef + 1};
  case FG_DETAIL: return (shape){.outputs = 9};
  default: return (shape){0};
  }
}

void fg_pass_shape(fg_pass *pass, int want_grams) {
  const shape counts = shape_of(pass->mode, pass->n_coef);
  pass->n_sums = counts.sums;
  pass->n_scores = counts.scores;
  pass->n_grams = want_grams ? counts.grams : 0;
  pass->n_outputs = counts.outputs;
}

void fg_design_append(fg_design *design, fg_block *block, const fg_margin *margins) {
  block->first = design->columns;
  block->columns = 1;
  for (int m = 0; m < block->n_margins; m++) block->columns *= margins[block->margins[m]].columns;
  design->columns += block->columns;
  design->n_blocks++;
}
