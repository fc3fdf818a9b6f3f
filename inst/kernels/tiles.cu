/* Builds dense tiles of the model matrix for cuBLAS, and reduces them. One thread has one row. */
#include "scalar.h"

#include "block.h"
#include "margins.h"

/* A margin at one row: where its nonzeros start, and what is needed to evaluate them. */
struct located {
  const fg_device_margin *margin;
  int first;
  int64_t index; /* the row, or for a spline the start of its cell's coefficients */
  double h;
};

FG_ROW located locate(const fg_device_margin *margin, int64_t row, int64_t position) {
  const fg_margin *basis = &margin->basis;
  located at = {margin, 0, row, 0};
  if (basis->kind == FG_FACTOR) at.first = basis->level[row] - 1;
  if (margin->values && !margin->kept) at.index = position;
  if (basis->kind == FG_SPLINE) {
    const double u = fg_spline_input(basis, row);
    int cell;
    fg_spline_cells(basis, &u, 1, &cell);
    at.first = basis->first[cell];
    at.index = (int64_t)cell * (basis->degree + 1) * basis->width;
    at.h = u - fg_spline_origin(basis, cell);
  }
  return at;
}

FG_ROW double nonzero(const located &at, int j) {
  const fg_margin *basis = &at.margin->basis;
  if (basis->kind == FG_FACTOR) return 1;
  if (at.margin->values) return at.margin->values[at.index + j * at.margin->ld];
  if (basis->kind == FG_STORED) {
    const int input = j - (basis->width - basis->n_inputs);
    return input < 0 ? 1 : (basis->x[input][at.index] - basis->shift[input]) * basis->scale[input];
  }
  const double *coef = basis->coef + at.index + j;
  double sum = 0;
  for (int k = basis->degree; k >= 0; k--) sum = sum * at.h + coef[k * basis->width];
  return sum;
}

/* Writes a block, zeros and all, so that each of a warp's stores fills whole lines of memory. The
   first block starts the predictors, and the others add to them. */
extern "C" __global__ void fg_build(fg_span span, const fg_device_margin *margins, fg_block block,
                                    double *__restrict__ tile, fg_predictors predictors) {
  enum { FEW = 4 };
  const int64_t i = thread_number();
  if (i >= span.count) return;
  const int64_t row = fg_sample_row(span.first + i, span.stride);
  const int last = block.n_margins - 1;
  const located inner = locate(margins + block.margins[last], row, i);
  const int width = inner.margin->basis.width;
  const int columns = inner.margin->basis.columns;
  located outer[FG_MAX_MARGINS];
  for (int m = 0; m < last; m++) outer[m] = locate(margins + block.margins[m], row, i);
  double few[FEW];
  FG_UNROLL
  for (int k = 0; k < FEW; k++) few[k] = width <= FEW && k < width ? nonzero(inner, k) : 0;

  double *out = tile + i + block.first * span.ld;
  const double *__restrict__ coef = predictors.coef + block.first;
  double eta[FG_FEW_PREDICTORS] = {0};
  for (int choice = 0; choice < block.columns / columns; choice++) {
    double factor = 1;
    for (int m = last - 1, rest = choice; m >= 0; m--) {
      const fg_margin *basis = &outer[m].margin->basis;
      const int k = rest % basis->columns - outer[m].first;
      factor = k >= 0 && k < basis->width ? factor * nonzero(outer[m], k) : 0;
      rest /= basis->columns;
    }
    for (int j = 0; j < columns; j++) {
      const int k = j - inner.first;
      double value = 0;
      FG_UNROLL
      for (int f = 0; f < FEW; f++) value = k == f ? few[f] : value;
      if (width > FEW && k >= 0 && k < width && factor != 0) value = nonzero(inner, k);
      out[j * span.ld] = value *= factor;
      FG_UNROLL
      for (int e = 0; e < FG_FEW_PREDICTORS; e++) {
        if (e < predictors.count) eta[e] += value * coef[j + e * predictors.columns];
      }
    }
    out += columns * span.ld;
    coef += columns;
  }
  FG_UNROLL
  for (int e = 0; e < FG_FEW_PREDICTORS; e++) {
    double *to = predictors.eta + i + e * span.ld;
    if (e < predictors.count) *to = block.first == 0 ? eta[e] : *to + eta[e];
  }
}

/* FG_RADIAL_COLUMNS columns of a radial margin, chosen by blockIdx.y. Centres and coefficients
   go through shared memory, since every thread needs them all. */
