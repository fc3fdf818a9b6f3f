#include "engine.h"

#include "dense.h"
#include "family.h"
#include "joint.h"

typedef struct {
  int sums, scores, grams, outputs;
} shape;

static shape shape_of(fg_mode mode, int n_coef, int n_theta) {
  switch (mode) {
  case FG_MOMENTS: return (shape){.scores = 1, .grams = 1};
  case FG_START: return (shape){.sums = 1, .scores = 1, .grams = 1};
  case FG_NEWTON:
  case FG_FISHER:
    return (shape){.sums = FG_SOLVE_SUMS * n_coef + n_theta * (n_theta + 3) / 2,
                   .scores = n_coef + n_theta,
                   .grams = n_coef};
  case FG_LADDER: return (shape){.sums = FG_LADDER_STEPS};
  case FG_ADJOINT: return (shape){.sums = n_theta, .scores = 1};
  case FG_CURVATURE: return (shape){.scores = n_coef - 2, .grams = n_coef - 2};
  case FG_SATURATED: return (shape){.sums = 3 + 3 * n_theta};
  case FG_FITTED: return (shape){.sums = 7, .outputs = 7};
  case FG_PREDICT: return (shape){.outputs = n_coef + 1};
  case FG_DETAIL: return (shape){.outputs = 12};
  default: return (shape){0};
  }
}

/* See joint_modes.h. */
static shape joint_shape_of(fg_mode mode, const fg_family *family) {
  const int k = family->n_predictors;
  const int terms = fg_joint_terms(family);
  switch (mode) {
  case FG_START: return (shape){.grams = 1};
  case FG_NEWTON:
  case FG_FISHER:
    return (shape){.sums = terms, .scores = k * (1 + family->n_theta), .grams = k * (k + 1) / 2};
  case FG_LADDER: return (shape){.sums = 1, .outputs = terms}; /* as room to work in */
  case FG_ADJOINT: return (shape){.scores = k};
  case FG_DETAIL: return (shape){.outputs = terms};
  default: return (shape){0};
  }
}

fg_status fg_run(fg_engine *engine, fg_context *context, const fg_pass *pass) {
  return (pass->design->predictors ? fg_run_stacked : engine->backend->run)(engine, context, pass);
}

void fg_pass_shape(fg_pass *pass, const fg_data *data, int want_grams) {
  const int n_theta = pass->in_theta ? data->family.n_theta : 0;
  const int joint = data->family.variant == FG_JOINT && !pass->design->predictors &&
                    pass->mode != FG_MOMENTS && pass->mode != FG_PREDICT;
  const shape counts = joint ? joint_shape_of(pass->mode, &data->family)
                             : shape_of(pass->mode, pass->n_coef, n_theta);
  if (pass->count == 0) pass->count = fg_sample_size(data->n, pass->stride);
  if (!pass->theta) pass->theta = data->theta;
  pass->n_sums = counts.sums;
  pass->n_scores = counts.scores;
  pass->n_grams = want_grams ? counts.grams : 0;
  pass->n_outputs = counts.outputs;
  pass->rows = (fg_rows){.n_eta = pass->n_coef,
                         .n_grams = pass->n_grams,
                         .n_theta = n_theta,
                         .fisher = pass->fisher,
                         .pair = {pass->pair[0], pass->pair[1]},
                         .barrier = pass->barrier,
                         .family = fg_family_at(&data->family, pass->scale, pass->theta)};
}

void fg_design_append(fg_design *design, fg_block *block, const fg_margin *margins) {
  block->first = design->columns;
  block->columns = 1;
  for (int m = 0; m < block->n_margins; m++) block->columns *= margins[block->margins[m]].columns;
  design->columns += block->columns;
  design->n_blocks++;
}

void fg_design_repeat(fg_design *design, int width, int margin, const fg_margin *margins) {
  design->n_levels = margins[margin].columns;
  design->level_width = width;
  design->level_margin = margin;
  design->columns += (design->n_levels - 1) * width;
}

void fg_matrix_add_diagonal(const fg_design *design, const double *diagonal, double *matrix) {
  const size_t rows = fg_matrix_rows(design);
  for (size_t i = 0, row = 0; i < (size_t)design->columns; i++, row++) {
    if (row == rows) row -= design->level_width;
    if (diagonal[i] != 0) matrix[row + i * rows] += diagonal[i];
  }
}

void fg_matrix_add_product(const fg_design *design, double alpha, const double *matrix,
                           const double *v, double *out) {
  const int rows = fg_matrix_rows(design);
  const size_t k = design->level_width;
  const size_t shared = rows - k;
  fg_gemm("NN", (int)shared, 1, design->columns, alpha, matrix, rows, v, design->columns, 1, out,
          rows);
  for (size_t i = shared; i < (size_t)design->columns; i++) {
    const double *column = matrix + i * rows;
    out[i] +=
        alpha * (fg_dot(shared, column, v) + fg_dot(k, column + shared, v + i - (i - shared) % k));
  }
}
