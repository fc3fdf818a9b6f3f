#include "edf.h"

#include <string.h>

static const double NUDGE = 1e-4;
/* The Hessian needs few digits, but must stay clear of rounding where a penalty nearly vanishes. */
static const double STRIDE = 0.05;

fg_edf_work fg_edf_work_new(const fg_model *model, fg_arena *arena) {
  const size_t m = model->n_outer + 1;
  return (fg_edf_work){.scaled = fg_penalty_new(model, arena),
                       .parts = fg_take(arena, m, sizeof(fg_penalty)),
                       .single = fg_doubles(arena, m),
                       .pairs = fg_doubles(arena, m * m),
                       .form = fg_doubles(arena, fg_matrix_size(model->design))};
}

double fg_edf(fg_system *system, const fg_edf_work *work) {
  fg_system_traces(system, 1, work->total, NULL, work->single, work->pairs);
  return work->total->model->p - work->single[0];
}

/* Factors G + S / scale, whose inverse is `scale` times that of scale G + S. */
static void factor_scaled(fg_system *system, fg_edf_work *work, const fg_penalty *total,
                          double scale) {
  const size_t c = total->model->n_coupled;
  for (int i = 0; i < total->model->p; i++) work->scaled.diagonal[i] = total->diagonal[i] / scale;
  for (size_t i = 0; i < c * c; i++) work->scaled.coupling[i] = total->coupling[i] / scale;
  work->scaled.extent = total->extent;
  fg_system_factor(system, &work->scaled);
}

void fg_edf_traces(fg_system *system, fg_edf_work *work, int count, const fg_penalty *parts,
                   double *single, double *pairs) {
  const fg_penalty *total = work->total;
  const size_t m = count;
  memcpy(work->parts, parts, sizeof *parts * m);
  work->parts[m] = *total;
  fg_system_traces(system, count + 1, work->parts, NULL, work->single, work->pairs);
  for (size_t j = 0; j < m; j++) single[j] = work->single[j] - work->pairs[j + m * (m + 1)];

  memset(pairs, 0, sizeof(double) * m * m);
  for (int side = -1; side <= 1; side += 2) {
    const double scale = 1 + side * STRIDE;
    factor_scaled(system, work, total, scale);
    fg_system_traces(system, count, parts, NULL, work->single, work->pairs);
    for (size_t i = 0; i < m * m; i++)
      pairs[i] -= side * work->pairs[i] / (4 * STRIDE * scale * scale);
  }
  fg_system_factor(system, total);
}

void fg_edf_form(fg_system *system, fg_edf_work *work, void (*inverse)(fg_system *, double *),
                 double *raw) {
  const fg_penalty *total = work->total;
  const size_t size = fg_matrix_size(total->model->design);
  factor_scaled(system, work, total, 1 + NUDGE);
  inverse(system, raw);
  factor_scaled(system, work, total, 1 - NUDGE);
  inverse(system, work->form);
  for (size_t i = 0; i < size; i++) raw[i] = (raw[i] - work->form[i]) / (2 * NUDGE);
  fg_system_factor(system, total);
}
