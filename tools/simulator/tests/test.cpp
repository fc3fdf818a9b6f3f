/* Checks that the simulator computes what CUDA documents, and catches what it claims to. Each case
   has a process of its own. Run it with `tools/simulate-gpu --self-test`. */
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <sstream>
#include <string>

/* Without CUDA's headers, the stand-ins' definitions are the only prototypes. */
#include "../algebra.cpp"
#include "../driver.cpp"
#include "../nvrtc.cpp"

namespace {

using Values = std::array<double, 64>;

string kernels;
CUdeviceptr memory;
double *x;
int failures;
const double one = 1;

void expect(bool condition) {
  if (!condition) (void)fputs("wrong answer\n", stderr);
}

void run(const char *name, unsigned threads = 64, unsigned rows = 1, double *argument = x) {
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, kernels.c_str(), "kernels.cu", 0, nullptr, nullptr);
  if (nvrtcCompileProgram(program, 0, nullptr)) (void)fputs(program->log.c_str(), stderr);
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  void *arguments[] = {&argument};
  if (!cuModuleLoadData(&module, &program->image) && !cuModuleGetFunction(&function, module, name))
    cuLaunchKernel(function, 1, rows, 1, threads, 1, 1, 0, nullptr, arguments, nullptr);
}

void upload(const Values &values) { cuMemcpyHtoD_v2(memory, values.data(), sizeof values); }

Values download() {
  Values values{};
  cuMemcpyDtoH_v2(values.data(), memory, sizeof values);
  return values;
}

void gives_ones(const char *name) {
  run(name);
  for (const double value : download()) expect(value == 1);
}

/* The case must print `message`; or, if that is empty, nothing. */
void check(const string &message, const std::function<void()> &body) {
  FILE *log = tmpfile();
  if (!log) exit(2);
  (void)fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    CUcontext context = nullptr;
    dup2(fileno(log), STDERR_FILENO);
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxPushCurrent_v2(context);
    cuMemAlloc_v2(&memory, sizeof(Values));
    x = static_cast<double *>(pointer(memory));
    body();
    cuMemFree_v2(memory);
    cuCtxPopCurrent_v2(nullptr);
    exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  const string said = read_file("/proc/self/fd/" + std::to_string(fileno(log)));
  (void)fclose(log);
  if (message.empty() ? said.empty() && status == 0 : said.find(message) != string::npos) return;
  printf("Expected \"%s\", but got status %d and: %s\n", message.c_str(), status, said.c_str());
  failures++;
}

/* Both solve [4 2; 2 3] z = (8, 8), whose solution is (1, 2). */
void solves(bool by_qr) {
  CUdeviceptr scratch = 0;
  int size = 0;
  cusolverDnDgeqrf_bufferSize(&solver, 2, 2, x, 2, &size);
  cuMemAlloc_v2(&scratch, sizeof(double) * size);
  double *work = static_cast<double *>(pointer(scratch));
  int *info = reinterpret_cast<int *>(x + 8);
  upload({4, 2, 2, 3, 8, 8});
  if (by_qr) {
    cusolverDnDgeqrf(&solver, 2, 2, x, 2, x + 6, work, size, info);
    cusolverDnDormqr(&solver, CUBLAS_SIDE_LEFT, CUBLAS_OP_T, 2, 1, 2, x, 2, x + 6, x + 4, 2, work,
                     size, info);
    cublasDtrsm_v2(&blas, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N,
                   CUBLAS_DIAG_NON_UNIT, 2, 1, &one, x, 2, x + 4, 2);
  } else {
    cusolverDnDpotrf(&solver, CUBLAS_FILL_MODE_LOWER, 2, x, 2, work, size, info);
    cusolverDnDpotrs(&solver, CUBLAS_FILL_MODE_LOWER, 2, 1, x, 2, x + 4, 2, info);
  }
  expect(fabs(download()[4] - 1) + fabs(download()[5] - 2) < 1e-14);
  cuMemFree_v2(scratch);
}

void multiplies_and_copies() {
  upload({1, 2, 3, 4, 1, 1});
  cublasDgemv_v2(&blas, CUBLAS_OP_T, 2, 2, &one, x, 2, x + 4, 1, &one, x + 6, 1);
  cuMemcpyDtoD_v2(memory + 64, memory + 48, 16);
  std::array<double, 2> found{};
  CUDA_MEMCPY2D second_row = {};
  second_row.srcMemoryType = CU_MEMORYTYPE_DEVICE;
  second_row.srcDevice = memory;
  second_row.srcXInBytes = second_row.WidthInBytes = second_row.dstPitch = 8;
  second_row.srcPitch = 16;
  second_row.Height = 2;
  second_row.dstMemoryType = CU_MEMORYTYPE_HOST;
  second_row.dstHost = found.data();
  cuMemcpy2D_v2(&second_row);
  expect(download()[8] == 3 && download()[9] == 7 && found[0] == 2 && found[1] == 4);
}

void gemm(int m, int lda) {
  cublasDgemm_v2(&blas, CUBLAS_OP_N, CUBLAS_OP_N, m, 2, 2, &one, x, lda, x, 2, &one, x + 32, m);
}

void check_right_use() {
  for (const char *name : {"shuffles", "counts", "maths"}) check("", [&] { gives_ones(name); });
  check("", [] { solves(true); });
  check("", [] { solves(false); });
  check("", multiplies_and_copies);
  check("", [] { expect(cuMemAlloc_v2(&memory, size_t{1} << 50) == CUDA_ERROR_OUT_OF_MEMORY); });
}

void check_wrong_use() {
  check("the host touched the device", [] { *static_cast<volatile double *>(x) = 0; });
  check("needs 512 bytes", [] { memory += 8, download(); });
  check("freed", [] { cuMemFree_v2(memory), run("shuffles"); });
  check("not that of a live allocation", [] { cuMemFree_v2(memory); });
  check("never freed", [] { cuMemAlloc_v2(&memory, 1); });
  check("no context is current", [] { cuCtxPopCurrent_v2(nullptr), download(); });
  check("pushed more often", [] { cuCtxPushCurrent_v2(&primary); });
  check("too small a leading dimension", [] { gemm(4, 3); });
  check("C needs 272 bytes", [] { gemm(17, 17); });
  check("a dimension is zero", [] { run("shuffles", 0); });
  check("the block is too large", [] { run("shuffles", 1025); });
  check("the grid is too large", [] { run("shuffles", 64, 65536); });
  check("exceeds __launch_bounds__", [] { run("counts", 65); });
  check("points to host memory", [] { run("shuffles", 64, 1, Values().data()); });
  check("no extern \"C\" kernel", [] { run("absent"); });
  check("undeclared_name", [] { kernels += "int y = undeclared_name;", run("shuffles"); });
  check("touched byte 512 of an allocation of 512", [] { run("reads_far"); });
  check("just outside", [] { run("writes_near"); });
  check("overran an array", [] { run("overruns_shared"); });
  check("only some threads", [] { run("leaves_early"); });
  check("only some threads", [] { run("splits"); });
  check("are not its mask", [] { run("misses_a_shuffle"); });
  check("wrong answer", [] { gives_ones("races"), gives_ones("races"); });
}

} // namespace

int main(int count, char **arguments) {
  const rlimit no_cores = {0, 0};
  if (count != 2) return 2;
  kernels = read_file(arguments[1]);
  setrlimit(RLIMIT_CORE, &no_cores);
  unsetenv("FASTGAM_SIMULATOR_FAULTS");
  check_right_use();
  check_wrong_use();
  printf("The simulator failed %d of its own tests.\n", failures);
  return failures > 0;
}
