/* The stand-in for NVRTC, which turns a source into a shared library with g++. Libraries are kept
   under a hash of the preprocessed source, so an edit recompiles only the modules that see it. */
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

#include "cuda_api.h"
#include "simulator.h"

namespace fs = std::filesystem;
using std::string;

struct _nvrtcProgram {
  string name;
  std::map<string, string> files;
  string log;
  simulator::Image image;
};

namespace {

string read_file(const fs::path &path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

/* Throws the compiler's messages if it fails. */
void run_compiler(const fs::path &folder, std::vector<string> options) {
  options.insert(options.begin(), {"g++", "-std=c++17", "-nostdinc", "-w", "-x", "c++"});
  std::vector<char *> arguments(options.size() + 1);
  for (size_t i = 0; i < options.size(); i++) arguments[i] = options[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "log", O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = posix_spawnp(&child, "g++", &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status != 0) throw std::runtime_error("g++ could not be started.");
  status = -1;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (status != 0) throw std::runtime_error(read_file(folder / "log"));
}

/* Removes `__launch_bounds__(...)` from a declaration, and returns what it held. */
string take_bounds(string &declaration) {
  const size_t start = declaration.find("__launch_bounds__");
  if (start == string::npos) return "";
  const size_t open = declaration.find('(', start);
  size_t end = open + 1;
  for (int depth = 1; depth > 0; end++)
    depth += (declaration.at(end) == '(') - (declaration.at(end) == ')');
  string bounds = declaration.substr(open + 1, end - open - 2);
  declaration.erase(start, end - start);
  return bounds;
}

/* Source text that exports a simulator::Kernel for each kernel that is not a template. */
string kernel_exports(const string &source) {
  std::ostringstream exports;
  for (size_t at = source.find("__global__"); at != string::npos;
       at = source.find("__global__", at + 1)) {
    const size_t start = source.find_last_of(";{}", at) + 1;
    const size_t end = source.find_first_of(";{", at);
    string declaration = source.substr(start, end - start);
    if (source.at(end) == ';' || declaration.find("template") != string::npos) continue;
    const string bounds = take_bounds(declaration);
    const size_t open = declaration.find('(', declaration.find("__global__"));
    const size_t last = declaration.find_last_not_of(" \n", open - 1);
    const size_t before = declaration.find_last_of(" \n", last);
    const string name = declaration.substr(before + 1, last - before);
    exports << "extern \"C\" const simulator::Kernel simulator_kernel_" << name
            << " = simulator::describe<" << name << ">(" << name << (bounds.empty() ? "" : ", ")
            << bounds << ");\n";
  }
  return exports.str();
}

fs::path compile(const _nvrtcProgram &program, const fs::path &toolkit, const fs::path &work) {
  for (const auto &[name, text] : program.files)
    std::ofstream(work / fs::path(name).filename()) << text;
  run_compiler(work, {"-E", "-I.", "-D__CUDACC__", "-D__CUDACC_RTC__", "-D__CUDA_ARCH__=900",
                      "./" + program.name, "-o", "expanded"});
  const string source = read_file(work / "expanded");
  /* A GPU fuses multiplications with additions, so the simulator does where it can. */
  const string fusing = __builtin_cpu_supports("fma") ? "-mfma" : "-mno-fma";
  fs::path library =
      toolkit / "modules" / (std::to_string(std::hash<string>()(fusing + source)) + ".so");
  if (fs::exists(library)) return library;

  std::ofstream(work / "expanded", std::ios::app) << kernel_exports(source);
  run_compiler(work, {"-include", toolkit / "device.h", "expanded", "-o", "module.so", "-O2", "-g1",
                      fusing, "-shared", "-fPIC", "-fno-semantic-interposition", "-fno-gnu-unique",
                      "-fno-exceptions", "-fno-math-errno", "-fno-strict-aliasing",
                      "-fcf-protection=none", "-fsanitize=bounds,alignment",
                      "-fsanitize-undefined-trap-on-error", "-Wl,-z,defs,-Bsymbolic"});
  fs::rename(work / "module.so", library);
  return library;
}

} // namespace

extern "C" {

/* No real version, so that no cache mistakes a simulated module for a real one. */
nvrtcResult nvrtcVersion(int *major, int *minor) {
  *major = 13;
  *minor = 99;
  return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult code) {
  if (code == NVRTC_SUCCESS) return "NVRTC_SUCCESS";
  return code == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR_INVALID_OPTION";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name,
                               int n_headers, const char *const *headers,
                               const char *const *header_names) {
  *program = new _nvrtcProgram;
  (*program)->name = fs::path(name ? name : "default_program").filename();
  (*program)->files[(*program)->name] = source;
  for (int i = 0; i < n_headers; i++) (*program)->files[header_names[i]] = headers[i];
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int n_options, const char *const *options) {
  for (int i = 0; i < n_options; i++) {
    if (string(options[i]).rfind("-arch=sm_", 0) == 0) continue;
    program->log = string("The simulator does not know the option ") + options[i];
    return NVRTC_ERROR_INVALID_OPTION;
  }
  const char *toolkit = getenv("FASTGAM_SIMULATOR");
  string work = string(toolkit ? toolkit : "") + "/modules/XXXXXX";
  if (!toolkit || !mkdtemp(work.data())) {
    program->log = "The simulator cannot write to the folder in FASTGAM_SIMULATOR.";
    return NVRTC_ERROR_COMPILATION;
  }
  nvrtcResult result = NVRTC_SUCCESS;
  try {
    const string library = compile(*program, toolkit, work);
    library.copy(program->image.path, sizeof program->image.path - 1);
  } catch (const std::exception &error) {
    program->log = error.what();
    result = NVRTC_ERROR_COMPILATION;
  }
  std::error_code ignored;
  fs::remove_all(work, ignored);
  return result;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *bytes) {
  *bytes = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
  memcpy(log, program->log.c_str(), program->log.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *bytes) {
  *bytes = sizeof program->image;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *image) {
  memcpy(image, &program->image, sizeof program->image);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
  delete *program;
  *program = nullptr;
  return NVRTC_SUCCESS;
}

} // extern "C"
