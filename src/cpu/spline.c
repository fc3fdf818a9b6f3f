#include "spline.h"

#include <string.h>

#include "threads.h"

#define FG_LANES 2
#include "vector.h"

/* The shared headers use what vector.h defines. */
#include "margins.h"

enum { BUCKETS_PER_KNOT = 16, MOST_PIECES = 2048 };

static const double *terms_of(const fg_margin *whole, size_t cell) {
  return whole->coef + cell * (whole->degree + 1) * whole->width;
}

/* As in a radial basis on a line, whose last two columns are its null space. */
static int ends_straight(const fg_margin *basis) {
  const size_t width = basis->width;
  if (basis->width < basis->columns || width < 3 || basis->degree < 1 || basis->cyclic) return 0;
  const double constant = basis->coef[width - 2];
  const double slope = basis->coef[2 * width - 1];
  int same = 1;
  for (int cell = 0; same && cell <= basis->n_knots; cell++) {
    const double line[] = {slope * fg_spline_origin(basis, cell), slope, 0};
    const double *pair = terms_of(basis, cell) + width - 2;
    for (int k = 0; k <= basis->degree; k++, pair += width)
      same &= pair[0] == (k == 0) * constant && pair[1] == line[k < 2 ? k : 2];
  }
  return same;
}

/* It never falls as u rises, whatever the rounding. */
FG_ROW int bucket_of(const fg_cell_guide *guide, double u) {
  const double place = (u - guide->low) * guide->rate;
  const double above = place > 0 ? place : 0;
  return (int)(above < guide->last ? above : guide->last);
}

static fg_status make_guide(fg_cpu_margin *margin, int64_t n, fg_arena *arena) {
  const double *knots = margin->basis.knots;
  const int n_knots = margin->basis.n_knots;
  const int count = (int)fmin(fmax(BUCKETS_PER_KNOT * n_knots, 4096), (double)n / 4 + 1);
  uint16_t *below = fg_take_dirty(arena, count, sizeof *below);
  FG_TRY(fg_arena_status(arena));
  const double rate = count / (knots[n_knots - 1] - knots[0]);
  margin->guide = (fg_cell_guide){knots[0], isfinite(rate) ? rate : 0, count - 1, below};
  int bucket = 0;
  for (int k = 0; k <= n_knots; k++) {
    const int last = k < n_knots ? bucket_of(&margin->guide, knots[k]) : count - 1;
    while (bucket <= last) below[bucket++] = (uint16_t)k;
  }
  return FG_OK;
}

/* Sets one row of the margin's own table to `factor` times the curved columns of `from`. */
static void set_row(const fg_cpu_margin *margin, const double *from, double factor, double *row) {
  const int curved = fg_curved_width(margin);
  FG_OMP(simd)
  for (int j = 0; j < curved; j++) row[j] = factor * from[j];
  for (int j = curved; j < margin->pitch; j++) row[j] = 0;
}

static fg_status copy_table(fg_cpu_margin *margin, fg_arena *arena) {
  const fg_margin *whole = margin->whole;
  const size_t rows = fg_coef_rows(whole);
  double *table = fg_take_dirty(arena, rows * margin->pitch, sizeof(double));
  FG_TRY(fg_arena_status(arena));
  for (size_t i = 0; i < rows; i++)
    set_row(margin, whole->coef + i * whole->width, 1, table + i * margin->pitch);
  margin->basis.coef = table;
  return FG_OK;
}

/* The two outer cells are straight, and get an end as far beyond the knots as those span. */
static fg_status tabulate_ends(fg_cpu_margin *margin, fg_arena *arena) {
  const fg_margin *whole = margin->whole;
  const size_t n = whole->n_knots;
  const size_t width = whole->width;
  const size_t pitch = margin->pitch;
  double *table = fg_take_dirty(arena, 2 * (n + 2) * pitch, sizeof(double));
  double *ends = fg_take_dirty(arena, n + 2, sizeof(double));
  FG_TRY(fg_arena_status(arena));
  memcpy(ends + 1, whole->knots, sizeof(double) * n);
  ends[0] = ends[1] - (ends[n] - ends[1]);
  ends[n + 1] = ends[n] + (ends[n] - ends[1]);
  for (size_t end = 0; end < n + 2; end++) {
    const size_t cell = end < n ? end : n;
    const double *terms = terms_of(whole, cell);
    const double beyond = ends[end] - margin->origins[cell];
    double *values = table + 2 * end * pitch;
    set_row(margin, terms, 1, values);
    set_row(margin, terms + 2 * width, end > 1 ? -1.0 / 3 : 0, values + pitch);
    for (int j = 0; beyond != 0 && j < fg_curved_width(margin); j++)
      values[j] += beyond * terms[width + j];
  }
  margin->basis.coef = table;
  margin->ends = ends;
  return FG_OK;
}

