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

/* The R factor of [3 0; 4 5] is [5 4; 0 3], up to its rows' signs. */
void factors() {
  CUdeviceptr scratch = 0;
  int size = 0;
  cusolverDnDgeqrf_bufferSize(&solver, 2, 2, x, 2, &size);
  cuMemAlloc_v2(&scratch, sizeof(double) * size);
  upload({3, 4, 0, 5});
  cusolverDnDgeqrf(&solver, 2, 2, x, 2, x + 6, static_cast<double *>(pointer(scratch)), size,
                   reinterpret_cast<int *>(x + 8));
  const Values r = download();
  expect(fabs(fabs(r[0]) - 5) + fabs(fabs(r[2]) - 4) + fabs(fabs(r[3]) - 3) < 1e-14);
  cuMemFree_v2(scratch);
}

void gemm(int m, int lda) {
  cublasDgemm_v2(&blas, CUBLAS_OP_N, CUBLAS_OP_N, m, 2, 2, &one, x, lda, x, 2, &one, x + 32, m);
}

void check_right_use() {
  for (const char *name : {"shuffles", "counts", "maths"}) check("", [&] { gives_ones(name); });
  check("", factors);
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
