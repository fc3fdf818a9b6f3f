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

void fg_to_raw(const fg_model *model, int count, const double *working, double *raw) {
  const int q = model->design->columns;
  memset(raw, 0, sizeof(double) * q * count);
  for (int i = 0; i < model->n_pieces; i++) {
    const fg_piece *t = &model->pieces[i];
    fg_gemm("NN", t->raw_count, count, t->count, 1, t->matrix, t->raw_count, working + t->first,
            model->p, 0, raw + t->raw_first, q);
  }
  map_other_levels(model, 1, count, working, raw);
}

void fg_from_raw(const fg_model *model, int count, const double *raw, double *working) {
  for (int i = 0; i < model->n_pieces; i++) {
    const fg_piece *t = &model->pieces[i];
    fg_gemm("TN", t->count, count, t->raw_count, 1, t->matrix, t->raw_count, raw + t->raw_first,
            model->design->columns, 0, working + t->first, model->p);
  }
  map_other_levels(model, 0, count, raw, working);
}

void fg_form_to_raw(const fg_model *model, const double *working, double *raw, double *scratch) {
  const size_t q = model->design->columns;
  fg_to_raw(model, model->p, working, scratch);
  memset(raw, 0, sizeof(double) * q * q);
  for (int i = 0; i < model->n_pieces; i++) {
    const fg_piece *t = &model->pieces[i];
    fg_gemm("NT", (int)q, t->raw_count, t->count, 1, scratch + t->first * q, (int)q, t->matrix,
            t->raw_count, 0, raw + t->raw_first * q, (int)q);
  }
}

void fg_gram_from_raw(const fg_model *model, const double *raw, double *working, double *scratch) {
  const size_t p = model->p;
  fg_from_raw(model, model->design->columns, raw, scratch);
  for (int i = 0; i < model->n_pieces; i++) {
    const fg_piece *t = &model->pieces[i];
    fg_gemm("NN", (int)p, t->count, t->raw_count, 1, scratch + t->raw_first * p, (int)p, t->matrix,
            t->raw_count, 0, working + t->first * p, (int)p);
  }
}
