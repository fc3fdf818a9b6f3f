/* The parts of CUDA that fastgam calls, opened at run time, so that building needs no toolkit.
   Every function returns 0 on success. */
#ifndef FG_CUDA_API_H
#define FG_CUDA_API_H

#include <stddef.h>

#include "core/status.h"

/* CUDA's handles are pointers, and so are its device addresses on 64-bit systems. */
typedef struct {
  int (*init)(unsigned flags);
  int (*version)(int *version);
  int (*error_string)(int code, const char **text);
  int (*device_count)(int *count);
  int (*device_get)(int *device, int ordinal);
  int (*device_name)(char *name, int length, int device);
  int (*device_attribute)(int *value, int attribute, int device);
  int (*device_memory)(size_t *bytes, int device);
  int (*retain_context)(void **context, int device);
  int (*push_context)(void *context);
  int (*pop_context)(void **context);
  int (*memory_info)(size_t *free_bytes, size_t *total_bytes);
  int (*allocate)(void **address, size_t bytes);
  int (*allocate_pinned)(void **address, size_t bytes);
  int (*release)(void *address);
  int (*to_device)(void *to, const void *from, size_t bytes);
  int (*to_host)(void *to, const void *from, size_t bytes);
  int (*set_bytes)(void *address, unsigned char value, size_t bytes);
  int (*load_module)(void **module, const void *image);
  int (*module_function)(void **function, void *module, const char *name);
  int (*launch)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream,
                void **arguments, void **extra);
} fg_driver_api;

typedef struct {
  int (*version)(int *major, int *minor);
  const char *(*error_string)(int code);
  int (*create)(void **program, const char *source, const char *name, int n_headers,
                const char *const *headers, const char *const *header_names);
  int (*compile)(void *program, int n_options, const char *const *options);
  int (*log_size)(void *program, size_t *bytes);
  int (*log)(void *program, char *log);
  int (*cubin_size)(void *program, size_t *bytes);
  int (*cubin)(void *program, char *image);
  int (*destroy)(void **program);
} fg_nvrtc_api;

typedef struct {
  int (*create)(void **handle);
  const char *(*error_string)(int code);
  int (*dgemm)(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
               const double *alpha, const double *a, int lda, const double *b, int ldb,
               const double *beta, double *c, int ldc);
  int (*dtrsm_batched)(void *handle, int side, int triangle, int transpose, int unit_diagonal,
                       int m, int n, const double *alpha, const double *const *a, int lda,
                       double *const *b, int ldb, int count);
} fg_cublas_api;

/* cublasSideMode_t, cublasFillMode_t and cublasDiagType_t. */
enum { FG_LEFT = 0, FG_LOWER = 0, FG_NOT_UNIT = 0 };

typedef struct {
  int (*create)(void **handle);
  int (*dgeqrf_size)(void *handle, int m, int n, double *a, int lda, int *work_size);
  int (*dgeqrf)(void *handle, int m, int n, double *a, int lda, double *tau, double *work,
                int work_size, int *info);
  int (*dpotrf_batched)(void *handle, int triangle, int n, double **a, int lda, int *info,
                        int count);
} fg_cusolver_api;

extern fg_driver_api fg_driver;
extern fg_nvrtc_api fg_nvrtc;
extern fg_cublas_api fg_cublas;
extern fg_cusolver_api fg_cusolver;

/* Each opens its library on first use. `home` is a toolkit folder to try first, or "". The
   toolkit's major version will not exceed that of a driver opened before it. */
fg_status fg_open_driver(fg_context *context);
fg_status fg_open_nvrtc(const char *home, fg_context *context);
fg_status fg_open_cublas(const char *home, fg_context *context);
fg_status fg_open_cusolver(const char *home, fg_context *context);

/* Turns a driver call's result into a status with CUDA's message. */
fg_status fg_driver_status(fg_context *context, int code, const char *doing);

#define FG_DRIVER(call, doing) FG_TRY(fg_driver_status(context, fg_driver.call, doing))

#endif
