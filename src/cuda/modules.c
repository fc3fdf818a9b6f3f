#include "modules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static fg_status load(const fg_cuda_options *options, fg_module_key key, fg_context *context,
                      fg_arena *arena) {
  const void *image = NULL;
  FG_TRY(fg_cuda_compile(options, key, context, arena, &image));
  module *own = fg_take(&lasting, 1, sizeof *own);
  if (!own) return FG_NO_MEMORY;
  *own = (module){lasting_copy(key.source), lasting_copy(key.definitions), NULL, newest};
  if (!own->source || !own->definitions) return FG_NO_MEMORY;
  FG_DRIVER(load_module(&own->handle, image), "loading a module");
  newest = own;
  return FG_OK;
}

fg_status fg_load_kernel(const fg_cuda_options *options, fg_context *context, const char *source,
                         const char *definitions, const char *name, void **kernel) {
  const module *found = newest;
  while (found &&
         (strcmp(found->source, source) != 0 || strcmp(found->definitions, definitions) != 0)) {
    found = found->previous;
  }
  if (!found) {
    fg_arena arena = {0};
    const fg_status status =
        load(options, (fg_module_key){source, definitions, fg_gpu.architecture}, context, &arena);
    fg_arena_free(&arena);
    FG_TRY(status);
    found = newest;
  }
  FG_DRIVER(module_function(kernel, found->handle, name), "loading a kernel");
  return FG_OK;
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

fg_status fg_load_row_kernel(const fg_cuda_options *options, fg_context *context,
                             const fg_data *data, fg_mode mode, void **kernel) {
  /* These modes never look at the family, so one module serves all. */
  const int plain = mode == FG_MOMENTS || mode == FG_PREDICT;
  const fg_variant variant = plain ? FG_GAUSSIAN_IDENTITY : data->family.variant;
  const char *custom = variant == FG_CUSTOM ? data->custom_source : "";
  const size_t size = strlen(custom) + 64;
  char *definitions = malloc(size);
  if (!definitions) return FG_NO_MEMORY;
  (void)snprintf(definitions, size, "#define FG_VARIANT %d\n#define FG_MODE %d\n%s", variant, mode,
                 custom);
  const fg_status status =
      fg_load_kernel(options, context, "rows.cu", definitions, "fg_rows_kernel", kernel);
  free(definitions);
  return status;
}
