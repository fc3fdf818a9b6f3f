#include "modules.h"

#include "gpu.h"

static fg_status load(const fg_cuda_options *options, fg_module_key key, fg_context *context,
                      void **module) {
  fg_arena arena = {0};
  const void *image = NULL;
  key.architecture = fg_gpu.architecture;
  fg_status status = fg_cuda_compile(options, key, context, &arena, &image);
  if (status == FG_OK) {
    status = fg_driver_status(context, fg_driver.load_module(module, image), "loading a module");
  }
  fg_arena_free(&arena);
  return status;
}

fg_status fg_load_tile_kernels(const fg_cuda_options *options, fg_context *context,
                               const fg_tile_kernels **kernels) {
  static fg_tile_kernels loaded;
  *kernels = &loaded;
  if (loaded.row_dots) return FG_OK;
  void *module = NULL;
  FG_TRY(load(options, (fg_module_key){.source = "tiles.cu"}, context, &module));
  FG_DRIVER(module_function(&loaded.build, module, "fg_build"), "loading a kernel");
  FG_DRIVER(module_function(&loaded.radial, module, "fg_radial"), "loading a kernel");
  FG_DRIVER(module_function(&loaded.extent, module, "fg_extent"), "loading a kernel");
  FG_DRIVER(module_function(&loaded.column_sums, module, "fg_column_sums"), "loading a kernel");
  FG_DRIVER(module_function(&loaded.scale_rows, module, "fg_scale_rows"), "loading a kernel");
  FG_DRIVER(module_function(&loaded.row_dots, module, "fg_row_dots"), "loading a kernel");
  return FG_OK;
}

fg_status fg_load_row_kernel(const fg_cuda_options *options, fg_context *context, fg_family family,
                             fg_mode mode, void **kernel) {
  static void *loaded[FG_N_FAMILIES][FG_N_MODES];
  /* These modes never look at the family, so one module serves all. */
  if (mode == FG_MOMENTS || mode == FG_PREDICT) family = FG_GAUSSIAN_IDENTITY;
  if (!loaded[family][mode]) {
    void *module = NULL;
    FG_TRY(load(options, (fg_module_key){"rows.cu", (int)family, (int)mode, 0}, context, &module));
    FG_DRIVER(module_function(&loaded[family][mode], module, "fg_rows_kernel"), "loading a kernel");
  }
  *kernel = loaded[family][mode];
  return FG_OK;
}
