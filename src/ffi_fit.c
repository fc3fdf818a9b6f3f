#include <string.h>

#include "core/fit.h"
#include "ffi.h"
#include "levels/system.h"

/* `maps` are the diagonal blocks of T, in order. */
static void read_pieces(SEXP maps, fg_model *model) {
  fg_piece *pieces = (fg_piece *)R_alloc(Rf_length(maps) + 1, sizeof(fg_piece));
  int raw = 0;
  for (int i = 0; i < Rf_length(maps); i++) {
    SEXP map = VECTOR_ELT(maps, i);
    pieces[i] = (fg_piece){raw, Rf_nrows(map), model->p, Rf_ncols(map), ffi_doubles(map, -1)};
    raw += pieces[i].raw_count;
    model->p += pieces[i].count;
  }
  ffi_require(raw == fg_matrix_rows(model->design) && model->p > 0 && model->p <= raw,
              "The maps do not match the design.");
  if (model->design->n_levels > 0) {
    const fg_piece *last = &pieces[Rf_length(maps) - 1];
    ffi_require(last->raw_count == model->design->level_width && last->count > 0 &&
                    last->count <= last->raw_count,
                "The last map is not one level's.");
    model->p += (model->design->n_levels - 1) * last->count;
  }
  model->n_pieces = Rf_length(maps);
  model->pieces = pieces;
}

static fg_model read_model(SEXP from, const fg_design *design) {
  static const char *const methods[] = {"REML", "ML", "GCV.Cp"};
  fg_model model = {.design = design,
                    .n_penalties = Rf_length(ffi_field(from, "owner")),
                    .n_rho = (int)ffi_number(from, "n_rho"),
                    .n_outer = Rf_length(ffi_field(from, "outer")),
                    .method = ffi_position(ffi_string(ffi_field(from, "method")), methods, 3),
                    .n_used = ffi_number(from, "n_used"),
                    .null_dimension = (int)ffi_number(from, "null_dimension"),
                    .scale = ffi_number(from, "scale"),
                    .gamma = ffi_number(from, "gamma"),
                    .constant_weights = (int)ffi_number(from, "constant_weights"),
                    .separable = (int)ffi_number(from, "separable"),
                    .canonical = (int)ffi_number(from, "canonical")};
  read_pieces(ffi_field(from, "maps"), &model);
  model.penalties =
      ffi_doubles(ffi_field(from, "penalties"), (R_xlen_t)model.p * model.n_penalties);
  model.n_coupled = Rf_length(ffi_field(from, "coupled"));
  model.coupled = ffi_ints(ffi_field(from, "coupled"), -1);
  model.couplings = ffi_doubles(ffi_field(from, "couplings"),
                                (R_xlen_t)model.n_coupled * model.n_coupled * model.n_penalties);
  for (int a = 0; a < model.n_coupled; a++) {
    ffi_require(model.coupled[a] >= 0 && model.coupled[a] < model.p,
                "A coupled column is out of range.");
  }
  model.fixed = ffi_doubles(ffi_field(from, "fixed"), model.n_penalties);
  model.centre = ffi_optional_doubles(ffi_field(from, "centre"), model.p);
  model.owner = ffi_ints(ffi_field(from, "owner"), -1);
  for (int j = 0; j < model.n_penalties; j++) {
    ffi_require(model.owner[j] < model.n_rho, "A penalty has no smoothing parameter.");
  }
  return model;
}

static double *copy_into(SEXP result, int index, SEXP from, int length) {
  const double *values = ffi_doubles(from, length);
  double *to = ffi_new_doubles(result, index, length, -1);
  for (int i = 0; i < length; i++) to[i] = values[i];
  return to;
}

static SEXP ffi_fit(SEXP handle, SEXP description, SEXP settings) {
  fg_engine engine = ffi_relayed(ffi_engine_of(handle), ffi_field(settings, "relay"));
  const fg_design design = ffi_design(&engine, ffi_field(description, "blocks"));
  fg_model model = read_model(description, &design);
  fg_level_options level_options;
  if (design.n_levels > 0) {
    SEXP algebra = ffi_field(description, "algebra");
    level_options = (fg_level_options){.simd = ffi_simd(algebra),
                                       .threads = (int)ffi_number(algebra, "threads")};
    model.new_system = fg_level_system_new;
    model.system_options = &level_options;
  }
  const fg_control control = {.stride = (int64_t)ffi_number(settings, "stride"),
                              .tolerance = ffi_number(settings, "tolerance"),
                              .pcg = strcmp(ffi_string(ffi_field(settings, "solver")), "pcg") == 0,
                              .max_iterations = (int)ffi_number(settings, "max_iterations")};
  const int size = fg_criterion_size(&model);
  ffi_require(fg_n_theta(&model) == 0 || fg_n_theta(&model) == engine.data.family.n_theta,
              "The model's theta is not the family's.");

  const char *names[] = {
      "beta",      "outer",      "gram",   "jacobian",  "gradient", "hessian", "criterion",
      "log_scale", "iterations", "passes", "converged", "boundary", "adrift",  ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  fg_fit fit = {.beta = copy_into(result, 0, ffi_field(description, "beta"), model.p),
                .outer = copy_into(result, 1, ffi_field(description, "outer"), model.n_outer),
                .safe_beta = ffi_doubles(ffi_field(description, "safe_beta"), model.p),
                .gram = ffi_new_doubles(result, 2, fg_working_rows(&model), model.p),
                .jacobian = ffi_new_doubles(result, 3, model.p, model.n_outer),
                .gradient = ffi_new_doubles(result, 4, size, -1),
                .hessian = ffi_new_doubles(result, 5, size, size)};
  /* GCV may need two systems. */
  level_options.gram = model.method == FG_GCV ? NULL : fit.gram;
  ffi_call call;
  ffi_begin(&call, ffi_progress_of(handle));
  ffi_end(&call, fg_fit_model(&engine, &call.context, &model, &control, &fit));

  SET_VECTOR_ELT(result, 6, Rf_ScalarReal(fit.criterion));
  SET_VECTOR_ELT(result, 7, Rf_ScalarReal(fit.log_scale));
  SET_VECTOR_ELT(result, 8, Rf_ScalarInteger(fit.iterations));
  SET_VECTOR_ELT(result, 9, Rf_ScalarInteger(fit.passes));
  SET_VECTOR_ELT(result, 10, Rf_ScalarLogical(fit.converged));
  SET_VECTOR_ELT(result, 11, Rf_ScalarLogical(fit.boundary));
  SET_VECTOR_ELT(result, 12, Rf_ScalarLogical(fit.adrift));
  UNPROTECT(1);
  return result;
}

const R_CallMethodDef ffi_fit_entries[] = {FFI_ENTRY(ffi_fit, 3), {0}};
