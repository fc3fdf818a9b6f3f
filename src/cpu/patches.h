/* A thin-plate basis in the plane, at a fraction of its cost. The rows are cut into patches. Within
   one, the knots far from it add up to a short series, and only the near ones are visited. */
#ifndef FG_PATCHES_H
#define FG_PATCHES_H

#include "layout.h"

/* A far knot is over 3 radii from the centre, so powers from 24 on are below rounding: their
   coefficients fall as 3^-p / p^2. Each power z^p gives two parts, and the same times |z|^2. */
enum { FG_FAR_RADII = 3, FG_POWERS = 24, FG_SERIES_TERMS = 4 * FG_POWERS, FG_KNOT_BLOCK = 40 };

typedef struct {
  double centre[2], radius;
} fg_disc;

typedef struct {
  int count;
  int64_t *starts; /* of each patch in `rows`, and then their end */
  int64_t *rows;
  fg_disc *discs; /* that hold the patches, in shifted inputs */
} fg_patches;

/* One thread's current patch. */
typedef struct {
  int index;
  fg_disc disc;
  fg_cpu_margin near;   /* the margin with only the near knots */
  double *knots, *coef; /* room for those */
  double *series;       /* [FG_SERIES_TERMS][pitch] */
  double *block;        /* [FG_SERIES_TERMS][FG_KNOT_BLOCK] */
} fg_patch;

int fg_is_worth_patching(const fg_margin *basis, int64_t n);

fg_status fg_cut_patches(fg_patches *patches, const fg_margin *basis, int64_t n, fg_arena *arena);

/* The patch that has this position of `rows`. */
int fg_patch_at(const fg_patches *patches, int64_t position);

fg_patch fg_patch_new(const fg_cpu_margin *margin, fg_arena *arena);

#endif
