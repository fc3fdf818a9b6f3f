/* What the simulator and a compiled module share. Like NVRTC, modules have no system headers. */
#pragma once

namespace simulator {

enum { WARP = 32 };

struct Triple {
  unsigned x, y, z;
};

/* What the lanes of a warp brought to a shuffle or a vote. */
struct Exchange {
  unsigned long long values[WARP];
  unsigned lanes;
};

/* The running thread, and the simulator's services to it. `line` tells call sites apart. */
struct Launch {
  Triple thread, block, block_size, grid_size;
  unsigned lane;
  void (*barrier)(int line);
  const Exchange *(*exchange)(unsigned mask, unsigned long long value);
};

/* A module exports one of these for each kernel, as simulator_kernel_<name>. */
struct Kernel {
  void (*run)(void **arguments);
  unsigned long long pointers; /* a bit for each argument that is one */
  unsigned most_threads;
};

} // namespace simulator