fg_status fg_spline_prepare(fg_cpu_margin *margin, const fg_margin *whole, int64_t n,
                            fg_arena *arena) {
  margin->whole = whole;
  if (ends_straight(whole)) {
    margin->straight = 2;
    margin->constant = whole->coef[whole->width - 2];
    margin->slope = whole->coef[2 * whole->width - 1];
  }
  margin->pitch = fg_round_up(fg_curved_width(margin), 4);
  double *origins = fg_take_dirty(arena, whole->n_knots + 2, sizeof(double));
  FG_TRY(fg_arena_status(arena));
  for (int cell = 0; cell <= whole->n_knots; cell++) origins[cell] = fg_spline_origin(whole, cell);
  origins[whole->n_knots + 1] = NAN; /* a knot that no input reaches */
  margin->basis.knots = origins + 1;
  margin->origins = origins;
  FG_TRY((margin->straight && whole->degree == 3 ? tabulate_ends : copy_table)(margin, arena));
  return make_guide(margin, n, arena);
}

/* Few buckets have more than one knot. Only the rows in those need a search. */
void fg_spline_locate(const fg_cpu_margin *margin, int64_t first, int count, uint16_t *cells) {
  const fg_margin basis = margin->basis;
  const fg_cell_guide guide = margin->guide;
  double inputs[FG_TILE + 8];
  int places[FG_TILE + 1] = {0};
  int left = 0;
  for (int r = 0; r < count; r++) inputs[r] = fg_spline_input(&basis, first + r);
  for (int r = 0; r < count; r++) {
    int cell = guide.below[bucket_of(&guide, inputs[r])];
    cell += basis.knots[cell] <= inputs[r];
    cells[r] = (uint16_t)cell;
    places[r] = basis.knots[cell] <= inputs[r];
    left += places[r];
  }
  if (left == 0) return;

  left = 0;
  for (int r = 0; r < count; r++) {
    const int unfinished = places[r];
    inputs[left] = inputs[r];
    places[left] = r;
    left += unfinished;
  }
  for (int i = left; i < left + 8; i++) inputs[i] = 0;
  for (int i = 0; i < left; i += 8) {
    int found[8];
    fg_spline_cells(&basis, inputs + i, 8, found);
    for (int j = 0; j < 8 && i + j < left; j++) cells[places[i + j]] = (uint16_t)found[j];
  }
}

void fg_spline_flatten(fg_cpu_margin *margin, int64_t n) {
  const fg_margin basis = margin->basis;
  if (!margin->ends) return;
  for (int64_t row = 0; row < n; row++) {
    if (basis.x[0][row] - basis.shift[0] != margin->origins[margin->cells[row]]) return;
  }
  for (size_t cell = 0; cell <= (size_t)basis.n_knots; cell++)
    set_row(margin, terms_of(margin->whole, cell), 1, (double *)basis.coef + cell * margin->pitch);
  margin->ends = NULL;
  margin->basis.degree = 0;
}

void fg_spline_spread(const fg_cpu_margin *margin, const double *coef, double *polynomials) {
  const fg_margin *basis = &margin->basis;
  const int curved = fg_curved_width(margin);
  const double constant = margin->straight ? margin->constant * coef[curved] : 0;
  const double slope = margin->straight ? margin->slope * coef[curved + 1] : 0;
  for (int cell = 0; cell <= basis->n_knots; cell++, polynomials += 4) {
    const double *terms = terms_of(margin->whole, cell);
    const double *own = coef + basis->first[cell];
    for (int k = 0; k <= basis->degree; k++, terms += basis->width) {
      double sum = 0;
      FG_OMP(simd reduction(+ : sum))
      for (int j = 0; j < curved; j++) sum += terms[j] * own[j];
      polynomials[k] += sum;
    }
    polynomials[0] += constant + slope * margin->origins[cell];
    polynomials[1] += slope;
  }
}

void fg_spline_fold(const fg_cpu_margin *margin, const double *moments, double *score) {
  const fg_margin *basis = &margin->basis;
  const int curved = fg_curved_width(margin);
  double total = 0;
  double along = 0;
  for (int cell = 0; cell <= basis->n_knots; cell++, moments += 4) {
    const double *terms = terms_of(margin->whole, cell);
    double *own = score + basis->first[cell];
    for (int k = 0; k <= basis->degree; k++, terms += basis->width) {
      FG_OMP(simd)
      for (int j = 0; j < curved; j++) own[j] += moments[k] * terms[j];
    }
    total += moments[0];
    along += moments[0] * margin->origins[cell] + moments[1];
  }
  if (!margin->straight) return;
  score[curved] += margin->constant * total;
  score[curved + 1] += margin->slope * along;
}

void fg_add_cell_powers(const fg_cpu_margin *margin, int64_t first, int count, double *powers) {
  const fg_margin basis = margin->basis;
  const uint16_t *cells = margin->cells + first;
  const double *origins = margin->origins;
  for (int r = 0; r < count; r++) {
    const size_t cell = cells[r];
    const double h = fg_spline_input(&basis, first + r) - origins[cell];
    double *own = powers + cell * FG_CELL_POWERS;
    fg_real pair = {1, h};
    FG_UNROLL
    for (int k = 0; k < FG_CELL_POWERS; k += 2, pair *= h * h)
      fg_store(own + k, fg_load(own + k) + pair);
  }
}

