/* The stand-in for libcuda. Every call has finished when it returns. */
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "cuda_api.h"
#include "simulator.h"

using namespace simulator;

struct CUctx_st {};
struct CUfunc_st : Function {};
struct CUmod_st {
  void *library, *shared;
  size_t shared_bytes;
  std::map<std::string, CUfunc_st> functions;
};

namespace {

pid_t owner;
CUctx_st primary;
thread_local int pushed;

// NOLINTNEXTLINE(performance-no-int-to-ptr): CUDA passes addresses as integers
void *pointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

template <class Body> CUresult in_context(const char *name, Body body) {
  return guarded(name, pushed ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_CONTEXT, body);
}

CUresult check_device(CUdevice device) {
  if (owner != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  return device == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

/* Shared memory is the module's thread-local segment. */
int find_shared_memory(dl_phdr_info *object, size_t, void *data) {
  CUmod_st *module = static_cast<CUmod_st *>(data);
  size_t id = 0;
  dlinfo(module->library, RTLD_DI_TLS_MODID, &id);
  if (object->dlpi_tls_modid != id) return 0;
  dlinfo(module->library, RTLD_DI_TLS_DATA, &module->shared);
  for (int i = 0; i < object->dlpi_phnum; i++) {
    if (object->dlpi_phdr[i].p_type == PT_TLS) module->shared_bytes = object->dlpi_phdr[i].p_memsz;
  }
  return 1;
}

void check_launch(const Kernel &kernel, Triple grid, Triple block, void **arguments) {
  const size_t threads = size_t{block.x} * block.y * block.z;
  require(grid.x > 0 && grid.y > 0 && grid.z > 0 && threads > 0, "a dimension is zero");
  require(grid.x < 1U << 31 && grid.y < 65536 && grid.z < 65536, "the grid is too large");
  require(threads <= 1024 && block.z <= 64, "the block is too large");
  require(threads <= kernel.most_threads, "the block exceeds __launch_bounds__");
  for (int i = 0; i < 64; i++) {
    const void *address = kernel.pointers >> i & 1 ? *static_cast<void **>(arguments[i]) : nullptr;
    if (address && !is_device(address))
      throw Fault{"argument " + std::to_string(i + 1) + " points to host memory"};
  }
}

__attribute__((destructor)) void check_at_exit() {
  if (owner != getpid()) return;
  report_leaks();
  if (pushed) report("the context was pushed more often than it was popped");
}

} // namespace

void simulator::require_context() {
  require(owner == getpid(), "CUDA was not initialised in this process");
  require(pushed > 0, "no context is current");
}

extern "C" {

CUresult cuInit(unsigned flags) {
  if (!owner) {
    owner = getpid();
    watch_for_crashes();
  }
  return flags ? CUDA_ERROR_INVALID_VALUE : check_device(0);
}

CUresult cuDriverGetVersion(int *version) {
  *version = 13000;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult code, const char **text) {
  switch (code) {
  case CUDA_SUCCESS: *text = "no error"; break;
  case CUDA_ERROR_OUT_OF_MEMORY: *text = "out of memory"; break;
  case CUDA_ERROR_NOT_FOUND: *text = "named symbol not found"; break;
  default: *text = "the simulator refused the call";
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = 1;
  return check_device(0);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  (void)snprintf(name, length, "Simulated GPU");
  return check_device(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 4; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 9; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
  default: return CUDA_ERROR_INVALID_VALUE;
  }
  return check_device(device);
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  *bytes = total_memory();
  return check_device(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = &primary;
  return check_device(device);
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  if (context != &primary) return CUDA_ERROR_INVALID_CONTEXT;
  pushed++;
  return in_context(__func__, [] {});
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  return in_context(__func__, [&] {
    if (context) *context = &primary;
    pushed--;
  });
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
  return in_context(__func__, [&] {
    *total_bytes = total_memory();
    *free_bytes = total_memory() - used_memory();
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  void *start = nullptr;
  const CUresult result = in_context(__func__, [&] {
    require(bytes > 0, "the size is zero");
    start = allocate(bytes);
  });
  if (!start) return result ? result : CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(start);
  return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return in_context(__func__, [&] { release(pointer(address)); });
}

CUresult cuMemAllocHost_v2(void **address, size_t bytes) {
  return in_context(__func__, [&] {
    *address = malloc(bytes);
    require(*address, "the host has no memory");
    memset(*address, -1, bytes);
  });
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
  return in_context(__func__, [&] {
    if (bytes == 0) return;
    require_device(pointer(to), bytes, "the destination");
    require_host(from, "the source");
    const DeviceAccess access;
    memcpy(pointer(to), from, bytes);
  });
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) {
  return in_context(__func__, [&] {
    if (bytes == 0) return;
    require_host(to, "the destination");
    require_device(pointer(from), bytes, "the source");
    const DeviceAccess access;
    memcpy(to, pointer(from), bytes);
  });
}

CUresult cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t bytes) {
  return in_context(__func__, [&] {
    require_device(pointer(address), bytes, "the destination");
    const DeviceAccess access;
    memset(pointer(address), value, bytes);
  });
}

CUresult cuModuleLoadData(CUmodule *module, const void *data) {
  return guarded(__func__, CUDA_ERROR_INVALID_IMAGE, [&] {
    const Image *image = static_cast<const Image *>(data);
    require(strcmp(image->magic, Image().magic) == 0, "the simulator did not compile this image");
    void *library = dlopen(image->path, RTLD_NOW);
    if (!library) throw Fault{dlerror()};
    reinterpret_cast<void *(*)(const Launch *)>(dlsym(library, "simulator_attach"))(launch_state());
    *module = new CUmod_st{library, nullptr, 0, {}};
    dl_iterate_phdr(find_shared_memory, *module);
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return guarded(__func__, CUDA_ERROR_NOT_FOUND, [&] {
    const void *kernel = dlsym(module->library, (std::string("simulator_kernel_") + name).c_str());
    require(kernel && dlsym(module->library, name),
            std::string("there is no extern \"C\" kernel called ") + name);
    *function = &module->functions[name];
    **function = {
        {name, static_cast<const Kernel *>(kernel), module->shared, module->shared_bytes}};
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra) {
  return guarded(function ? function->name.c_str() : __func__, CUDA_ERROR_LAUNCH_FAILED, [&] {
    const Triple grid = {grid_x, grid_y, grid_z};
    const Triple block = {block_x, block_y, block_z};
    if (!function) throw Fault{"the kernel is null"};
    require(!shared_bytes && !stream && !extra,
            "dynamic shared memory, streams and packed arguments are not simulated");
    check_launch(*function->kernel, grid, block, arguments);
    const DeviceAccess access;
    run_grid(*function, grid, block, arguments);
    access.check_margins();
  });
}

} // extern "C"