extern "C" __global__ void fg_radial(fg_span span, const fg_device_margin *margin) {
  enum { BATCH = 64, GROUP = 8 };
  __shared__ double centres[FG_MAX_MARGINS][BATCH];
  __shared__ double coef[BATCH][FG_RADIAL_COLUMNS];
  const fg_margin basis = margin->basis;
  const int64_t i = thread_number();
  const int64_t row = fg_sample_row(span.first + min(i, span.count - 1), span.stride);
  const int left = blockIdx.y * FG_RADIAL_COLUMNS;
  const int depth = basis.n_knots + basis.n_monomials;
  double point[FG_MAX_MARGINS];
  double sums[FG_RADIAL_COLUMNS] = {0};
  FG_UNROLL
  for (int j = 0; j < FG_MAX_MARGINS; j++) {
    point[j] = j < basis.n_inputs ? basis.x[j][row] - basis.shift[j] : 0;
  }

  for (int top = 0; top < depth; top += BATCH) {
    __syncthreads();
    for (int e = threadIdx.x; e < BATCH * FG_RADIAL_COLUMNS; e += blockDim.x) {
      const int k = e / FG_RADIAL_COLUMNS, j = e % FG_RADIAL_COLUMNS;
      const bool inside = top + k < depth && left + j < basis.width;
      coef[k][j] = inside ? basis.coef[(int64_t)(top + k) * basis.width + left + j] : 0;
      if (j < basis.n_inputs && top + k < basis.n_knots) {
        centres[j][k] = basis.knots[(int64_t)j * basis.n_knots + top + k];
      }
    }
    __syncthreads();
    for (int k = 0; k < BATCH && top + k < depth; k++) {
      double value;
      if (top + k < basis.n_knots) {
        double r2 = 0;
        FG_UNROLL
        for (int j = 0; j < FG_MAX_MARGINS; j++) {
          if (j < basis.n_inputs) r2 += (centres[j][k] - point[j]) * (centres[j][k] - point[j]);
        }
        value = fg_radial_value(basis.radial, r2);
      } else {
        value = fg_monomial(&basis, row, top + k - basis.n_knots);
      }
      FG_UNROLL
      for (int group = 0; group < FG_RADIAL_COLUMNS; group += GROUP) {
        if (left + group >= basis.width) break;
        FG_UNROLL
        for (int j = group; j < group + GROUP; j++) sums[j] += value * coef[k][j];
      }
    }
  }
  FG_UNROLL
  for (int j = 0; j < FG_RADIAL_COLUMNS; j++) {
    if (i < span.count && left + j < basis.width) {
      margin->values[(margin->kept ? row : i) + (left + j) * margin->ld] = sums[j];
    }
  }
}

/* The same for a zonal margin. */
extern "C" __global__ void fg_zonal(fg_span span, const fg_device_margin *margin) {
  const int64_t i = thread_number();
  if (i >= span.count) return;
  const fg_margin basis = margin->basis;
  const int64_t row = fg_sample_row(span.first + i, span.stride);
  const double point[3] = {basis.x[0][row], basis.x[1][row], basis.x[2][row]};
  double *values = margin->values + (margin->kept ? row : i);
  const int left = blockIdx.y * FG_RADIAL_COLUMNS;
  for (int j = left; j < left + FG_RADIAL_COLUMNS && j < basis.width; j++) {
    values[j * margin->ld] =
        j < basis.n_knots
            ? fg_zonal_value(basis.radial, fg_squared_chord(point, basis.knots + j, basis.n_knots))
            : 1;
  }
}

/* Raises partial[blockIdx.x] to the largest absolute row sum that this thread block sees. */
extern "C" __global__ void fg_extent(fg_span span, const fg_device_margin *margins, fg_block block,
                                     fg_maps maps, double *partial) {
  enum { GROUP = 8 };
  const int64_t i = thread_number();
  double norm = i < span.count;
  for (int m = 0; i < span.count && m < block.n_margins; m++) {
    const located at = locate(margins + block.margins[m], span.first + i, i);
    const int size = maps.sizes[m];
    double total = 0;
    for (int left = 0; left < size; left += GROUP) {
      double sums[GROUP] = {0};
      for (int k = 0; k < at.margin->basis.width; k++) {
        const double value = nonzero(at, k);
        const double *map = maps.maps[m] + (int64_t)(at.first + k) * size + left;
        FG_UNROLL
        for (int j = 0; j < GROUP; j++) sums[j] += left + j < size ? value * map[j] : 0;
      }
      FG_UNROLL
      for (int j = 0; j < GROUP; j++) total += fabs(sums[j]);
    }
    norm *= total;
  }
  norm = reduce_to_first(MAXIMUM, norm);
  if (threadIdx.x == 0) partial[blockIdx.x] = fmax(partial[blockIdx.x], norm);
}

/* Adds part blockIdx.x of the sum of column blockIdx.y, times column blockIdx.z of `weights`
   unless that is NULL, to partial[z][y][x]. Given `scales`, it does fg_scale_rows()'s work too. */
extern "C" __global__ void fg_column_sums(fg_span span, const double *__restrict__ tile,
                                          const double *__restrict__ weights, double *partial,
                                          const double *__restrict__ scales,
                                          double *__restrict__ scaled) {
  if ((int64_t)blockIdx.x * blockDim.x >= span.count) return;
  const double *column = tile + blockIdx.y * span.ld;
  const bool scaling = scales && blockIdx.z == 0;
  double sum = 0;
#pragma unroll 4
  for (int64_t i = thread_number(); i < span.count; i += (int64_t)gridDim.x * blockDim.x) {
    const double value = column[i];
    sum += weights ? value * weights[i + blockIdx.z * span.ld] : value;
    if (scaling) scaled[i + blockIdx.y * span.ld] = scales[i] * value;
  }
  sum = reduce_to_first(SUM, sum);
  if (threadIdx.x == 0) {
    partial[((int64_t)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x] += sum;
  }
}

extern "C" __global__ void fg_scale_rows(fg_span span, int columns, const double *__restrict__ tile,
                                         const double *__restrict__ weights,
                                         double *__restrict__ out) {
  const int64_t i = thread_number();
  if (i >= span.count) return;
  const double weight = weights[i];
#pragma unroll 8
  for (int j = 0; j < columns; j++) out[i + j * span.ld] = weight * tile[i + j * span.ld];
}

extern "C" __global__ void fg_row_dots(fg_span span, int columns, const double *a, const double *b,
                                       double *out) {
  const int64_t i = thread_number();
  if (i >= span.count) return;
  double sum = 0;
#pragma unroll 8
  for (int j = 0; j < columns; j++) sum += a[i + j * span.ld] * b[i + j * span.ld];
  out[i] = sum;
}
