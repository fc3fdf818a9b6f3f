#include "api.h"

#include <dlfcn.h>
#include <stdio.h>

/* Where `configure` found a toolkit. */
#ifndef FG_CUDA_HOME
#define FG_CUDA_HOME ""
#endif

enum { NEWEST_MAJOR = 13, OLDEST_MAJOR = 12, OUT_OF_MEMORY = 2, PATH_SIZE = 4096 };

fg_driver_api fg_driver;
fg_nvrtc_api fg_nvrtc;
fg_cublas_api fg_cublas;
fg_cusolver_api fg_cusolver;

static int newest_usable_major = NEWEST_MAJOR;

typedef struct {
  const char *name;
  void *slot;
} symbol;

static fg_status bind(void *library, const symbol *symbols, fg_context *context) {
  for (; symbols->name; symbols++) {
    void *address = dlsym(library, symbols->name);
    if (!address)
      return fg_fail(context, FG_DEVICE, "CUDA is too old: it has no %s.", symbols->name);
    *(void **)symbols->slot = address;
  }
  return FG_OK;
}

fg_status fg_driver_status(fg_context *context, int code, const char *doing) {
  if (code == 0) return FG_OK;
  const char *text = NULL;
  fg_driver.error_string(code, &text);
  return fg_fail(context, FG_DEVICE, "CUDA failed while %s: %s (error %d).%s", doing,
                 text ? text : "unknown", code,
                 code == OUT_OF_MEMORY ? "\nFree some GPU memory, or use `device = \"cpu\"`." : "");
}

fg_status fg_open_driver(fg_context *context) {
  static int opened;
  if (opened) return FG_OK;
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) return fg_fail(context, FG_DEVICE, "No NVIDIA driver was found (%s).", dlerror());
  /* The names without _v2 also exist, but have 32-bit sizes. */
  const symbol symbols[] = {{"cuInit", &fg_driver.init},
                            {"cuDriverGetVersion", &fg_driver.version},
                            {"cuGetErrorString", &fg_driver.error_string},
                            {"cuDeviceGetCount", &fg_driver.device_count},
                            {"cuDeviceGet", &fg_driver.device_get},
                            {"cuDeviceGetName", &fg_driver.device_name},
                            {"cuDeviceGetAttribute", &fg_driver.device_attribute},
                            {"cuDeviceTotalMem_v2", &fg_driver.device_memory},
                            {"cuDevicePrimaryCtxRetain", &fg_driver.retain_context},
                            {"cuCtxPushCurrent_v2", &fg_driver.push_context},
                            {"cuCtxPopCurrent_v2", &fg_driver.pop_context},
                            {"cuMemGetInfo_v2", &fg_driver.memory_info},
                            {"cuMemAlloc_v2", &fg_driver.allocate},
                            {"cuMemAllocHost_v2", &fg_driver.allocate_pinned},
                            {"cuMemFree_v2", &fg_driver.release},
                            {"cuMemcpyHtoD_v2", &fg_driver.to_device},
                            {"cuMemcpyDtoH_v2", &fg_driver.to_host},
                            {"cuMemsetD8_v2", &fg_driver.set_bytes},
                            {"cuModuleLoadData", &fg_driver.load_module},
                            {"cuModuleGetFunction", &fg_driver.module_function},
                            {"cuLaunchKernel", &fg_driver.launch},
                            {NULL, NULL}};
  int version = 0;
  FG_TRY(bind(library, symbols, context));
  FG_DRIVER(init(0), "starting");
  FG_DRIVER(version(&version), "starting");
  if (version / 1000 < OLDEST_MAJOR) {
    return fg_fail(context, FG_DEVICE, "The NVIDIA driver supports CUDA %d, but fastgam needs %d.",
                   version / 1000, OLDEST_MAJOR);
  }
  if (version / 1000 < newest_usable_major) newest_usable_major = version / 1000;
  opened = 1;
  return FG_OK;
}

/* Opens folder/lib<stem>.so.<version>; an empty folder leaves the search to the system. */
static void *open_in(const char *folder, const char *stem, const char *version) {
  char path[2 * PATH_SIZE];
  (void)snprintf(path, sizeof path, "%slib%s.so.%s", folder, stem, version);
  return dlopen(path, RTLD_NOW);
}

