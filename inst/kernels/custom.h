/* What a custom family's generated source starts with, for the C compiler and for NVRTC alike. That
   source goes on to define fg_custom_loglik(), in the vocabulary here or through FG_SCALAR_LOGLIK.
 */
#ifndef FG_CUSTOM_H
#define FG_CUSTOM_H

#define FG_HAS_CUSTOM
#ifdef __CUDACC_RTC__
#include "scalar.h"
#else
#include "vector.h"
#endif

#include "modes.h"

#ifndef __CUDACC_RTC__
__attribute__((visibility("default"))) void fg_run_custom(fg_mode mode, const fg_rows *rows,
                                                          int count) {
  fg_run_rows(FG_CUSTOM, mode, rows, count);
}
#endif

FG_ROW fg_real fg_pow(fg_real x, fg_real power) { return fg_exp(fg_weigh(power, fg_log(x))); }

/* Defines fg_custom_loglik() from a function that fills five doubles for one row. */
#define FG_SCALAR_LOGLIK(one_row)                                                                  \
  FG_ROW fg_jet fg_custom_loglik(fg_real y, fg_real eta) {                                         \
    double found[5][FG_LANES];                                                                     \
    for (int lane = 0; lane < FG_LANES; lane++) {                                                  \
      double own[5];                                                                               \
      one_row(FG_LANE(y, lane), FG_LANE(eta, lane), own);                                          \
      for (int k = 0; k < 5; k++) found[k][lane] = own[k];                                         \
    }                                                                                              \
    const fg_jet jet = {fg_load(found[0]), fg_load(found[1]), fg_load(found[2]),                   \
                        fg_load(found[3]), fg_load(found[4])};                                     \
    return jet;                                                                                    \
  }

#endif
