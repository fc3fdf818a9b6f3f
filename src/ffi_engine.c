/* Engine handles: R's description of the rows, attached to a back end. */
#include <dlfcn.h>
#include <limits.h>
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
  void *library; /* a custom family's */
} owner;

static void finalise(SEXP handle) {
  owner *own = R_ExternalPtrAddr(handle);
  if (!own) return;
  if (own->engine.backend) own->engine.backend->release(&own->engine);
  if (own->library) dlclose(own->library);
  fg_arena_free(&own->arena);
  free(own);
  R_ClearExternalPtr(handle);
  R_SetExternalPtrProtected(handle, R_NilValue);
}

/* Opened here and not by R, which allows few libraries and does not count their users. */
static void load_custom(SEXP path, owner *own) {
  own->library = dlopen(ffi_string(path), RTLD_NOW | RTLD_LOCAL);
  void *loop = own->library ? dlsym(own->library, "fg_run_custom") : NULL;
  if (!loop) ffi_raise("compile", dlerror());
  memcpy(&own->engine.data.custom_loop, &loop, sizeof loop);
}

static fg_data read_data(SEXP from, int threads, fg_arena *arena) {
  const R_xlen_t n = (R_xlen_t)ffi_number(from, "n");
  SEXP list = ffi_field(from, "margins");
  const fg_margin *margins = ffi_margins(list, n, threads, arena);
  SEXP described = ffi_field(from, "family");
  SEXP source = ffi_field(described, "source");
  const fg_family family = ffi_family(described);
  return (fg_data){.n = n,
                   .n_margins = Rf_length(list),
                   .margins = margins,
                   .family = family,
                   .theta = ffi_doubles(ffi_field(described, "theta"), family.n_theta),
                   .custom_source = family.variant == FG_CUSTOM ? ffi_string(source) : NULL,
                   .y = ffi_optional_doubles(ffi_field(from, "y"), n),
                   .prior = ffi_optional_doubles(ffi_field(from, "prior"), n),
                   .trials = ffi_optional_doubles(ffi_field(from, "trials"), n),
                   .offset = ffi_optional_doubles(ffi_field(from, "offset"), n)};
}

static fg_status refuse_pass(fg_engine *engine, fg_context *context, const fg_pass *pass) {
  (void)engine;
  (void)pass;
  return fg_fail(context, FG_INTERNAL, "A pass over rows that are elsewhere was not relayed.");
}

static fg_status refuse_extent(fg_engine *engine, fg_context *context, const fg_block *block,
                               const double *const *maps, const int *sizes, double *norm) {
  (void)block;
  (void)maps;
  (void)sizes;
  *norm = 0;
  return refuse_pass(engine, context, NULL);
}

static void release_nothing(fg_engine *engine) { (void)engine; }

static SEXP ffi_engine_open(SEXP data, SEXP settings) {
  SEXP kept = PROTECT(Rf_list2(data, settings));
  SEXP handle = PROTECT(R_MakeExternalPtr(NULL, Rf_install("fastgam_engine"), kept));
  R_RegisterCFinalizerEx(handle, finalise, FALSE);
  owner *own = calloc(1, sizeof *own);
  R_SetExternalPtrAddr(handle, own);
  ffi_require_memory(own != NULL);
  if (!own) return R_NilValue;

  fg_engine *engine = &own->engine;
  engine->threads = (int)ffi_number(settings, "threads");
  engine->data = read_data(data, engine->threads, &own->arena);
  if (ffi_field(settings, "relayed_rows") != R_NilValue) {
    /* The rows are elsewhere, and this serves only to describe them to a fit. */
    static const fg_backend absent = {
        .run = refuse_pass, .extent = refuse_extent, .release = release_nothing};
    engine->data.n = (int64_t)ffi_number(settings, "relayed_rows");
    engine->backend = &absent;
    UNPROTECT(2);
    return handle;
  }
  engine->cache_bytes = ffi_number(settings, "cache_bytes");
  SEXP cuda = ffi_field(settings, "cuda");
  if (cuda != R_NilValue) {
    own->cuda = ffi_cuda_options(cuda);
    engine->options = &own->cuda;
  } else {
    engine->options = ffi_simd(settings);
    if (engine->data.custom_source) load_custom(ffi_field(settings, "library"), own);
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

static SEXP ffi_engine_close(SEXP handle) {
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
  int factor = 0;
  int shared_blocks = 0;
  for (int b = 0; b < Rf_length(blocks); b++) {
    const int *margins = ffi_ints(VECTOR_ELT(blocks, b), -1);
    list[b] = (fg_block){.n_margins = Rf_length(VECTOR_ELT(blocks, b))};
    /* A block that repeats for each level of a factor ends with that margin's number, negated. */
    const int repeats = list[b].n_margins > 0 && margins[list[b].n_margins - 1] < 0;
    list[b].n_margins -= repeats;
    ffi_require(factor == 0 || (repeats && factor == margins[list[b].n_margins]),
                "The blocks with levels must come last, and share their factor.");
    factor = repeats ? margins[list[b].n_margins] : 0;
    if (!repeats) shared_blocks = b + 1;
    ffi_require(list[b].n_margins > 0 && list[b].n_margins <= FG_MAX_MARGINS,
                "A block is malformed.");
    ffi_require_range(margins, list[b].n_margins, 1, engine->data.n_margins);
    for (int m = 0; m < list[b].n_margins; m++) list[b].margins[m] = margins[m] - 1;
    fg_design_append(&design, &list[b], engine->data.margins);
  }
  if (factor < 0) {
    const fg_margin *margins = engine->data.margins;
    const int width = design.columns - list[shared_blocks].first;
    ffi_require(factor >= -engine->data.n_margins && margins[-factor - 1].kind == FG_FACTOR &&
                    (double)margins[-factor - 1].columns * width < INT_MAX / 2,
                "A block's levels are malformed.");
    fg_design_repeat(&design, width, -factor - 1, margins);
  }
  SEXP predictors = Rf_getAttrib(blocks, Rf_install("predictors"));
  if (predictors != R_NilValue) {
    const fg_family *family = &engine->data.family;
    design.predictors = ffi_ints(predictors, design.n_blocks);
    ffi_require_range(design.predictors, design.n_blocks, -family->n_predictors,
                      family->n_predictors);
    design.columns += family->n_theta;
  }
  return design;
}

const R_CallMethodDef ffi_engine_entries[] = {
    FFI_ENTRY(ffi_engine_open, 2), FFI_ENTRY(ffi_engine_close, 1), {0}};
