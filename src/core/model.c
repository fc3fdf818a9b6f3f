#include "model.h"

#include <string.h>

#include "dense.h"

/* Applies the last piece, or its transpose, to every level after the first. */
static void map_other_levels(const fg_model *model, int to_raw, int count, const double *from,
                             double *to) {
  const fg_piece *t = &model->pieces[model->n_pieces - 1];
  const int others = model->design->n_levels - 1;
  for (size_t j = 0; others > 0 && j < (size_t)count; j++) {
    const size_t raw = j * model->design->columns + t->raw_first + t->raw_count;
    const size_t working = j * model->p + t->first + t->count;
    if (t->raw_count == 1) {
      const double *in = from + (to_raw ? working : raw);
      double *out = to + (to_raw ? raw : working);
      for (int l = 0; l < others; l++) out[l] = t->matrix[0] * in[l];
    } else if (to_raw) {
      fg_gemm("NN", t->raw_count, others, t->count, 1, t->matrix, t->raw_count, from + working,
              t->count, 0, to + raw, t->raw_count);
    } else {
      fg_gemm("TN", t->count, others, t->raw_count, 1, t->matrix, t->raw_count, from + raw,
              t->raw_count, 0, to + working, t->count);
    }
  }
}

static fg_pieces map_of(const fg_model *model, int transposed) {
  return (fg_pieces){model->n_pieces, model->pieces, transposed};
}

void fg_to_raw(const fg_model *model, int count, const double *working, double *raw) {
  const int q = model->design->columns;
  memset(raw, 0, sizeof(double) * q * count);
  fg_pieces_times(map_of(model, 0), count, working, model->p, raw, q);
  map_other_levels(model, 1, count, working, raw);
}

void fg_from_raw(const fg_model *model, int count, const double *raw, double *working) {
  fg_pieces_times(map_of(model, 1), count, raw, model->design->columns, working, model->p);
  map_other_levels(model, 0, count, raw, working);
}

void fg_form_to_raw(const fg_model *model, const double *working, double *raw, double *scratch) {
  const size_t q = model->design->columns;
  fg_to_raw(model, model->p, working, scratch);
  memset(raw, 0, sizeof(double) * q * q);
  fg_times_pieces((int)q, scratch, map_of(model, 0), 1, raw);
}

void fg_gram_from_raw(const fg_model *model, const double *raw, double *working, double *scratch) {
  fg_from_raw(model, model->design->columns, raw, scratch);
  fg_times_pieces(model->p, scratch, map_of(model, 1), 1, working);
}