void fg_moments_from_powers(const fg_margin *basis, const double *powers, double *sums,
                            double *gram) {
  const size_t width = basis->width;
  const size_t order = basis->degree + 1;
  memset(sums, 0, sizeof(double) * width);
  memset(gram, 0, sizeof(double) * width * width);
  for (int cell = 0; cell <= basis->n_knots; cell++, powers += FG_CELL_POWERS) {
    const double *terms = terms_of(basis, cell);
    for (size_t i = 0; i < width; i++) {
      for (size_t k = 0; k < order; k++) {
        double moment = 0; /* of column i times h^k */
        for (size_t l = 0; l < order; l++) moment += terms[l * width + i] * powers[k + l];
        if (k == 0) sums[i] += moment;
        FG_OMP(simd)
        for (size_t j = 0; j <= i; j++) gram[j + i * width] += moment * terms[k * width + j];
      }
    }
  }
  for (size_t i = 0; i < width; i++) {
    for (size_t j = 0; j < i; j++) gram[i + j * width] = gram[j + i * width];
  }
}

int fg_is_worth_bounding(const fg_cpu_margin *margin, int64_t n) {
  const fg_margin *basis = &margin->basis;
  return basis->kind == FG_SPLINE && basis->degree <= 3 && n >= 8192 + 32 * basis->n_knots;
}

/* A cubic stays within the hull of its four Bezier points, and the norm is convex. `cubics` has
   four rows of `size`. */
static double bound_on(const double *cubics, size_t size, double from, double length) {
  double sums[4] = {0};
  for (size_t end = 0; end < 2; end++) {
    const double h = from + (double)end * length;
    const double inward = end ? -length / 3 : length / 3;
    double outer = 0;
    double inner = 0;
    FG_OMP(simd reduction(+ : outer, inner))
    for (size_t j = 0; j < size; j++) {
      const double *c = cubics + j;
      const double value = c[0] + h * (c[size] + h * (c[2 * size] + h * c[3 * size]));
      outer += fabs(value);
      inner += fabs(value + inward * (c[size] + h * (2 * c[2 * size] + 3 * h * c[3 * size])));
    }
    sums[2 * end] = outer;
    sums[2 * end + 1] = inner;
  }
  return fmax(fmax(sums[0], sums[1]), fmax(sums[2], sums[3]));
}

fg_status fg_spline_bound(fg_spline_bounds *found, const fg_cpu_margin *margin, const double *map,
                          int size, int64_t n, fg_arena *arena) {
  const fg_margin *basis = margin->whole;
  const size_t cells = basis->n_knots + 1;
  const size_t pieces = (size_t)fmax(1, fmin(MOST_PIECES, (double)n / 256) / (double)cells);
  *found = (fg_spline_bounds){margin, (int)pieces, fg_doubles(arena, cells),
                              fg_doubles(arena, cells * pieces)};
  double *cubics = fg_doubles(arena, 4 * (size_t)size);
  FG_TRY(fg_arena_status(arena));
  found->bounds[0] = found->bounds[(cells - 1) * pieces] = INFINITY;
  for (size_t cell = 1; cell + 1 < cells; cell++) {
    const double length = (basis->knots[cell] - basis->knots[cell - 1]) / (double)pieces;
    const double *terms = terms_of(basis, cell);
    memset(cubics, 0, sizeof(double) * 4 * size);
    for (size_t k = 0; k <= (size_t)basis->degree; k++) {
      for (size_t i = 0; i < (size_t)basis->width; i++) {
        const double *row = map + (basis->first[cell] + i) * size;
        const double term = *terms++;
        FG_OMP(simd)
        for (int j = 0; j < size; j++) cubics[k * size + j] += term * row[j];
      }
    }
    found->rates[cell] = 1 / length;
    for (size_t i = 0; i < pieces; i++)
      found->bounds[cell * pieces + i] = bound_on(cubics, size, (double)i * length, length);
  }
  return FG_OK;
}

void fg_apply_bounds(const fg_spline_bounds *bounds, int64_t first, int count, double *products) {
  const fg_spline_bounds at = *bounds;
  const fg_margin basis = at.margin->basis;
  const uint16_t *cells = at.margin->cells + first;
  const double *origins = at.margin->origins;
  const double last = at.pieces - 1;
  for (int r = 0; at.pieces == 1 && r < count; r++) products[r] *= at.bounds[cells[r]];
  for (int r = 0; at.pieces > 1 && r < count; r++) {
    const size_t cell = cells[r];
    const double place = (fg_spline_input(&basis, first + r) - origins[cell]) * at.rates[cell];
    products[r] *= at.bounds[cell * at.pieces + (int)(place < last ? place : last)];
  }
}
