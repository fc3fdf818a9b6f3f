/* How misuse is reported. */
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "simulator.h"

namespace simulator {
namespace {

struct sigaction earlier[NSIG];

/* Returning runs the instruction again under the earlier handler, so R still gives a traceback. */
void explain_crash(int signal, siginfo_t *info, void *) {
  const std::string thread = running_thread();
  sigaction(signal, &earlier[signal], nullptr);
  if (thread.empty()) {
    if (is_device(info->si_addr))
      report("the host touched the device, at " + locate(info->si_addr));
  } else if (signal == SIGSEGV) {
    report(thread + " touched " + locate(info->si_addr));
  } else {
    report(thread + " overran an array, used a misaligned address, divided by zero or trapped");
  }
}

} // namespace

void watch_for_crashes() {
  struct sigaction action = {};
  action.sa_sigaction = explain_crash;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGILL, SIGFPE}) sigaction(signal, &action, &earlier[signal]);
}

void require(bool condition, const std::string &message) {
  if (!condition) throw Fault{message};
}

void report(const std::string &message) {
  (void)fprintf(stderr, "Simulated GPU: %s.\n", message.c_str());
  const char *path = getenv("FASTGAM_SIMULATOR_FAULTS");
  if (FILE *log = path ? fopen(path, "a") : nullptr) {
    (void)fprintf(log, "%s\n", message.c_str());
    (void)fclose(log);
  }
}

} // namespace simulator
