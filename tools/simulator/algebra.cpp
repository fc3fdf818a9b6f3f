/* The stand-ins for cuBLAS and cuSOLVER, on the host's BLAS and LAPACK. */
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cuda_api.h"
#include "simulator.h"

using namespace simulator;

/* Fortran takes everything by reference, and then the length of each string. */
using In = const int &;
using Letter = const char &;
extern "C" {
void dgemm_(Letter, Letter, In, In, In, const double *, const double *, In, const double *, In,
            const double *, double *, In, size_t = 1, size_t = 1);
void dtrsm_(Letter, Letter, Letter, Letter, In, In, const double *, const double *, In, double *,
            In, size_t = 1, size_t = 1, size_t = 1, size_t = 1);
void dgeqrf_(In, In, double *, In, double *, double *, In, int *);
void dpotrf_(Letter, In, double *, In, int *, size_t = 1);
}

struct cublasContext {};
struct cusolverDnContext {};

namespace {

cublasContext blas;
cusolverDnContext solver;

template <class Body> cublasStatus_t blas_call(const char *name, cublasHandle_t handle, Body body) {
  return guarded(name, CUBLAS_STATUS_INVALID_VALUE, [&] {
    require(handle == &blas, "the handle is not cuBLAS's");
    const DeviceAccess access;
    body();
  });
}

template <class Body>
cusolverStatus_t solver_call(const char *name, cusolverDnHandle_t handle, Body body) {
  return guarded(name, CUSOLVER_STATUS_INVALID_VALUE, [&] {
    require(handle == &solver, "the handle is not cuSOLVER's");
    const DeviceAccess access;
    body();
  });
}

char letter(const char *choices, unsigned value) {
  require(value < strlen(choices), "an option is out of range");
  return choices[value];
}

char letter(cublasOperation_t operation) { return letter("NTT", operation); }
char letter(cublasFillMode_t triangle) { return letter("LU", triangle); }
char letter(cublasSideMode_t side) { return letter("LR", side); }
char letter(cublasDiagType_t diagonal) { return letter("NU", diagonal); }

void check_shape(const std::string &name, int rows, int columns, int ld) {
  require(rows >= 0 && columns >= 0, name + " has a negative size");
  require(ld >= std::max(1, rows), name + " has too small a leading dimension");
}

void check_matrix(const char *name, const double *start, int rows, int columns, int ld,
                  cublasOperation_t operation = CUBLAS_OP_N) {
  if (operation != CUBLAS_OP_N) std::swap(rows, columns);
  check_shape(name, rows, columns, ld);
  if (rows == 0 || columns == 0) return;
  require(reinterpret_cast<uintptr_t>(start) % sizeof(double) == 0, "a matrix is misaligned");
  require_device(start, sizeof(double) * (static_cast<size_t>(ld) * (columns - 1) + rows), name);
}

void check_vector(const char *name, const double *start, int length) {
  check_matrix(name, start, 1, length, 1);
}

/* Enough for LAPACK's blocked routines. It grows with both sizes, as cuSOLVER's may. */
int workspace(int m, int n) { return 64 * n + m + 4160; }

/* The workspace is spoiled, since nothing may be assumed of it after a call. */
void check_workspace(double *work, int given, int needed, const int *info) {
  require(given >= needed, "the workspace is smaller than _bufferSize asks for");
  check_vector("the workspace", work, given);
  require_device(info, sizeof *info, "devInfo");
  memset(work, -1, sizeof(double) * given);
}

} // namespace

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
  return blas_call(__func__, &blas, [&] { *handle = &blas; });
}

const char *cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? "success" : "the simulator refused the call";
}

cublasStatus_t cublasDgemm_v2(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                              int m, int n, int k, const double *alpha, const double *a, int lda,
                              const double *b, int ldb, const double *beta, double *c, int ldc) {
  return blas_call(__func__, handle, [&] {
    require_host(alpha, "alpha");
    require_host(beta, "beta");
    check_matrix("A", a, m, k, lda, op_a);
    check_matrix("B", b, k, n, ldb, op_b);
    check_matrix("C", c, m, n, ldc);
    require(m == 0 || n == 0 || k == 0 || (c != a && c != b), "C is also an input");
    dgemm_(letter(op_a), letter(op_b), m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
  });
}

cublasStatus_t cublasDtrsmBatched(cublasHandle_t handle, cublasSideMode_t side,
                                  cublasFillMode_t triangle, cublasOperation_t op,
                                  cublasDiagType_t diagonal, int m, int n, const double *alpha,
                                  const double *const a[], int lda, double *const b[], int ldb,
                                  int count) {
  return blas_call(__func__, handle, [&] {
    const int order = side == CUBLAS_SIDE_LEFT ? m : n;
    require_host(alpha, "alpha");
    require_device(a, sizeof *a * count, "the array of A");
    require_device(b, sizeof *b * count, "the array of B");
    for (int i = 0; i < count; i++) {
      check_matrix("A", a[i], order, order, lda);
      check_matrix("B", b[i], m, n, ldb);
      dtrsm_(letter(side), letter(triangle), letter(op), letter(diagonal), m, n, alpha, a[i], lda,
             b[i], ldb);
    }
  });
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle) {
  return solver_call(__func__, &solver, [&] { *handle = &solver; });
}

cusolverStatus_t cusolverDnDgeqrf_bufferSize(cusolverDnHandle_t handle, int m, int n, double *,
                                             int lda, int *size) {
  return solver_call(__func__, handle, [&] {
    check_shape("A", m, n, lda);
    *size = workspace(m, n);
  });
}

cusolverStatus_t cusolverDnDgeqrf(cusolverDnHandle_t handle, int m, int n, double *a, int lda,
                                  double *tau, double *work, int size, int *info) {
  return solver_call(__func__, handle, [&] {
    check_matrix("A", a, m, n, lda);
    check_vector("tau", tau, std::min(m, n));
    check_workspace(work, size, workspace(m, n), info);
    dgeqrf_(m, n, a, lda, tau, work, size, info);
  });
}

cusolverStatus_t cusolverDnDpotrfBatched(cusolverDnHandle_t handle, cublasFillMode_t triangle,
                                         int n, double *a[], int lda, int *info, int count) {
  return solver_call(__func__, handle, [&] {
    require_device(a, sizeof *a * count, "Aarray");
    require_device(info, sizeof *info * count, "infoArray");
    for (int i = 0; i < count; i++) {
      check_matrix("A", a[i], n, n, lda);
      dpotrf_(letter(triangle), n, a[i], lda, info + i);
    }
  });
}

} // extern "C"
