/* What the parts of the simulator share. */
#pragma once

#include <cstddef>
#include <string>

#include "launch.h"

namespace simulator {

/* A misuse of the device. It is thrown inside the simulator and never leaves it. */
struct Fault {
  std::string message;
};

void require(bool condition, const std::string &message);

/* Prints the message, and makes tools/simulate-gpu fail even if the caller ignores a status. */
void report(const std::string &message);

/* Explains a crash in a kernel, or on device memory, before it takes its course. */
void watch_for_crashes();

void require_context();

/* Runs the body of an API function that needs a context. A fault becomes the status `failure`. */
template <class Status, class Body> Status guarded(const char *name, Status failure, Body body) {
  try {
    require_context();
    body();
    return Status{};
  } catch (const Fault &fault) {
    report(std::string(name) + ": " + fault.message);
    return failure;
  }
}

/* memory.cpp */
size_t total_memory();
size_t used_memory();
/* NULL if the device is full. */
void *allocate(size_t bytes);
void release(void *address);
bool is_device(const void *address);
void require_host(const void *address, const char *what);
void require_device(const void *address, size_t bytes, const char *what);
/* Where a device address lies, relative to the nearest allocation. */
std::string locate(const void *address);
void report_leaks();

/* Device memory can be touched only while one of these exists. */
struct DeviceAccess {
  DeviceAccess();
  DeviceAccess(const DeviceAccess &) = delete;
  ~DeviceAccess();
  /* Throws if something was written just outside an allocation. */
  void check_margins() const;
};

/* grid.cpp */
struct Function {
  std::string name;
  const Kernel *kernel;
  void *shared;
  size_t shared_bytes;
};

const Launch *launch_state();
void run_grid(const Function &kernel, Triple grid, Triple block, void **values);
/* The kernel, block and thread that are running, or "". */
std::string running_thread();

/* What the stand-in for NVRTC gives as a CUBIN. */
struct Image {
  char magic[16] = "simulated cubin";
  char path[4096] = "";
};

} // namespace simulator
