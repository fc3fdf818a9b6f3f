/* Engine handles: R's description of the rows, attached to a back end. */
#include <stdlib.h>
#include <string.h>

#include "cpu/backend.h"
#include "cpu/kernels.h"
#include "cuda/backend.h"
#include "ffi.h"

/* The external pointer protects the R vectors that this points into. */
typedef struct {
  fg_engine engine;
  fg_arena arena;
  fg_cuda_options cuda;
} owner;

static void finalise(SEXP handle) {
  owner *own = R_ExternalPtrAddr(handle);
  if (!own) return;
  if (own->engine.backend) own->engine.backend->release(&own->engine);
  fg_arena_free(&own->arena);
  free(own);
  R_ClearExternalPtr(handle);
  R_SetExternalPtrProtected(handle, R_NilValue);
}

static void require_memory(int granted) {
  if (granted) return;
  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, FG_NO_MEMORY);
}

/* Indices that kernels follow without looking are checked here, once. */
static void require_range(const int *x, R_xlen_t n, int low, int high) {
  int inside = 1;
  for (R_xlen_t i = 0; i < n; i++) inside &= (x[i] >= low) & (x[i] <= high);
  ffi_require(inside, "An index is out of range.");
}

static void read_inputs(SEXP from, R_xlen_t n, fg_arena *arena, fg_margin *margin) {
  SEXP x = ffi_field(from, "x");
  margin->n_inputs = Rf_length(x);
  const double **columns = fg_take(arena, margin->n_inputs, sizeof *columns);
  require_memory(columns != NULL);
  for (int j = 0; columns && j < margin->n_inputs; j++)
    columns[j] = ffi_doubles(VECTOR_ELT(x, j), n);
  margin->x = columns;
  margin->shift = ffi_doubles(ffi_field(from, "shift"), margin->n_inputs);
}

static void read_table(SEXP from, fg_margin *margin) {
  SEXP knots = ffi_field(from, "knots");
  margin->knots = ffi_doubles(knots, -1);
  margin->n_knots = Rf_nrows(knots);
  ffi_require(margin->n_knots > 0 && Rf_ncols(knots) == margin->n_inputs &&
                  margin->n_inputs <= FG_MAX_MARGINS,
              "The knots do not match the inputs.");
  if (margin->kind == FG_SPLINE) {
    ffi_require(margin->n_knots < FG_MAX_CELLS, "There are too many knots.");
    margin->degree = (int)ffi_number(from, "degree");
    margin->cyclic = (int)ffi_number(from, "cyclic");
    margin->first = ffi_ints(ffi_field(from, "first"), margin->n_knots + 1);
    require_range(margin->first, margin->n_knots + 1, 0, margin->columns - margin->width);
  } else {
    SEXP powers = ffi_field(from, "powers");
    margin->radial = ffi_radial_function(ffi_field(from, "radial"));
    margin->n_monomials = Rf_nrows(powers);
    margin->powers = ffi_ints(powers, (R_xlen_t)margin->n_monomials * margin->n_inputs);
  }
  margin->coef = ffi_doubles(ffi_field(from, "coef"), fg_coef_rows(margin) * margin->width);
}

static int position_of(const char *name, const char *const *names, int count) {
  int i = 0;
  while (i < count && strcmp(name, names[i]) != 0) i++;
  ffi_require(i < count, name);
  return i;
}

fg_radial_function ffi_radial_function(SEXP from) {
  static const char *const shapes[] = {"polyharmonic", "damped", "truncated", "exponential"};
  fg_radial_function f = {.shape = position_of(ffi_string(ffi_field(from, "shape")), shapes, 4),
                          .degree = (int)ffi_number(from, "degree"),
                          .rate = ffi_number(from, "rate"),
                          .power = ffi_number(from, "power")};
  memcpy(f.cubic, ffi_doubles(ffi_field(from, "cubic"), 4), sizeof f.cubic);
  return f;
}

static fg_margin read_margin(SEXP from, R_xlen_t n, fg_arena *arena) {
  static const char *const kinds[] = {"stored", "factor", "spline", "radial"};
  fg_margin margin = {.kind = position_of(ffi_string(ffi_field(from, "kind")), kinds, 4),
                      .columns = (int)ffi_number(from, "columns"),
                      .width = (int)ffi_number(from, "width")};
  ffi_require(margin.width > 0 && margin.width <= margin.columns, "A margin has no columns.");
  if (margin.kind == FG_FACTOR) {
    margin.level = ffi_ints(ffi_field(from, "level"), n);
    require_range(margin.level, n, 1, margin.columns);
    return margin;
  }
  read_inputs(from, n, arena, &margin);
  if (margin.kind == FG_STORED) {
    margin.scale = ffi_doubles(ffi_field(from, "scale"), margin.n_inputs);
  } else {
    read_table(from, &margin);
  }
  return margin;
}

