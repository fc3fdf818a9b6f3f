#include "modules.h"

#include <stdio.h>
#include <string.h>

#include "cpu/threads.h"
#include "gpu.h"

typedef struct module {
  const char *source, *definitions;
  void *handle;
  const struct module *previous;
} module;

static fg_arena lasting;
static const module *newest;

static const char *lasting_copy(const char *text) {
  char *copy = fg_take(&lasting, strlen(text) + 1, 1);
  return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

static fg_status load(const fg_cuda_options *options, const fg_module_key *keys, int count,
                      fg_context *context, fg_arena *arena) {
  const void *image = NULL;
  FG_TRY(fg_cuda_compile(options, keys, count, context, arena, &image));
  module *own = fg_take(&lasting, 1, sizeof *own);
  if (!own) return FG_NO_MEMORY;
  *own = (module){lasting_copy(keys->source), lasting_copy(keys->definitions), NULL, newest};
  if (!own->source || !own->definitions) return FG_NO_MEMORY;
  FG_DRIVER(load_module(&own->handle, image), "loading a module");
  newest = own;
  return FG_OK;
}

/* The keys are as for fg_cuda_compile(). */
static fg_status find_kernel(const fg_cuda_options *options, const fg_module_key *keys, int count,
                             const char *name, fg_context *context, fg_arena *arena,
                             void **kernel) {
  const module *found = newest;
  while (found && (strcmp(found->source, keys->source) != 0 ||
                   strcmp(found->definitions, keys->definitions) != 0)) {
    found = found->previous;
  }
  if (!found) {
    FG_TRY(load(options, keys, count, context, arena));
    found = newest;
  }
  FG_DRIVER(module_function(kernel, found->handle, name), "loading a kernel");
  return FG_OK;
}

fg_status fg_load_kernel(const fg_cuda_options *options, fg_context *context, const char *source,
                         const char *definitions, const char *name, void **kernel) {
  const fg_module_key key = {source, definitions, fg_gpu.architecture};
  fg_arena arena = {0};
  const fg_status status = find_kernel(options, &key, 1, name, context, &arena, kernel);
  fg_arena_free(&arena);
  return status;
}

fg_status fg_load_tile_kernels(const fg_cuda_options *options, fg_context *context,
                               const fg_tile_kernels **kernels) {
  static fg_tile_kernels loaded;
  *kernels = &loaded;
  if (loaded.row_dots) return FG_OK;
  FG_TRY(fg_load_kernel(options, context, "tiles.cu", "", "fg_build", &loaded.build));
  FG_TRY(fg_load_kernel(options, context, "tiles.cu", "", "fg_radial", &loaded.radial));
  FG_TRY(fg_load_kernel(options, context, "tiles.cu", "", "fg_extent", &loaded.extent));
  FG_TRY(fg_load_kernel(options, context, "tiles.cu", "", "fg_column_sums", &loaded.column_sums));
  FG_TRY(fg_load_kernel(options, context, "tiles.cu", "", "fg_scale_rows", &loaded.scale_rows));
  return fg_load_kernel(options, context, "tiles.cu", "", "fg_row_dots", &loaded.row_dots);
}

static fg_module_key row_key(const fg_data *data, fg_mode mode, fg_arena *arena) {
  /* These modes never look at the family, so one module serves all. */
  const int plain = mode == FG_MOMENTS || mode == FG_PREDICT;
  const fg_variant variant = plain ? FG_GAUSSIAN_IDENTITY : data->family.variant;
  const char *custom = variant == FG_CUSTOM ? data->custom_source : "";
  const size_t size = strlen(custom) + 64;
  char *definitions = fg_take(arena, size, 1);
  if (definitions) {
    (void)snprintf(definitions, size, "#define FG_VARIANT %d\n#define FG_MODE %d\n%s", variant,
                   mode, custom);
  }
  return (fg_module_key){"rows.cu", definitions ? definitions : "", fg_gpu.architecture};
}

fg_status fg_load_row_kernel(const fg_engine *engine, fg_mode mode, fg_context *context,
                             fg_arena *arena, void **kernel) {
  /* While a fit's first kernel compiles, spare threads compile those that it is likely to need. */
  static const fg_mode later[FG_MAX_KEYS - 1] = {FG_NEWTON,    FG_FITTED, FG_ADJOINT, FG_CURVATURE,
                                                 FG_SATURATED, FG_FISHER, FG_LADDER};
  const int count = mode == FG_START ? fg_busy_threads(engine->threads, FG_MAX_KEYS) : 1;
  fg_module_key keys[FG_MAX_KEYS];
  keys[0] = row_key(&engine->data, mode, arena);
  for (int i = 1; i < count; i++) keys[i] = row_key(&engine->data, later[i - 1], arena);
  FG_TRY(fg_arena_status(arena));
  return find_kernel(engine->options, keys, count, "fg_rows_kernel", context, arena, kernel);
}
