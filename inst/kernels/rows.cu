/* The row stage of a pass, compiled for one FG_VARIANT and one FG_MODE. */
#include "scalar.h"

#include "device.h"
#include "modes.h"

/* `inputs` is the memory that rows.y, rows.prior, rows.trials and rows.offset point into. */
extern "C" __global__ void fg_rows_kernel(fg_span span, fg_response from, double *inputs,
                                          fg_rows rows) {
  const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= span.count) return;
  const int64_t row = fg_sample_row(span.first + i, span.stride);
  const double prior = from.prior ? from.prior[row] : 1;
  inputs[i] = from.y ? from.y[row] : 0;
  inputs[i + span.ld] = prior;
  inputs[i + 2 * span.ld] = from.trials ? from.trials[row] : prior;
  inputs[i + 3 * span.ld] = from.offset ? from.offset[row] : 0;
  fg_run_mode((fg_variant)FG_VARIANT, (fg_mode)FG_MODE, &rows, i);
}
