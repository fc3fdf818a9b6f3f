/* Where a family with several coordinates puts a row: its deviance, two sums that the mode fills,
   its score, and the lower triangle of its Hessian (the weights). All are at unit prior weight. */
#ifndef FG_JOINT_ROW_H
#define FG_JOINT_ROW_H

#include "cursor.h"

typedef enum { FG_DEVIANCE_ONLY, FG_EXPECTED, FG_OBSERVED } fg_depth;

typedef struct {
  double *columns;
  int64_t ld;
  int count; /* of coordinates */
} fg_joint_row;

FG_ROW fg_real fg_entry(const fg_joint_row *row, int k) {
  return fg_load(row->columns + k * row->ld);
}

FG_ROW void fg_set(const fg_joint_row *row, int k, fg_real value) {
  fg_store(row->columns + k * row->ld, value);
}

FG_ROW void fg_set_score(const fg_joint_row *row, int i, fg_real value) {
  fg_set(row, FG_SOLVE_SUMS + i, value);
}

/* These need i >= j. */
FG_ROW int fg_hessian_place(const fg_joint_row *row, int i, int j) {
  return FG_SOLVE_SUMS + row->count + i * (i + 1) / 2 + j;
}

FG_ROW fg_real fg_hessian(const fg_joint_row *row, int i, int j) {
  return fg_entry(row, fg_hessian_place(row, i, j));
}

FG_ROW void fg_set_hessian(const fg_joint_row *row, int i, int j, fg_real value) {
  fg_set(row, fg_hessian_place(row, i, j), value);
}

FG_ROW void fg_add_hessian(const fg_joint_row *row, int i, int j, fg_real value) {
  fg_set_hessian(row, i, j, fg_hessian(row, i, j) + value);
}

#endif
