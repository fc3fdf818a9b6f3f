/* Single passes, for set-up, the fitted rows and prediction. */
#include "ffi.h"

/* `keep` picks the row outputs to return, as a list of vectors. */
static double *const *new_outputs(SEXP result, const fg_pass *pass, SEXP keep, R_xlen_t rows) {
  SEXP list = Rf_allocVector(VECSXP, Rf_length(keep));
  SET_VECTOR_ELT(result, 3, list);
  double **outputs = (double **)S_alloc(pass->n_outputs + 1, sizeof *outputs);
  for (int i = 0; i < Rf_length(keep); i++) {
    const int k = ffi_ints(keep, -1)[i] - 1;
    ffi_require(k >= 0 && k < pass->n_outputs && !outputs[k], "There is no such output.");
    outputs[k] = ffi_new_doubles(list, i, rows, -1);
  }
  return outputs;
}

static SEXP ffi_pass(SEXP handle, SEXP request) {
  fg_engine *engine = ffi_engine_of(handle);
  const fg_design design = ffi_design(engine, ffi_field(request, "blocks"));
  const R_xlen_t q = design.columns;
  SEXP coef = ffi_field(request, "coef");
  SEXP table = ffi_field(request, "table");
  const int *pair = ffi_ints(ffi_field(request, "pair"), 2);
  ffi_require_range(pair, 2, 0, engine->data.family.n_predictors - 1);
  fg_pass pass = {
      .mode = ffi_mode(ffi_field(request, "mode")),
      .design = &design,
      .stride = (int64_t)ffi_number(request, "stride"),
      .first = (int64_t)ffi_number(request, "first"),
      .count = (int64_t)ffi_number(request, "count"),
      .scale = ffi_number(request, "scale"),
      .theta = ffi_optional_doubles(ffi_field(request, "theta"), engine->data.family.n_theta),
      .in_theta = (int)ffi_number(request, "in_theta"),
      .fisher = (int)ffi_number(request, "fisher"),
      .barrier = ffi_number(request, "barrier"),
      .pair = {pair[0], pair[1]},
      .n_table = table == R_NilValue ? 0 : Rf_ncols(table),
      .n_coef = coef == R_NilValue ? 0 : Rf_ncols(coef),
      .form = ffi_optional_doubles(ffi_field(request, "form"), (R_xlen_t)fg_matrix_size(&design))};
  ffi_require(pass.stride >= 1 && pass.first >= 0 && pass.first % 8 == 0 && pass.count >= 0,
              "A pass is malformed.");
  fg_pass_shape(&pass, &engine->data, (int)ffi_number(request, "gram"));
  ffi_require(pass.first + pass.count <= fg_sample_size(engine->data.n, pass.stride),
              "A pass is too long.");
  pass.coef = ffi_optional_doubles(coef, q * pass.n_coef);
  pass.table = ffi_optional_doubles(table, pass.count * pass.n_table);
  ffi_require(engine->data.family.variant != FG_TABULATED || pass.n_table == FG_TABLE_COLUMNS ||
                  pass.mode == FG_MOMENTS || pass.mode == FG_PREDICT,
              "A pass lacks its table.");

  ffi_require(engine->data.family.variant != FG_CUSTOM || pass.mode != FG_START || pass.table,
              "A pass lacks its guess.");

  const char *names[] = {"sums", "scores", "gram", "outputs", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  pass.sums = ffi_new_doubles(result, 0, pass.n_sums, -1);
  pass.scores = ffi_new_doubles(result, 1, q, pass.n_scores);
  pass.grams = ffi_new_doubles(result, 2, fg_matrix_rows(&design), design.columns * pass.n_grams);
  pass.outputs = new_outputs(result, &pass, ffi_field(request, "keep"), pass.count);
  ffi_call call;
  ffi_begin(&call, ffi_progress_of(handle));
  ffi_end(&call, fg_run(engine, &call.context, &pass));
  UNPROTECT(1);
  return result;
}

static SEXP ffi_extent(SEXP handle, SEXP blocks, SEXP maps) {
  fg_engine *engine = ffi_engine_of(handle);
  const fg_design design = ffi_design(engine, blocks);
  ffi_require(design.n_blocks == 1 && Rf_length(maps) == design.blocks->n_margins,
              "Expected one map for each margin.");
  const double *matrices[FG_MAX_MARGINS];
  int sizes[FG_MAX_MARGINS];
  for (int m = 0; m < Rf_length(maps); m++) {
    const R_xlen_t columns = engine->data.margins[design.blocks->margins[m]].columns;
    sizes[m] = Rf_nrows(VECTOR_ELT(maps, m));
    matrices[m] = ffi_doubles(VECTOR_ELT(maps, m), sizes[m] * columns);
  }
  double norm = 0;
  ffi_call call;
  ffi_begin(&call, ffi_progress_of(handle));
  ffi_end(&call,
          engine->backend->extent(engine, &call.context, design.blocks, matrices, sizes, &norm));
  return Rf_ScalarReal(norm);
}

/* The numbers of the rows in a subsample. */
static SEXP ffi_sample_rows(SEXP n, SEXP every) {
  const int64_t stride = (int64_t)Rf_asReal(every);
  SEXP rows = Rf_allocVector(REALSXP, fg_sample_size((int64_t)Rf_asReal(n), stride));
  for (R_xlen_t i = 0; i < XLENGTH(rows); i++) REAL(rows)[i] = (double)fg_sample_row(i, stride) + 1;
  return rows;
}

const R_CallMethodDef ffi_pass_entries[] = {
    FFI_ENTRY(ffi_sample_rows, 2), FFI_ENTRY(ffi_pass, 2), FFI_ENTRY(ffi_extent, 3), {0}};
