/* Matrices with levels, between the raw basis and the working one. */
#ifndef FG_LEVELS_CHANGE_H
#define FG_LEVELS_CHANGE_H

#include "core/model.h"
#include "strips.h"

/* A change of basis, x to T'x. */
typedef struct {
  fg_level_shape from, to;
  fg_strip_map whole; /* T for the shared columns and one level */
  double *level;      /* one level's T' */
} fg_level_change;

fg_level_change fg_change_new(fg_level_shape from, fg_level_shape to, fg_arena *arena);
/* Sets both directions from the model's pieces, of which the last is one level's. */
void fg_changes_fill(const fg_model *model, const fg_level_change *to_working,
                     const fg_level_change *to_raw);

/* `scratch` has room for the shared columns of one basis by those of the other. */
void fg_change_corner(const fg_level_change *by, double *scratch, const double *from, int from_ld,
                      double *to, int to_ld);
/* From a matrix to rows in a buffer, and the reverse, which spoils them. */
void fg_change_load(const fg_level_change *by, const fg_strip *strip, const double *matrix,
                    double *spare, double *rows);
void fg_change_store(const fg_level_change *by, const fg_strip *strip, double *rows, double *spare,
                     double *matrix);

#endif