#define NAME_OF(id, name) name,

fg_mode ffi_mode(SEXP name) {
  static const char *const modes[] = { FG_MODES(NAME_OF) };
  return position_of(ffi_string(name), modes, FG_N_MODES);
}

fg_family ffi_family(SEXP name) {
  static const char *const families[] = {FG_FAMILIES(NAME_OF)};
  return position_of(ffi_string(name), families, FG_N_FAMILIES);
}

static fg_data read_data(SEXP from, fg_arena *arena) {
  const R_xlen_t n = (R_xlen_t)ffi_number(from, "n");
  SEXP list = ffi_field(from, "margins");
  fg_margin *margins = fg_take(arena, Rf_length(list), sizeof *margins);
  require_memory(margins != NULL);
  for (int m = 0; margins && m < Rf_length(list); m++)
    margins[m] = read_margin(VECTOR_ELT(list, m), n, arena);
  return (fg_data){.n = n,
                   .n_margins = Rf_length(list),
                   .margins = margins,
                   .family = ffi_family(ffi_field(from, "family")),
                   .y = ffi_optional_doubles(ffi_field(from, "y"), n),
                   .prior = ffi_optional_doubles(ffi_field(from, "prior"), n),
                   .trials = ffi_optional_doubles(ffi_field(from, "trials"), n),
                   .offset = ffi_optional_doubles(ffi_field(from, "offset"), n)};
}

SEXP ffi_engine_open(SEXP data, SEXP settings) {
  SEXP kept = PROTECT(Rf_list2(data, settings));
  SEXP handle = PROTECT(R_MakeExternalPtr(NULL, Rf_install("fastgam_engine"), kept));
  R_RegisterCFinalizerEx(handle, finalise, FALSE);
  owner *own = calloc(1, sizeof *own);
  R_SetExternalPtrAddr(handle, own);
  require_memory(own != NULL);
  if (!own) return R_NilValue;

  fg_engine *engine = &own->engine;
  engine->data = read_data(data, &own->arena);
  engine->threads = (int)ffi_number(settings, "threads");
  engine->cache_bytes = ffi_number(settings, "cache_bytes");
  SEXP cuda = ffi_field(settings, "cuda");
  if (cuda != R_NilValue) {
    own->cuda = ffi_cuda_options(cuda);
    engine->options = &own->cuda;
  } else {
    engine->options = fg_supported_kernels((int)ffi_number(settings, "simd") - 1);
    ffi_require(engine->options != NULL, "This processor lacks that instruction set.");
  }
  engine->backend = cuda != R_NilValue ? &fg_cuda_backend : &fg_cpu_backend;

  ffi_call call;
  ffi_begin(&call, ffi_progress_of(handle));
  const fg_status status = engine->backend->attach(engine, &call.context);
  if (status != FG_OK) finalise(handle);
  ffi_end(&call, status);
  UNPROTECT(2);
  return handle;
}

static void require_handle(SEXP handle) {
  ffi_require(TYPEOF(handle) == EXTPTRSXP &&
                  R_ExternalPtrTag(handle) == Rf_install("fastgam_engine"),
              "Expected an engine.");
}

SEXP ffi_engine_close(SEXP handle) {
  require_handle(handle);
  finalise(handle);
  return R_NilValue;
}

fg_engine *ffi_engine_of(SEXP handle) {
  require_handle(handle);
  owner *own = R_ExternalPtrAddr(handle);
  ffi_require(own != NULL, "The engine has been closed.");
  return &own->engine;
}

SEXP ffi_progress_of(SEXP handle) {
  return ffi_field(CADR(R_ExternalPtrProtected(handle)), "progress");
}

fg_design ffi_design(const fg_engine *engine, SEXP blocks) {
  ffi_require(TYPEOF(blocks) == VECSXP, "Expected a list of blocks.");
  fg_block *list = (fg_block *)R_alloc(Rf_length(blocks) + 1, sizeof(fg_block));
  fg_design design = {.blocks = list};
  for (int b = 0; b < Rf_length(blocks); b++) {
    const int *margins = ffi_ints(VECTOR_ELT(blocks, b), -1);
    list[b] = (fg_block){.n_margins = Rf_length(VECTOR_ELT(blocks, b))};
    ffi_require(list[b].n_margins > 0 && list[b].n_margins <= FG_MAX_MARGINS,
                "A block is malformed.");
    require_range(margins, list[b].n_margins, 1, engine->data.n_margins);
    for (int m = 0; m < list[b].n_margins; m++) list[b].margins[m] = margins[m] - 1;
    fg_design_append(&design, &list[b], engine->data.margins);
  }
  return design;
}
