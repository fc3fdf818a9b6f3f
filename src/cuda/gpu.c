#include "gpu.h"

#include "core/arena.h"
#include "cpu/threads.h"
#include "device.h"

enum { COMPUTE_MAJOR = 75, COMPUTE_MINOR = 76, STAGE_BYTES = 8 << 20, DIRECT_BYTES = 256 << 10 };

fg_gpu_info fg_gpu;

static int chosen_rank;
static int device;
static void *primary_context;
static void *blas;
/* Pinned memory. Threads copy through it several times faster than the driver copies pageable. */
static void *stage;

void fg_gpu_choose(int rank) { chosen_rank = rank; }

fg_status fg_gpu_find(const char *home, fg_context *context) {
  if (fg_in_forked_child()) {
    return fg_fail(context, FG_DEVICE,
                   "CUDA cannot be used in a forked process, as from mclapply().");
  }
  if (fg_gpu.architecture) return FG_OK;
  int major = 0;
  int minor = 0;
  int count = 0;
  FG_TRY(fg_open_driver(context));
  FG_DRIVER(device_count(&count), "looking for a GPU");
  FG_DRIVER(device_get(&device, count > 0 ? chosen_rank % count : 0), "looking for a GPU");
  FG_DRIVER(device_name(fg_gpu.name, sizeof fg_gpu.name, device), "describing the GPU");
  FG_DRIVER(device_attribute(&major, COMPUTE_MAJOR, device), "describing the GPU");
  FG_DRIVER(device_attribute(&minor, COMPUTE_MINOR, device), "describing the GPU");
  FG_DRIVER(device_memory(&fg_gpu.memory, device), "describing the GPU");
  FG_DRIVER(version(&fg_gpu.driver_version), "describing the GPU");
  FG_TRY(fg_open_nvrtc(home, context));
  FG_TRY(fg_open_cublas(home, context));
  fg_gpu.architecture = 10 * major + minor;
  return FG_OK;
}

static fg_status blas_status(fg_context *context, int code) {
  if (code == 0) return FG_OK;
  return fg_fail(context, FG_DEVICE, "cuBLAS failed: %s.", fg_cublas.error_string(code));
}

static fg_status start(fg_context *context) {
  if (!stage) FG_DRIVER(allocate_pinned(&stage, STAGE_BYTES), "allocating pinned memory");
  FG_TRY(blas_status(context, fg_cublas.create(&blas)));
  fg_gpu.started = 1;
  return FG_OK;
}

fg_status fg_gpu_enter(fg_context *context) {
  if (!primary_context) FG_DRIVER(retain_context(&primary_context, device), "creating a context");
  FG_DRIVER(push_context(primary_context), "entering its context");
  const fg_status status = fg_gpu.started ? FG_OK : start(context);
  if (status != FG_OK) fg_gpu_leave();
  return status;
}

void fg_gpu_leave(void) {
  void *popped = NULL;
  fg_driver.pop_context(&popped);
}

fg_status fg_gpu_allocate(fg_context *context, size_t bytes, void **address) {
  if (fg_sabotaged()) bytes = 2 * fg_gpu.memory;
  FG_DRIVER(allocate(address, bytes > 0 ? bytes : 1), "allocating memory");
  fg_gpu.allocations++;
  return FG_OK;
}

void fg_gpu_free(void *address) {
  if (!address) return;
  fg_driver.release(address);
  fg_gpu.allocations--;
}

static size_t piece_at(size_t done, size_t bytes) {
  return bytes - done < STAGE_BYTES ? bytes - done : STAGE_BYTES;
}

fg_status fg_gpu_upload(fg_context *context, void *to, const void *from, size_t bytes,
                        int threads) {
  for (size_t done = 0; done < bytes; done += STAGE_BYTES) {
    const size_t piece = piece_at(done, bytes);
    const void *source = (const char *)from + done;
    if (piece > DIRECT_BYTES) {
      fg_parallel_copy(stage, source, piece, threads);
      source = stage;
    }
    FG_DRIVER(to_device((char *)to + done, source, piece), "uploading");
  }
  return FG_OK;
}

fg_status fg_gpu_download(fg_context *context, void *to, const void *from, size_t bytes,
                          int threads) {
  for (size_t done = 0; done < bytes; done += STAGE_BYTES) {
    const size_t piece = piece_at(done, bytes);
    FG_DRIVER(to_host(stage, (const char *)from + done, piece), "running a pass");
    fg_parallel_copy((char *)to + done, stage, piece, threads);
  }
  return FG_OK;
}

fg_status fg_gpu_clear(fg_context *context, void *address, size_t bytes) {
  if (bytes > 0) FG_DRIVER(set_bytes(address, 0, bytes), "clearing memory");
  return FG_OK;
}

fg_status fg_gpu_launch(fg_context *context, void *kernel, fg_grid grid, void **arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return FG_OK;
  FG_DRIVER(
      launch(kernel, grid.x, grid.y, grid.z, FG_BLOCK_THREADS, 1, 1, 0, NULL, arguments, NULL),
      "launching a kernel");
  return FG_OK;
}

fg_status fg_gpu_gemm(fg_context *context, int transpose_a, int m, int n, int k, const double *a,
                      int lda, const double *b, int ldb, double beta, double *c, int ldc) {
  const double one = 1;
  if (m == 0 || n == 0 || k == 0) return FG_OK;
  return blas_status(
      context, fg_cublas.dgemm(blas, transpose_a, 0, m, n, k, &one, a, lda, b, ldb, &beta, c, ldc));
}

fg_status fg_gpu_divide(fg_context *context, int transpose, int m, int n, double *const *l,
                        double *const *b, int ldb, int count) {
  const double one = 1;
  return blas_status(context,
                     fg_cublas.dtrsm_batched(blas, FG_LEFT, FG_LOWER, transpose, FG_NOT_UNIT, m, n,
                                             &one, (const double *const *)l, m, b, ldb, count));
}

void fg_gpu_discard(void *address) {
  fg_context ignored = {0};
  /* In a forked child the device memory is the parent's. */
  if (address && !fg_in_forked_child() && fg_gpu_enter(&ignored) == FG_OK) {
    fg_gpu_free(address);
    fg_gpu_leave();
  }
}
