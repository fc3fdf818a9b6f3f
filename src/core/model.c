#include "model.h"

#include <string.h>

#include "dense.h"

void fg_to_raw(const fg_model *model, int count, const double *working, double *raw) {
  const int q = model->design->columns;
  memset(raw, 0, sizeof(double) * q * count);
  for (int i = 0; i < model->n_pieces; i++) {
    const fg_piece *t = &model->pieces[i];
    fg_gemm("NN", t->raw_count, count, t->count, 1, t->matrix, t->raw_count, working + t->first,
            model->p, 0, raw + t->raw_first, q);
  }
}

void fg_from_raw(const fg_model *model, int count, const double *raw, double *working) {
  for (int i = 0; i < model->n_pieces; i++) {
    const fg_piece *t = &model->pieces[i];
    fg_gemm("TN", t->count, count, t->raw_count, 1, t->matrix, t->raw_count, raw + t->raw_first,
            model->design->columns, 0, working + t->first, model->p);
  }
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