/* Leaves the folder that had the library in `folder`. `needs` is opened from there first. The
   library's own version is `lag` behind the toolkit's. */
static void *open_toolkit(const char *home, const char *stem, int lag, const char *needs,
                          char *folder) {
  const char *homes[] = {home, FG_CUDA_HOME, NULL, "/usr/local/cuda"};
  for (int major = newest_usable_major; major >= OLDEST_MAJOR; major--) {
    char version[16];
    (void)snprintf(version, sizeof version, "%d", major - lag);
    for (int i = 0; i < 8; i++) {
      const char *root = homes[i / 2];
      if (root && !*root) continue;
      folder[0] = '\0';
      if (root) (void)snprintf(folder, PATH_SIZE, "%s/%s/", root, i % 2 ? "lib" : "lib64");
      void *library =
          !needs || open_in(folder, needs, version) ? open_in(folder, stem, version) : NULL;
      if (library) return library;
    }
  }
  return NULL;
}

static fg_status missing(fg_context *context, const char *name) {
  return fg_fail(context, FG_DEVICE,
                 "%s from CUDA %d to %d was not found. Set CUDA_HOME to the toolkit's folder.",
                 name, OLDEST_MAJOR, newest_usable_major);
}

fg_status fg_open_nvrtc(const char *home, fg_context *context) {
  static int opened;
  if (opened) return FG_OK;
  char folder[PATH_SIZE];
  void *library = open_toolkit(home, "nvrtc", 0, NULL, folder);
  if (!library) return missing(context, "NVRTC");
  const symbol symbols[] = {{"nvrtcVersion", &fg_nvrtc.version},
                            {"nvrtcGetErrorString", &fg_nvrtc.error_string},
                            {"nvrtcCreateProgram", &fg_nvrtc.create},
                            {"nvrtcCompileProgram", &fg_nvrtc.compile},
                            {"nvrtcGetProgramLogSize", &fg_nvrtc.log_size},
                            {"nvrtcGetProgramLog", &fg_nvrtc.log},
                            {"nvrtcGetCUBINSize", &fg_nvrtc.cubin_size},
                            {"nvrtcGetCUBIN", &fg_nvrtc.cubin},
                            {"nvrtcDestroyProgram", &fg_nvrtc.destroy},
                            {NULL, NULL}};
  FG_TRY(bind(library, symbols, context));
  /* NVRTC looks for its built-ins by bare name, which succeeds if they are already loaded. */
  int major = 0;
  int minor = 0;
  char version[32];
  fg_nvrtc.version(&major, &minor);
  (void)snprintf(version, sizeof version, "%d.%d", major, minor);
  open_in(folder, "nvrtc-builtins", version);
  opened = 1;
  return FG_OK;
}

fg_status fg_open_cublas(const char *home, fg_context *context) {
  static int opened;
  if (opened) return FG_OK;
  char folder[PATH_SIZE];
  void *library = open_toolkit(home, "cublas", 0, "cublasLt", folder);
  if (!library) return missing(context, "cuBLAS");
  const symbol symbols[] = {{"cublasCreate_v2", &fg_cublas.create},
                            {"cublasGetStatusString", &fg_cublas.error_string},
                            {"cublasDgemm_v2", &fg_cublas.dgemm},
                            {"cublasDtrsmBatched", &fg_cublas.dtrsm_batched},
                            {NULL, NULL}};
  FG_TRY(bind(library, symbols, context));
  opened = 1;
  return FG_OK;
}

fg_status fg_open_cusolver(const char *home, fg_context *context) {
  static int opened;
  if (opened) return FG_OK;
  char folder[PATH_SIZE];
  void *library = open_toolkit(home, "cusolver", 1, NULL, folder);
  if (!library) return missing(context, "cuSOLVER");
  const symbol symbols[] = {{"cusolverDnCreate", &fg_cusolver.create},
                            {"cusolverDnDgeqrf_bufferSize", &fg_cusolver.dgeqrf_size},
                            {"cusolverDnDgeqrf", &fg_cusolver.dgeqrf},
                            {"cusolverDnDpotrfBatched", &fg_cusolver.dpotrf_batched},
                            {NULL, NULL}};
  FG_TRY(bind(library, symbols, context));
  opened = 1;
  return FG_OK;
}
